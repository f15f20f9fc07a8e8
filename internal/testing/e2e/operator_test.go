package e2e

import (
	"slices"
	"testing"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// TestTemporalOperator cancels, terminates and resets runs in every state, with the official CLI.
func TestTemporalOperator(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: recoveryScript + limitScenes, serverKey: true})
	cases := map[string]func(*world){
		"reset pending": resetPending, "reset closed": resetClosed, "reset terminated": resetTerminated,
	}
	for _, verb := range []string{"cancel", "terminate"} {
		cases[verb+" pending, live and closed"] = func(w *world) { endRuns(w, verb) }
		cases[verb+" root"] = func(w *world) { endChain(w, verb, 0) }
		cases[verb+" child"] = func(w *world) { endChain(w, verb, 1) }
	}
	for _, point := range []string{"FirstWorkflowTask", "LastWorkflowTask"} {
		cases["reset live to "+point] = func(w *world) { resetLive(w, point) }
		cases["reset root to "+point] = func(w *world) { resetChain(w, point, 0) }
		cases["reset child to "+point] = func(w *world) { resetChain(w, point, 1) }
	}
	together(w, cases)
}

func (w *world) operate(verb string, l run.Log, flags ...string) {
	w.t.Helper()
	if o := w.temporalCLI(slices.Concat([]string{"workflow", verb, "--workflow-id", l.WorkflowID}, flags)...); o.status != 0 {
		w.t.Fatalf("temporal workflow %s: %+v", verb, o)
	}
}

// reset returns once the new execution has done what it first does.
func (w *world) reset(l run.Log, point string) {
	w.t.Helper()
	w.operate("reset", l, "--type", point, "--reason", "test")
	_, err := w.temporalClient().QueryWorkflow(w.context(), l.WorkflowID, "", contract.QueryStatus)
	w.check(err)
}

func (w *world) expectWorkflow(l run.Log, want enumspb.WorkflowExecutionStatus) {
	w.t.Helper()
	if got := w.workflowEnd(l); got != want {
		w.t.Errorf("the workflow of attempt %d is %s, want %s", l.Attempt, got, want)
	}
}

func endRuns(w *world, verb string) {
	live := w.atGate(w.submit("stay at the gate"))
	pending := w.log(w.submit("be quick", "--space", live.SpaceName))
	w.eventually("the pending run's workflow", func() bool {
		return w.temporalCLI("workflow", "describe", "--workflow-id", pending.WorkflowID).status == 0
	})
	for _, l := range []run.Log{pending, live} {
		w.operate(verb, l)
		w.expectStopped(l.ID, contract.TemporalUser)
	}
	w.expectEffects(live.ID, "gate")
	if verb == "cancel" {
		w.expectWorkflow(live, enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED)
		w.replay("cancelled-pending", pending)
		w.replay("cancelled-live", live)
	}

	// The space is free again, and the run that closes there is past harm.
	closed := w.run("be quick", "--space", live.SpaceName)
	w.workflowEnd(closed)
	w.temporalCLI("workflow", verb, "--workflow-id", closed.WorkflowID)
	w.delivered(w.log(closed.ID))
	w.replay("delivered", closed)
}

func endChain(w *world, verb string, attempt int) {
	root, child := w.recovering()
	w.operate(verb, []run.Log{root, child}[attempt])
	w.expectStopped(child.ID, contract.TemporalUser)
	w.expectEffects(child.ID, "gate", "gate")
	if verb == "cancel" || attempt == 1 {
		w.expectWorkflow(root, enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED)
		w.replay(verb+[]string{"-root", "-child"}[attempt], root)
	}
}

// adopted lets a live run end, and checks that its agent and its log were the last.
func (w *world) adopted(l run.Log) {
	w.t.Helper()
	w.openGate(l)
	last := w.wait(l.ID)
	w.delivered(last)
	w.expectWorkflow(l, enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	if last = w.log(last.ID); last.ID != l.ID || last.PID != l.PID || last.RetriedAs != "" {
		w.t.Errorf("run %s with pid %d ended as %+v", l.ID, l.PID, last)
	}
}

func resetLive(w *world, point string) {
	l := w.atGate(w.submit("do three things"))
	w.reset(l, point)
	w.adopted(l)
	w.expectEffects(l.ID, "first", "gate", "userMessage")
}

func resetChain(w *world, point string, attempt int) {
	root, child := w.recovering()
	w.reset([]run.Log{root, child}[attempt], point)
	w.adopted(child)
	w.expectWorkflow(root, enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	if retry := w.log(child.ID).RetriedAs; retry != "" {
		w.t.Errorf("the reset also started run %s", retry)
	}
	if attempt == 0 && point == "FirstWorkflowTask" {
		w.replay("reset-root", root)
	}
}

func resetPending(w *world) {
	holder := w.atGate(w.submit("do three things"))
	pending := w.log(w.submit("be quick", "--space", holder.SpaceName))
	w.eventually("the pending run's workflow", func() bool {
		return w.temporalCLI("workflow", "query", "--type", contract.QueryStatus, "--workflow-id", pending.WorkflowID).status == 0
	})
	w.reset(pending, "FirstWorkflowTask")
	w.openGate(holder)
	if last := w.wait(pending.ID); !last.Delivered || last.ID != pending.ID || last.StartedAt.Before(w.log(holder.ID).EndedAt) {
		w.t.Errorf("the run ended as %+v", last)
	}
	w.replay("queued", pending)
}

// attemptAfterReset resets a closed run, and returns the new attempt.
func (w *world) attemptAfterReset(l run.Log, point string) run.Log {
	w.t.Helper()
	w.workflowEnd(l)
	w.reset(l, point)
	var next run.Log
	w.eventually("a new attempt", func() bool {
		lineage := get[[]run.Log](w, "runs", l.ID, "lineage")
		next = lineage[len(lineage)-1]
		return next.ID != l.ID
	})
	if next.WakeReason != run.WakeRecovery || next.SpaceID != l.SpaceID {
		w.t.Errorf("the new attempt is %+v", next)
	}
	return next
}

func resetClosed(w *world) {
	l := w.run("be quick")
	w.delivered(w.wait(w.attemptAfterReset(l, "LastWorkflowTask").ID))
	w.expectWorkflow(l, enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	w.replay("reset-closed", l)

	// A second reset makes one more attempt, and no more.
	w.reset(l, "FirstWorkflowTask")
	w.expectWorkflow(l, enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	if lineage := get[[]run.Log](w, "runs", l.ID, "lineage"); len(lineage) != 3 || !lineage[2].Delivered {
		w.t.Errorf("after two resets the lineage is %+v", lineage)
	}
}

func resetTerminated(w *world) {
	l := w.atGate(w.submit("do three things"))
	w.operate("terminate", l)
	w.expectStopped(l.ID, contract.TemporalUser)
	w.openGate(l)
	w.delivered(w.wait(w.attemptAfterReset(l, "FirstWorkflowTask").ID))
}
