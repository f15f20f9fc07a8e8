package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

const recoveryScript = `
scenes:
  - when: do three things
    steps:
      - shell: echo first >> effects
      - shell: '` + gate + `'
      - shell: echo $DISPATCH_WAKE_REASON >> effects
      - text: All three are done.
  - when: stay at the gate
    steps: [{shell: '` + gate + `', repeat: 4, usage: {input: 10, output: 100000}}]
  - when: change course
    steps: [{text: Changed course.}]
  - when: meet an outage
    steps: [{text: The provider is back., faults: [{status: 500}, {status: 529}, {cut: true}, {status: 502}, {status: 500}]}]
`

func TestRecovery(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: recoveryScript + limitScenes})
	together(w, map[string]func(*world){
		"killed agent":             func(w *world) { recoverFrom(w, w.killAgent) },
		"killed shim":              func(w *world) { recoverFrom(w, w.killShim) },
		"three times at most":      recoveriesRunOut,
		"stop follows":             stopFollowsChain,
		"steer follows":            steerFollowsChain,
		"ceiling follows":          ceilingFollowsChain,
		"provider outage":          providerOutage,
		"limit passes":             limitPasses,
		"limits use up no attempt": limitsUseUpNoAttempt,
	})
	recoverFrom(w, w.reboot)
	limitsOutlastRestart(w)
}

// reboot kills the server and a run's processes, and leaves half a record at the end of its journal.
func (w *world) reboot(l run.Log) bool {
	w.signal(syscall.SIGKILL)
	hit := w.killShim(l)
	w.eventually("the run's processes to die", func() bool { return len(processesOf(l.ID)) == 0 })
	journal, err := os.ReadFile(l.LogPath)
	w.check(err)
	w.check(os.WriteFile(l.LogPath, append(journal, journal[:20]...), 0o600))
	w.start()
	return hit
}

// lose kills a run at the gate, and returns the id of the attempt that follows it, if one does.
func (w *world) lose(id string, kill func(run.Log) bool) string {
	w.t.Helper()
	if !kill(w.atGate(id)) {
		w.t.Fatal("there was nothing to kill")
	}
	lost := w.until(id, "the run to close", run.Log.Closed)
	events := w.expect(lost, run.Errored, run.Dead, run.ProcessLost)
	if n := countEvents(events, func(e run.Event) bool { return e.Code == "interrupted" && e.IsError }); n != 1 {
		w.t.Errorf("%d results are marked as interrupted", n)
	}
	return lost.NextRunID
}

// recovering returns the first two attempts of a chain, with the second at the gate.
func (w *world) recovering() (root, child run.Log) {
	w.t.Helper()
	id := w.submit("stay at the gate")
	child = w.atGate(w.lose(id, w.killAgent))
	return w.log(id), child
}

func recoverFrom(w *world, kill func(run.Log) bool) {
	id := w.submit("do three things")
	next := w.lose(id, kill)
	first, last := w.log(id), w.wait(id)
	w.delivered(last)
	if last.ID != next || last.WakeReason != run.WakeRecovery || last.ParentRunID != id || last.Attempt != 1 || last.SpaceID != first.SpaceID {
		w.t.Errorf("the recovery is %+v", last)
	}
	w.contains(last.ContinuationSummary, "interrupted")
	w.expectEffects(id, "first", "gate", "recovery")
	w.contains(w.dispatch("wait", id), "All three are done.")
	w.contains(w.dispatch("tree", id), "└ ✓ "+run.ShortID(next)+"  attempt 1, delivered")

	resumed := requestsByRun(w.model.Requests())[next][0]
	if results := resumed.ToolResults; resumed.Status != 200 || len(results) != 2 || !strings.HasPrefix(results[1].Text, "Interrupted") {
		w.t.Errorf("the resumed request got %d %s, and had the results %+v", resumed.Status, resumed.Error, results)
	}
	described, err := w.temporalClient().DescribeWorkflowExecution(w.context(), last.WorkflowID, "")
	w.check(err)
	if parent := described.GetWorkflowExecutionInfo().GetParentExecution().GetWorkflowId(); parent != first.WorkflowID {
		w.t.Errorf("the recovery's parent workflow is %q", parent)
	}
	w.replay("recovered", first)
	w.replay("recovery", last)
}

func recoveriesRunOut(w *world) {
	id, attempts := w.submit("stay at the gate"), 0
	for next := id; next != ""; attempts++ {
		next = w.lose(next, w.killAgent)
	}
	if o := w.try("wait", id); attempts != 1+run.MaxRecoveries || o.status != 1 || !strings.Contains(o.stderr, "dispatch retry") {
		w.t.Errorf("after %d attempts, wait gave %+v", attempts, o)
	}
	w.replay("recoveries-ran-out", w.log(id))
}

func stopFollowsChain(w *world) {
	root, child := w.recovering()
	w.dispatch("stop", root.ID)
	w.expectStopped(child.ID, "ada")
}

func (w *world) expectStopped(id, by string) {
	w.t.Helper()
	last := w.wait(id)
	if w.expect(last, run.Errored, run.Failed, ""); last.ID != id || last.StoppedBy != by {
		w.t.Errorf("run %s ended as run %s, stopped by %q", id, last.ID, last.StoppedBy)
	}
}

func steerFollowsChain(w *world) {
	root, child := w.recovering()
	if taker := w.dispatch("steer", root.ID, "change course"); taker != child.ID {
		w.t.Errorf("the message went to %s", taker)
	}
	w.untilEvent(child.ID, run.EventDebug, "change course")
	w.openGate(child)
	w.contains(textOf(w.delivered(w.wait(root.ID)), run.EventText), "Changed course.")
}

// ceilingFollowsChain gives a chain room for one and a half model calls, and has each attempt make one.
func ceilingFollowsChain(w *world) {
	probe := w.atGate(w.submit("stay at the gate"))
	w.dispatch("stop", probe.ID)
	id := w.submit("stay at the gate", "--budget", fmt.Sprintf("%.2f", 1.5*float64(probe.CostMicros)/1e6))
	w.lose(id, w.killAgent)
	w.expect(w.wait(id), run.Errored, run.Failed, run.BudgetExceeded)
}

func providerOutage(w *world) {
	id := w.submit("meet an outage")
	last := w.wait(id)
	w.expect(w.log(id), run.Errored, run.Failed, run.TransientUpstream)
	if w.delivered(last); last.Attempt != 1 || last.Summary != "The provider is back." {
		w.t.Errorf("the chain ended with %+v", last)
	}
}
