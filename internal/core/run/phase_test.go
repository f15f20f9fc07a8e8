package run

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// transitions has one call of each transition, by name.
var transitions = map[string]func(*Run){
	"place":     func(r *Run) { r.Place("a") },
	"requeue":   func(r *Run) { r.Requeue("room") },
	"provision": func(r *Run) { r.Provision(Provisioning{Host: "a"}) },
	"start":     func(r *Run) { r.Start(7, time.Unix(2, 0)) },
	"exit":      func(r *Run) { r.Exit(Ending{Spoke: true}) },
	"save":      func(r *Run) { r.RecordSave(nil, "", nil) },
	"conclude":  func(r *Run) { r.Conclude(Ending{Spoke: true}, "") },
	"stop":      func(r *Run) { r.RequestStop("ada") },
	"cut off":   func(r *Run) { r.CutOff(Failf(BudgetExceeded, "spent")) },
	"pause":     func(r *Run) { r.RequestPause("ada") },
	"resume":    (*Run).Resume,
	"lose host": func(r *Run) { r.LoseHost("a") },
}

// after returns a run that was accepted, and then went through the named transitions.
func after(names ...string) Run {
	r := Run{Log: Log{ID: "run"}}
	r.Accept(time.Unix(1, 0))
	for _, name := range names {
		transitions[name](&r)
	}
	return r
}

func TestTransitionsSetThePhase(t *testing.T) {
	for _, test := range []struct {
		steps  []string
		phase  Phase
		status Status
	}{
		{nil, PhaseQueued, Pending},
		{[]string{"place"}, PhasePlaced, Pending},
		{[]string{"place", "requeue"}, PhaseQueued, Pending},
		{[]string{"place", "provision"}, PhaseProvisioned, Pending},
		{[]string{"place", "provision", "start"}, PhaseRunning, Running},
		{[]string{"place", "provision", "start", "pause", "stop", "cut off"}, PhaseRunning, Running},
		{[]string{"place", "provision", "start", "exit", "save"}, PhaseExited, Running},
		{[]string{"place", "provision", "start", "exit", "save", "conclude"}, PhaseClosed, Completed},
		{[]string{"place", "provision", "exit"}, PhaseExited, Pending},
		{[]string{"place", "lose host", "provision", "start"}, PhaseExited, Running},
		{[]string{"conclude"}, PhaseClosed, Completed},
	} {
		if r := after(test.steps...); r.Phase != test.phase || r.Status != test.status {
			t.Errorf("after %q the run is %s and %s, want %s and %s", test.steps, r.Phase, r.Status, test.phase, test.status)
		}
	}
}

// A server of format 1 can drop the stored phase at any moment. This test tries every order of transitions, and
// checks that the phase can always be inferred again, and that it only ever steps back from placed to queued.
func TestThePhaseCanBeInferredInEveryReachableState(t *testing.T) {
	seen := map[string]bool{}
	var explore func(steps []string)
	explore = func(steps []string) {
		r := after(steps...)
		state, err := json.Marshal(r)
		if err != nil {
			t.Fatal(err)
		}
		if seen[string(state)] {
			return
		}
		seen[string(state)] = true

		old := r
		old.Phase = ""
		old.InferPhase()
		if old.Phase != r.Phase {
			t.Fatalf("after %q the phase is %s, but %s is inferred", steps, r.Phase, old.Phase)
		}
		if r.Closed() {
			return
		}
		for name, transition := range transitions {
			next := r
			transition(&next)
			requeued := r.Phase == PhasePlaced && next.Phase == PhaseQueued
			if next.Phase.Before(r.Phase) && !requeued {
				t.Fatalf("after %q, %s goes back from %s to %s", steps, name, r.Phase, next.Phase)
			}
			explore(append(steps, name))
		}
	}
	explore(nil)
}

func TestTheFirstInterruptionStaysOnRecord(t *testing.T) {
	r := after("stop", "cut off", "pause")
	r.RequestStop("bob")
	r.CutOff(Failf(Unknown, "later"))
	r.RequestPause("bob")

	want := Ending{StoppedBy: "ada", Failure: Failf(BudgetExceeded, "spent")}
	if diff := cmp.Diff(want, r.Interruption()); diff != "" {
		t.Errorf("the interruption (-want +got):\n%s", diff)
	}
	if r.PausedBy != "ada" {
		t.Errorf("the run is paused by %q, want ada", r.PausedBy)
	}
}

func TestLoseHost(t *testing.T) {
	unsaved := after("place", "provision", "start", "exit", "lose host")
	if failure := unsaved.Ending.Failure; failure == nil || failure.Family != ProcessLost {
		t.Errorf("a run whose work was not saved ends with %v, want processLost", failure)
	}

	saved := after("place", "provision", "start", "exit", "save", "lose host")
	if saved.Ending.Interrupted() {
		t.Errorf("a run whose work was saved lost its outcome: %+v", saved.Ending)
	}

	subagent := after()
	subagent.Terms.Ancestors = []string{"parent"}
	subagent.LoseHost("a")
	if subagent.StoppedBy == "" || unsaved.StoppedBy != "" {
		t.Errorf("the subagent is stopped by %q and the top run by %q, want only the subagent stopped", subagent.StoppedBy, unsaved.StoppedBy)
	}
}

func TestPermission(t *testing.T) {
	const (
		ok      = Allowed
		paused  = HeldByPause
		stopped = RefusedStopped
		cutOff  = RefusedCutOff
		lost    = RefusedHostLost
		exited  = RefusedExited
		closed  = RefusedClosed
	)
	operations := []Operation{OpPrepare, OpActOnHost, OpRunAgent, OpCallModel, OpCallTool, OpTakeMessage, OpSpawnSubagent}
	for _, test := range []struct {
		steps []string
		want  []Permission
	}{
		{nil, []Permission{ok, ok, ok, ok, ok, ok, ok}},
		{[]string{"pause"}, []Permission{ok, ok, ok, paused, paused, ok, ok}},
		{[]string{"pause", "resume"}, []Permission{ok, ok, ok, ok, ok, ok, ok}},
		{[]string{"stop"}, []Permission{stopped, ok, stopped, stopped, ok, stopped, stopped}},
		{[]string{"pause", "stop"}, []Permission{stopped, ok, stopped, stopped, paused, stopped, stopped}},
		{[]string{"cut off"}, []Permission{ok, ok, cutOff, cutOff, ok, ok, ok}},
		{[]string{"cut off", "stop"}, []Permission{stopped, ok, stopped, cutOff, ok, stopped, stopped}},
		{[]string{"lose host"}, []Permission{lost, lost, cutOff, cutOff, ok, ok, exited}},
		{[]string{"exit"}, []Permission{ok, ok, ok, ok, ok, ok, exited}},
		{[]string{"conclude"}, []Permission{closed, closed, closed, closed, ok, closed, closed}},
	} {
		r := after(test.steps...)
		var got []Permission
		for _, op := range operations {
			got = append(got, r.Permission(op))
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("after %q (-want +got):\n%s", test.steps, diff)
		}
	}
}

func TestASecondSaveMakesUpForAFailedOne(t *testing.T) {
	r := after("exit")
	r.RecordSave(nil, "", errors.New("no space\nleft"))
	if !r.WorkSaved() || r.SaveError != "no space left" {
		t.Errorf("the failed save is recorded as %q, %q", r.SavedAs, r.SaveError)
	}
	r.RecordSave([]Work{{Head: "1"}}, "archive", nil)
	if r.SaveError != "" || r.ArchiveID != "archive" {
		t.Errorf("the second save is recorded as %q, %q", r.ArchiveID, r.SaveError)
	}
}

func TestRecordCheckpoint(t *testing.T) {
	agents := []Work{{Base: "0", Head: "1"}}
	changed := []Work{{Base: "0", Head: "2"}}
	live := after("place", "provision", "start")
	saved := live
	saved.RecordSave(agents, "", nil)
	refreshed := saved
	refreshed.Refreshed = []Work{{Base: "5", Head: "6"}}

	type result struct {
		IsEdit bool
		Repos  []Work
		Edits  []Edit
	}
	for name, test := range map[string]struct {
		run  Run
		save Edit
		want result
	}{
		"live, with an archive":      {live, Edit{Repos: changed, ArchiveID: "x"}, result{Repos: changed}},
		"live, without an archive":   {live, Edit{Repos: changed}, result{}},
		"changed after the run":      {saved, Edit{Repos: changed}, result{true, agents, []Edit{{Repos: changed}}}},
		"as the run left it":         {saved, Edit{Repos: agents}, result{Repos: agents}},
		"back at its base":           {saved, Edit{Repos: []Work{{Base: "0", Head: "0"}}}, result{Repos: agents}},
		"as a refresh left it":       {refreshed, Edit{Repos: refreshed.Refreshed}, result{Repos: agents}},
		"changed after that refresh": {refreshed, Edit{Repos: changed}, result{true, agents, []Edit{{Repos: changed, Anew: true}}}},
	} {
		isEdit := test.run.RecordCheckpoint(test.save)
		if diff := cmp.Diff(test.want, result{isEdit, test.run.Repos, test.run.Edits}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
