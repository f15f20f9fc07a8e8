package reconcile

import (
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestTheRunsOfAnAttemptSetWaitForItsWorkflow(t *testing.T) {
	f := newFixture(t)
	set := must(f.config.Runs.AcceptAttempts(t.Context(), run.Request{Prompt: "Work", Attempts: 2}, ada)).Set
	openAfterSweep := func() int {
		f.check(f.sweepRuns(t.Context()))
		f.tasks.Wait()
		return len(must(f.db.OpenRuns(t.Context())))
	}
	expect(t, "the open runs, with the workflow in the outbox", 2, openAfterSweep())

	f.emptyOutbox()
	f.temporal.workflows[set.WorkflowID] = fakeWorkflow{status: running}
	expect(t, "the open runs, with the workflow running", 2, openAfterSweep())

	f.temporal.workflows[set.WorkflowID] = fakeWorkflow{status: terminated}
	expect(t, "the open runs, with the workflow terminated", 0, openAfterSweep())
}
