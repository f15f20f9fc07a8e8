package automations

import (
	"context"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// linkTicket gives a locked ticket the parent and the dependencies that a change names. It refuses links that form a cycle.
func linkTicket(ctx context.Context, tx runs.SpaceTx, ticket *automation.Ticket, change automation.TicketChange) error {
	if change.Parent == "" && len(change.DependsOn) == 0 {
		return nil
	}
	if change.Parent != "" {
		if err := setParent(ctx, tx, ticket, change.Parent); err != nil {
			return err
		}
	}
	for _, name := range change.DependsOn {
		if err := addDependency(ctx, tx, ticket, name); err != nil {
			return err
		}
	}
	// The new links are stored first, so that the search for a cycle follows them. A refusal rolls them back.
	if err := store.Tickets.Put(ctx, tx.Tx, *ticket); err != nil {
		return err
	}
	return refuseCycle(ctx, tx, ticket.ID)
}

// setParent makes a ticket the child of the named one. A parent waits until it is told that its child has ended,
// so this refuses every case in which it would never be told.
func setParent(ctx context.Context, tx runs.SpaceTx, ticket *automation.Ticket, name string) error {
	parent, err := store.Tickets.Find(ctx, tx.Reader, ticket.WorkspaceID, name)
	if err != nil {
		return err
	}
	shortID := run.ShortID(ticket.ID)
	switch {
	case parent.ID == ticket.ParentID:
		return nil
	case ticket.OrchestrationID != "":
		return run.Invalidf("an orchestration's ticket cannot be given a parent")
	case ticket.ParentID != "":
		return run.Invalidf("ticket %s is a child of %s, which waits for it: cancel it, and make a new one", shortID, run.ShortID(ticket.ParentID))
	case ticket.Ended():
		return run.Invalidf("ticket %s has ended, so it cannot become a child: make %s depend on it instead", shortID, run.ShortID(parent.ID))
	}
	if err := checkTwoWayLink(ctx, tx, parent); err != nil {
		return err
	}
	ticket.ParentID = parent.ID
	return nil
}

// addDependency makes a ticket wait for the named one, unless it does already.
func addDependency(ctx context.Context, tx runs.SpaceTx, ticket *automation.Ticket, name string) error {
	dependency, err := store.Tickets.Find(ctx, tx.Reader, ticket.WorkspaceID, name)
	if err != nil {
		return err
	}
	if slices.Contains(ticket.DependsOn, dependency.ID) {
		return nil
	}
	if ticket.OrchestrationID != "" && dependency.OrchestrationID != ticket.OrchestrationID {
		return run.Invalidf("an orchestration's ticket can depend only on its other tickets, and %s is not one", run.ShortID(dependency.ID))
	}
	if err := checkIncomingLink(ctx, tx, dependency); err != nil {
		return err
	}
	// The dependency might be ending right now. Its lock puts the two transactions in order: either it has ended,
	// and this one sees that and starts the ticket, or it ends later, and AfterTicket finds the new link.
	if _, err := store.Tickets.Lock(ctx, tx.Tx, dependency.ID); err != nil {
		return err
	}
	ticket.DependsOn = append(ticket.DependsOn, dependency.ID)
	return tx.AddDependency(ctx, ticket.ID, dependency.ID)
}

// refuseCycle fails if a stored ticket waits for itself. A ticket waits for its dependencies and for its children.
func refuseCycle(ctx context.Context, tx runs.SpaceTx, ticketID string) error {
	graph, err := automation.ExploreGraph(ticketID, func(id string) ([]string, error) {
		ticket, err := store.Tickets.Get(ctx, tx.Reader, id)
		if err != nil {
			return nil, err
		}
		children, err := store.Tickets.Group(ctx, tx.Reader, id)
		if err != nil {
			return nil, err
		}
		awaited := ticket.DependsOn
		for _, child := range children {
			awaited = append(awaited, child.ID)
		}
		return awaited, nil
	})
	if err != nil {
		return fmt.Errorf("follow the links of ticket %s: %w", run.ShortID(ticketID), err)
	}
	if graph.InCycle(ticketID) {
		return run.Invalidf("ticket %s would wait for itself: a ticket waits for its dependencies and its children", run.ShortID(ticketID))
	}
	return nil
}
