package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Goal supervises autonomous work: one child Dispatch for each segment, until a ruling ends it.
// A pause ends the workflow too, and a resume starts the next.
func Goal(ctx workflow.Context, state contract.GoalState) (automation.Ruling, error) {
	always, _ := workflow.NewDisconnectedContext(ctx)
	var last run.Log
	for round := 0; ; round++ {
		var reading contract.GoalReading
		if err := local(always, contract.ReadGoal, state, &reading); err != nil {
			return automation.Ruling{}, err
		}
		state.SpentMicros = reading.SpentMicros
		ruling := state.Rule(reading.Limits, last, workflow.Now(ctx))
		switch {
		case ruling.Status != automation.Active:
		case ctx.Err() != nil || !reading.Current:
			ruling = automation.Ruling{Status: automation.Paused, Reason: "Its workflow was cancelled."}
		case round == roundsPerHistory:
			return ruling, workflow.NewContinueAsNewError(ctx, contract.GoalWorkflow, state)
		}
		var segment contract.RunInfo
		if err := local(always, contract.RuleGoal, contract.GoalRuling{GoalState: state, Ruling: ruling}, &segment); err != nil || segment.RunID == "" {
			return ruling, err
		}
		workflow.SetCurrentDetails(ctx, fmt.Sprintf("Segment %d is run %s. %s of %s is spent.",
			state.Segments+1, run.ShortID(segment.RunID), run.Dollars(state.SpentMicros), run.Dollars(reading.Limits.BudgetCents*run.MicrosPerCent)))
		var err error
		if last, err = runChild(ctx, always, segment); err != nil {
			return ruling, err
		}
		state.Count(last)
	}
}
