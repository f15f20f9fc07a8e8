package workflows

import (
	"errors"
	"slices"
	"testing"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

var (
	// checks are the steps that a run takes before it gets a host.
	checks = []string{"ResolveCredential", "CheckBudget", "CheckTurn", "CheckBackoff", "Place"}
	// onAda are the steps from there to the end, on the host that these tests call ada.
	onAda = []string{"Provision on dispatch-ada", "Launch on dispatch-ada", "Close on dispatch-ada", "Finalize"}

	behindAnother = contract.Wait{Reason: "its turn in the space"}
	noWait        = contract.Wait{}
)

func delivered(id string) run.Log {
	return run.Log{ID: id, Verdict: run.Verdict{Status: run.Completed, Delivered: true}}
}

// dispatchTest runs Dispatch over stubs with which a run starts at once and delivers. Each test replaces some of them.
type dispatchTest struct {
	*environment
	// causes lists what the workflow gave Finalize as the cause of each run's end.
	causes []run.Ending
}

func newDispatchTest(t *testing.T) *dispatchTest {
	d := &dispatchTest{environment: newEnvironment(t)}
	e := d.environment
	e.RegisterWorkflow(Dispatch)
	stub(e, contract.Admit, func(admission contract.Admission) (contract.RunInfo, error) {
		return contract.RunInfo{RunID: admission.Request.RunID}, nil
	})
	answer(e, contract.ResolveCredential, contract.None{})
	answer(e, contract.CheckBudget, contract.None{})
	answer(e, contract.CheckTurn, noWait)
	answer(e, contract.CheckBackoff, noWait)
	answer(e, contract.Place, contract.Placement{Host: "ada"})
	stub(e, contract.Provision, func(ref contract.Ref) (contract.RunInfo, error) {
		return contract.RunInfo{RunID: ref.ID, Host: "ada", Provisioned: true}, nil
	})
	answer(e, contract.Launch, contract.None{})
	answer(e, contract.Close, contract.None{})
	stub(e, contract.Finalize, d.finalize)
	return d
}

// finalize closes a run with the cause that the workflow gives. With none, the run has delivered.
func (d *dispatchTest) finalize(closure contract.Closure) (run.Log, error) {
	d.causes = append(d.causes, closure.Cause)
	ended := run.Log{ID: closure.RunID, Verdict: run.Verdict{Status: run.Errored}, StoppedBy: closure.Cause.StoppedBy}
	switch {
	case closure.Cause.Failure != nil:
		ended.ErrorFamily = closure.Cause.Failure.Family
	case ended.StoppedBy == "":
		return delivered(closure.RunID), nil
	}
	return ended, nil
}

// agentRunsOn has the agent run until the workflow stops waiting for it. interrupt is called once it has started.
func (d *dispatchTest) agentRunsOn(interrupt func()) {
	stub(d.environment, contract.Launch, func(contract.Ref) (contract.None, error) {
		interrupt()
		<-d.t.Context().Done()
		return contract.None{}, nil
	})
}

// recoversOnce has the first attempt followed by the run "second".
func (d *dispatchTest) recoversOnce() {
	stub(d.environment, contract.Finalize, func(closure contract.Closure) (run.Log, error) {
		if closure.RunID == "first" {
			return run.Log{ID: "second", Attempt: 1, Verdict: run.Verdict{Status: run.Pending}}, nil
		}
		return d.finalize(closure)
	})
}

func (d *dispatchTest) execute() { d.ExecuteWorkflow(Dispatch, run.Request{RunID: "first"}) }

func (d *dispatchTest) wakeAfter(delay time.Duration) {
	d.RegisterDelayedCallback(func() { d.SignalWorkflow(contract.SignalWake, nil) }, delay)
}

func (d *dispatchTest) expectResult(want run.Log) {
	d.t.Helper()
	expect(d.t, "the result", want, resultOf[run.Log](d.environment))
}

func (d *dispatchTest) expectSteps(want ...[]string) {
	d.t.Helper()
	expect(d.t, "the steps", slices.Concat([]string{"Admit"}, slices.Concat(want...)), d.steps())
}

func (d *dispatchTest) expectFailure(errorType string) {
	d.t.Helper()
	failure, ok := errors.AsType[*temporal.ApplicationError](d.GetWorkflowError())
	if !ok {
		d.t.Fatalf("the workflow ended with %v, want a failure", d.GetWorkflowError())
	}
	expect(d.t, "the error's type", errorType, failure.Type())
}

func (d *dispatchTest) expectStopped() {
	d.t.Helper()
	if err := d.GetWorkflowError(); !temporal.IsCanceledError(err) {
		d.t.Errorf("the workflow ended with %v, want a cancellation", err)
	}
	expect(d.t, "the causes", []run.Ending{{StoppedBy: contract.TemporalUser}}, d.causes)
}

func TestARunThatNeedNotWaitReachesItsHostOnLocalActivities(t *testing.T) {
	d := newDispatchTest(t)
	d.SetOnTimerScheduledListener(func(string, time.Duration) { t.Error("the workflow set a timer") })

	d.execute()

	d.expectResult(delivered("first"))
	d.expectSteps(checks, onAda)
}

func TestARefusedRequestMakesNoRun(t *testing.T) {
	d := newDispatchTest(t)
	stub(d.environment, contract.Admit, func(contract.Admission) (contract.RunInfo, error) {
		return contract.RunInfo{}, temporal.NewNonRetryableApplicationError("the prompt is empty", contract.InvalidRequest, nil)
	})

	d.execute()

	d.expectFailure(contract.InvalidRequest)
	d.expectSteps()
}

func TestAQueuedRunStartsWhenItIsWoken(t *testing.T) {
	d := newDispatchTest(t)
	answer(d.environment, contract.CheckTurn, behindAnother, noWait)
	answer(d.environment, contract.Place, contract.Placement{Wait: contract.Wait{Reason: "room"}}, contract.Placement{Host: "ada"})
	var phases []string
	for _, delay := range []time.Duration{5 * time.Second, 15 * time.Second} {
		d.RegisterDelayedCallback(func() { phases = append(phases, queryStatus[contract.Status](d.environment).Phase) }, delay)
		d.wakeAfter(delay + 5*time.Second)
	}
	cancelledTimers := 0
	d.SetOnTimerCanceledListener(func(string) { cancelledTimers++ })

	d.execute()

	d.expectResult(delivered("first"))
	d.expectSteps(checks[:3], checks, checks, onAda)
	expect(t, "the times of the checks", []time.Duration{0, 10 * time.Second, 20 * time.Second}, d.timesOf("CheckTurn"))
	expect(t, "the phases", []string{"waiting for its turn in the space", "waiting for room"}, phases)
	expect(t, "the safety timers that were cancelled", 2, cancelledTimers)
}

func TestAWakeUpDuringTheChecksIsNotMissed(t *testing.T) {
	d := newDispatchTest(t)
	stub(d.environment, contract.CheckTurn, func(contract.Ref) (contract.Wait, error) {
		if len(d.callsOf("CheckTurn")) > 1 {
			return noWait, nil
		}
		d.SignalWorkflow(contract.SignalWake, nil)
		return behindAnother, nil
	})

	d.execute()

	d.expectResult(delivered("first"))
	expect(t, "the times of the checks", []time.Duration{0, 0}, d.timesOf("CheckTurn"))
}

func TestARunThatIsNeverWokenStartsWithAShortHistory(t *testing.T) {
	const year = 365 * 24 * time.Hour
	d := newDispatchTest(t)
	stub(d.environment, contract.CheckTurn, func(contract.Ref) (contract.Wait, error) {
		if d.elapsed() < year {
			return behindAnother, nil
		}
		return noWait, nil
	})

	d.execute()

	d.expectResult(delivered("first"))
	times := d.timesOf("CheckTurn")
	expect(t, "the first checks", []time.Duration{0, time.Minute, 3 * time.Minute, 7 * time.Minute}, times[:4])
	expect(t, "the number of checks", 21, len(times))
}

func TestARateLimitIsWaitedOutOnATimer(t *testing.T) {
	d := newDispatchTest(t)
	answer(d.environment, contract.CheckBackoff, contract.Wait{Reason: "the provider's rate limit", Duration: 5 * time.Hour}, noWait)
	d.wakeAfter(time.Hour)

	d.execute()

	d.expectResult(delivered("first"))
	d.expectSteps(checks[:4], checks, onAda)
	expect(t, "the time of the placement", []time.Duration{5 * time.Hour}, d.timesOf("Place"))
}

func TestABudgetThatRunsOutDuringTheWaitFailsTheRun(t *testing.T) {
	d := newDispatchTest(t)
	answer(d.environment, contract.CheckTurn, behindAnother)
	stub(d.environment, contract.CheckBudget, func(contract.Ref) (contract.None, error) {
		if len(d.callsOf("CheckBudget")) == 1 {
			return contract.None{}, nil
		}
		return contract.None{}, temporal.NewNonRetryableApplicationError("It is spent.", string(run.BudgetExceeded), nil, run.CodeMonthlyBudget)
	})
	d.wakeAfter(time.Second)

	d.execute()

	d.expectFailure(string(run.BudgetExceeded))
	d.expectSteps(checks[:3], checks[:2], []string{"Finalize"})
	want := &run.Failure{Family: run.BudgetExceeded, Message: "It is spent.", Code: run.CodeMonthlyBudget}
	expect(t, "the causes", []run.Ending{{Failure: want}}, d.causes)
}

func TestCancellingAQueuedRunClosesItsLogWithoutAHost(t *testing.T) {
	d := newDispatchTest(t)
	answer(d.environment, contract.CheckTurn, behindAnother)
	d.RegisterDelayedCallback(d.CancelWorkflow, time.Second)

	d.execute()

	d.expectStopped()
	d.expectSteps(checks[:3], []string{"Finalize"})
}

func TestCancellingALiveRunStillSavesItsWork(t *testing.T) {
	d := newDispatchTest(t)
	d.agentRunsOn(d.CancelWorkflow)

	d.execute()

	d.expectStopped()
	d.expectSteps(checks, onAda)
}

func TestARunThatWasStoppedBeforeItsPlacementIsOnlyFinalized(t *testing.T) {
	d := newDispatchTest(t)
	answer(d.environment, contract.Place, contract.Placement{Over: true})

	d.execute()

	d.expectSteps(checks, []string{"Finalize"})
}

func TestARunIsPlacedAgainIfItsHostCannotReachTheRepos(t *testing.T) {
	d := newDispatchTest(t)
	answer(d.environment, contract.Place, contract.Placement{Host: "bob"}, contract.Placement{Host: "ada"})
	answer(d.environment, contract.Provision, contract.RunInfo{RunID: "first"}, contract.RunInfo{RunID: "first", Host: "ada", Provisioned: true})

	d.execute()

	d.expectResult(delivered("first"))
	d.expectSteps(checks, []string{"Provision on dispatch-bob"}, checks, onAda)
}

func TestALostHostIsNotWaitedForAndIsNoStop(t *testing.T) {
	d := newDispatchTest(t)
	d.agentRunsOn(func() { d.SignalWorkflow(contract.SignalHostLost, "ada") })

	d.execute()

	d.expectSteps(checks, onAda[:2], []string{"Finalize"})
	expect(t, "the causes", []run.Ending{{}}, d.causes)
}

func TestARecoveryIsAChildWhoseResultIsTheChains(t *testing.T) {
	d := newDispatchTest(t)
	d.recoversOnce()
	answer(d.environment, contract.CheckBackoff, noWait, contract.Wait{Reason: "its retry time", Duration: time.Hour}, noWait)

	d.execute()

	d.expectResult(delivered("second"))
	d.expectSteps(checks, onAda, []string{"Admit"}, checks[:4], checks, onAda)
	expect(t, "the times of the launches", []time.Duration{0, time.Hour}, d.timesOf("Launch"))
}

func TestAFailedRecoveryFailsTheFirstWorkflowToo(t *testing.T) {
	d := newDispatchTest(t)
	d.recoversOnce()
	stub(d.environment, contract.Launch, func(contract.Ref) (contract.None, error) {
		return contract.None{}, temporal.NewNonRetryableApplicationError("The agent vanished.", string(run.ProcessLost), nil)
	})
	answer(d.environment, contract.AwaitChain, run.Log{ID: "second", Verdict: run.Verdict{Status: run.Errored, ErrorFamily: run.ProcessLost}})

	d.execute()

	d.expectFailure(string(run.ProcessLost))
	d.expectSteps(checks, onAda, []string{"Admit"}, checks, onAda, []string{"AwaitChain on dispatch"})
}

func TestAResetOfAClosedRunGoesStraightToFinalize(t *testing.T) {
	d := newDispatchTest(t)
	answer(d.environment, contract.Admit, contract.RunInfo{RunID: "first", Host: "ada", Provisioned: true, Closed: true})

	d.execute()

	d.expectSteps([]string{"Finalize"})
}

func TestAWorkflowOfFormat1KeepsItsSteps(t *testing.T) {
	d := newDispatchTest(t)
	d.OnGetVersion("queue-by-signal", workflow.DefaultVersion, 1).Return(workflow.DefaultVersion)
	answer(d.environment, contract.Format1Identities, contract.Placement{Wait: behindAnother}, contract.Placement{Host: "ada"})
	answer(d.environment, contract.Format1AwaitTurn, contract.None{})

	d.execute()

	d.expectResult(delivered("first"))
	d.expectSteps([]string{"Identities", "AwaitTurn on dispatch", "Identities"}, onAda)
}
