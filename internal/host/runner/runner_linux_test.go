package runner_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/driver"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/testing/hosttest"
)

// waitForSignal is a tool call that adds a line to the file "started", and then waits until the test creates the file "signal".
var waitForSignal = scripted.Step{Shell: "echo once >> started; until [ -e signal ]; do sleep 0.05; done; rm signal"}

func launch(ctx context.Context, rig *hosttest.Rig, r run.Run) error {
	return rig.Runner.Launch(ctx, r.ID, func(driver.Progress) {})
}

// launchAndLeave launches a run whose first step is waitForSignal, and stops waiting for it once that step is under way,
// as an activity does when it is cancelled.
func launchAndLeave(t *testing.T, rig *hosttest.Rig) run.Run {
	t.Helper()
	r := rig.Provision()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	launched := make(chan error, 1)
	go func() { launched <- launch(ctx, rig, r) }()
	rig.Eventually("the agent's command has started", func() bool {
		content, _ := os.ReadFile(rig.File(r, "started"))
		return len(content) > 0
	})
	cancel()
	if err := <-launched; !errors.Is(err, context.Canceled) {
		t.Fatalf("the cancelled Launch returned %v", err)
	}
	return rig.Run(r.ID)
}

func closeRun(t *testing.T, rig *hosttest.Rig, r run.Run, cause run.Ending) run.Run {
	t.Helper()
	suspect := func(runID string) { t.Errorf("run %s was reported as an orphaned subagent", runID) }
	rig.Must(rig.Runner.Close(t.Context(), r.ID, cause, suspect))
	return rig.Run(r.ID)
}

func wantEnding(t *testing.T, r run.Run, want run.Ending) {
	t.Helper()
	if diff := cmp.Diff(&want, r.Ending); diff != "" {
		t.Errorf("the run's ending (-want +got):\n%s", diff)
	}
}

func wantFailure(t *testing.T, r run.Run, family run.Family, words string) {
	t.Helper()
	if r.Ending == nil || r.Ending.Failure == nil {
		t.Fatalf("the run's ending is %+v, want a failure", r.Ending)
	}
	if got := r.Ending.Failure; got.Family != family || !strings.Contains(got.Message, words) {
		t.Errorf("the run failed with %+v, want %s and %q", got, family, words)
	}
}

func TestARunIsProvisionedLaunchedAndClosed(t *testing.T) {
	rig := hosttest.New(t, scripted.Step{Shell: `echo "$DISPATCH_RUN_ID" > made`}, scripted.Step{Text: "Made it."})
	r := rig.Provision()
	if r.Phase != run.PhaseProvisioned || r.Host != rig.Host.Name {
		t.Fatalf("after Provision the run is %s on the host %q", r.Phase, r.Host)
	}

	rig.Must(launch(t.Context(), rig, r))
	wantEnding(t, rig.Run(r.ID), run.Ending{Spoke: true, Calls: 1})

	closeRun(t, rig, r, run.Ending{})
	entries, err := os.ReadDir(filepath.Join(rig.Host.RunsDir(), r.ID))
	rig.Must(err)
	if len(entries) != 1 || entries[0].Name() != "shim" {
		t.Errorf("after Close the run's folder holds %v, want only the shim's", entries)
	}
	r = rig.Finalize(r.ID)
	if patch := rig.Diff(r); !strings.Contains(patch, "+"+r.ID) {
		t.Errorf("the saved work lacks the agent's file:\n%s", patch)
	}
}

func TestEachStepCanBeRepeated(t *testing.T) {
	rig := hosttest.New(t, scripted.Step{Shell: "echo once >> log"}, scripted.Step{Text: "Done."})
	r := rig.Provision()
	rig.Must(rig.Runner.Provision(t.Context(), r.ID))
	if diff := cmp.Diff(r.Remotes, rig.Run(r.ID).Remotes); diff != "" {
		t.Errorf("a second Provision changed the remotes (-first +second):\n%s", diff)
	}

	rig.Must(launch(t.Context(), rig, r))
	rig.Must(launch(t.Context(), rig, r))
	if requests := len(rig.Model.Requests()); requests != 2 {
		t.Errorf("the model was asked %d times, want 2", requests)
	}

	first := closeRun(t, rig, r, run.Ending{})
	second := closeRun(t, rig, r, run.Ending{StoppedBy: "too late"})
	if diff := cmp.Diff(first.Repos, second.Repos); diff != "" {
		t.Errorf("a second Close changed the saved work (-first +second):\n%s", diff)
	}
	wantEnding(t, second, run.Ending{Spoke: true, Calls: 1})
}

func TestASpaceThatCannotBeBuiltFailsItsRun(t *testing.T) {
	rig := hosttest.New(t)
	r := rig.Place()
	rig.Must(os.RemoveAll(rig.Repo))

	err := rig.Runner.Provision(t.Context(), r.ID)
	failure, ok := errors.AsType[*run.Failure](err)
	if !ok || failure.Family != run.SandboxInfrastructure {
		t.Fatalf("Provision returned %v, want a failure of the infrastructure", err)
	}
	if !strings.Contains(failure.Message, rig.Repo) {
		t.Errorf("the failure does not name the repo: %s", failure.Message)
	}
}

func TestCloseEndsARunningAgentAndSavesItsWork(t *testing.T) {
	rig := hosttest.New(t, waitForSignal)
	r := launchAndLeave(t, rig)

	r = closeRun(t, rig, r, run.Ending{StoppedBy: "ada"})
	wantEnding(t, r, run.Ending{Spoke: true, Calls: 1, StoppedBy: "ada"})
	if patch := rig.Diff(rig.Finalize(r.ID)); !strings.Contains(patch, "+once") {
		t.Errorf("the saved work lacks the agent's file:\n%s", patch)
	}
}

func TestCloseStartsNoAgent(t *testing.T) {
	rig := hosttest.New(t)
	r := closeRun(t, rig, rig.Provision(), run.Ending{})

	wantFailure(t, r, run.Unknown, "closed it before the agent had finished")
	if shim.Started(rig.ShimDir(r.ID)) {
		t.Error("an agent was started")
	}
}

func TestTheNextServerAdoptsARunningAgent(t *testing.T) {
	rig := hosttest.New(t, waitForSignal, scripted.Step{Text: "Done."})
	before := launchAndLeave(t, rig)
	rig.Runner.Detach()
	rig.Must(os.WriteFile(rig.File(before, "signal"), nil, 0o600))

	// Nothing calls Launch again: adopting the agent is enough to bring the run to its end.
	rig.StartNewRunner()
	rig.Eventually("the run has ended", func() bool { return rig.Run(before.ID).Ending != nil })

	after := closeRun(t, rig, before, run.Ending{})
	wantEnding(t, after, run.Ending{Spoke: true, Calls: 1})
	if before.PID == 0 || after.PID != before.PID {
		t.Errorf("the agent's pid was %d, and is now %d", before.PID, after.PID)
	}
	started, err := os.ReadFile(rig.File(after, "started"))
	rig.Must(err)
	if diff := cmp.Diff("once\n", string(started)); diff != "" {
		t.Errorf("the command did not run exactly once (-want +got):\n%s", diff)
	}
}

func TestAnAgentThatVanishedWithItsJournalIsLost(t *testing.T) {
	rig := hosttest.New(t, waitForSignal)
	r := launchAndLeave(t, rig)
	rig.Runner.Detach()
	rig.Must(shim.KillAndWait(t.Context(), rig.ShimDir(r.ID)))
	rig.Must(os.Rename(rig.ShimDir(r.ID), filepath.Join(t.TempDir(), "shim")))

	rig.StartNewRunner()
	rig.Must(launch(t.Context(), rig, r))
	wantFailure(t, rig.Run(r.ID), run.ProcessLost, "journal are gone")
}

func TestTheNextServerKillsTheAgentOfARunThatWasClosedMeanwhile(t *testing.T) {
	rig := hosttest.New(t, waitForSignal)
	r := launchAndLeave(t, rig)
	rig.Runner.Detach()
	rig.Finalize(r.ID)

	rig.StartNewRunner()
	rig.Eventually("the run's folder is cleared", func() bool {
		_, err := os.Stat(filepath.Join(rig.Host.RunsDir(), r.ID, "brief.json"))
		return errors.Is(err, os.ErrNotExist)
	})
	rig.Eventually("the agent's process is gone", func() bool {
		_, err := os.Stat(filepath.Join("/proc", strconv.Itoa(r.PID)))
		return errors.Is(err, os.ErrNotExist)
	})
}

func TestTheDiskWatcherCanHaveAnAgentKilled(t *testing.T) {
	rig := hosttest.New(t, waitForSignal)
	r := launchAndLeave(t, rig)
	agents := rig.Runner.LiveAgents()
	if len(agents) != 1 || agents[0].RunID != r.ID {
		t.Fatalf("the live agents are %+v", agents)
	}

	cause := &run.Failure{Family: run.Unknown, Code: run.CodeLimit, Message: "The run went over its disk limit."}
	agents[0].Kill(cause)
	rig.Must(launch(t.Context(), rig, r))
	<-agents[0].Killed
	wantEnding(t, rig.Run(r.ID), run.Ending{Spoke: true, Calls: 1, Failure: cause})
}
