package automations

import (
	"cmp"
	"context"
	"slices"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// EditTicket is ChangeTicket for a person, who may first take things off the ticket.
func (s *Service) EditTicket(ctx context.Context, ticket automation.Ticket, removal automation.TicketRemoval, change automation.TicketChange, author Author) (automation.Ticket, error) {
	return s.inTicket(ctx, ticket, func(tx runs.SpaceTx, locked *automation.Ticket) error {
		if locked.OrchestrationID != "" && (removal.Assignee || len(removal.DependsOn) > 0) {
			return run.Invalidf("an orchestration's ticket keeps an assignee and its dependencies: give it to another agent, or cancel it")
		}
		if removal.Body {
			locked.Body = ""
		}
		if removal.Assignee && locked.AssigneeID != "" {
			locked.Assignee = ""
			locked.AssigneeID = ""
			// The adapter and the model were chosen for that agent.
			locked.Choice = run.Choice{}
			tx.Space.Choice = run.Choice{}
			if locked.Status == automation.TicketInProgress {
				change.Status = cmp.Or(change.Status, automation.TicketOpen)
			}
		}
		for _, id := range removal.DependsOn {
			i := slices.Index(locked.DependsOn, id)
			if i < 0 {
				return run.Invalidf("ticket %s does not depend on %.40q: give the full id of one of its dependencies", run.ShortID(locked.ID), id)
			}
			locked.DependsOn = slices.Delete(locked.DependsOn, i, i+1)
			if err := tx.RemoveDependency(ctx, locked.ID, id); err != nil {
				return err
			}
		}
		return s.changeTicket(ctx, tx, locked, change, author)
	})
}
