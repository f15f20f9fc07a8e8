package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Orchestration works through an approved graph of tickets. It starts each ticket's run as a child Dispatch
// once the tickets that it depends on have delivered. Cancelling the workflow cancels the orchestration.
func Orchestration(ctx workflow.Context, orchestration contract.Ref) (contract.OrchestrationState, error) {
	always := withoutCancel(ctx)
	ticketEnded := workflow.GetSignalChannel(ctx, contract.SignalTicketEnded)

	for ctx.Err() == nil {
		state, err := local(always, contract.Orchestrate, orchestration)
		if err != nil {
			return state, err
		}
		if state.Status != automation.Active {
			return state, nil
		}
		for _, ticketRun := range state.Due {
			startChild(always, ticketRun)
		}

		// Await fails only when the workflow is cancelled, which the loop's condition sees.
		_ = workflow.Await(ctx, func() bool { return ticketEnded.Len() > 0 })
		// The next Orchestrate looks at every ticket, so it answers all the signals that have arrived.
		discardSignals(ticketEnded)
	}

	if _, err := local(always, contract.CancelOrchestration, orchestration); err != nil {
		return contract.OrchestrationState{}, err
	}
	return contract.OrchestrationState{}, ctx.Err()
}

// AfterTicket starts the tickets that depended on one that has ended, and wakes the agent of its parent.
// Those are in other spaces, which the transaction that ended the ticket has not locked.
func AfterTicket(ctx workflow.Context, ticket contract.Ref) error {
	_, err := local(ctx, contract.AfterTicket, ticket)
	return err
}
