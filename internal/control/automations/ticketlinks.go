package automations

import (
	"cmp"
	"context"
	"slices"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// link sets a ticket's parent and dependencies, which must leave every ticket able to end.
func link(ctx context.Context, tx runs.SpaceTx, t *automation.Ticket, change automation.TicketChange) error {
	if change.Parent == "" && len(change.DependsOn) == 0 {
		return nil
	}
	if change.Parent != "" {
		if err := setParent(ctx, tx, t, change.Parent); err != nil {
			return err
		}
	}
	for _, name := range change.DependsOn {
		if err := addDependency(ctx, tx, t, name); err != nil {
			return err
		}
	}
	if err := store.Tickets.Put(ctx, tx.Tx, *t); err != nil {
		return err
	}
	return refuseCycle(ctx, tx, *t, t.ID, map[string]bool{})
}

// setParent refuses whatever would leave a parent waiting for a child whose end it is never told of.
func setParent(ctx context.Context, tx runs.SpaceTx, t *automation.Ticket, name string) error {
	parent, err := store.Tickets.Find(ctx, tx.Reader, t.WorkspaceID, name)
	switch id := run.ShortID(t.ID); {
	case err != nil || parent.ID == t.ParentID:
		return err
	case t.OrchestrationID != "":
		return run.Invalidf("an orchestration's ticket cannot be given a parent")
	case t.ParentID != "":
		return run.Invalidf("ticket %s is a child of %s, which waits for it: cancel it, and make a new one", id, run.ShortID(t.ParentID))
	case t.Ended():
		return run.Invalidf("ticket %s has ended, so it cannot become a child: make %s depend on it instead", id, run.ShortID(parent.ID))
	}
	if err := mayReportTo(ctx, tx, parent); err != nil {
		return err
	}
	t.ParentID = parent.ID
	return nil
}

func addDependency(ctx context.Context, tx runs.SpaceTx, t *automation.Ticket, name string) error {
	dependency, err := store.Tickets.Find(ctx, tx.Reader, t.WorkspaceID, name)
	switch {
	case err != nil || slices.Contains(t.DependsOn, dependency.ID):
		return err
	case t.OrchestrationID != "" && dependency.OrchestrationID != t.OrchestrationID:
		return run.Invalidf("an orchestration's ticket can depend only on its other tickets, and %s is not one", run.ShortID(dependency.ID))
	}
	if err := mayReceive(ctx, tx, dependency); err != nil {
		return err
	}
	// With the lock it ends either before this transaction reads it, or after this one can be found among its dependents.
	if _, err := store.Tickets.Lock(ctx, tx.Tx, dependency.ID); err != nil {
		return err
	}
	t.DependsOn = append(t.DependsOn, dependency.ID)
	return tx.AddDependency(ctx, t.ID, dependency.ID)
}

// refuseCycle follows all that a ticket's end waits for: its dependencies and its children.
func refuseCycle(ctx context.Context, tx runs.SpaceTx, from automation.Ticket, id string, seen map[string]bool) error {
	awaited, err := store.Tickets.Group(ctx, tx.Reader, from.ID)
	for _, dependency := range from.DependsOn {
		next, failure := store.Tickets.Get(ctx, tx.Reader, dependency)
		awaited, err = append(awaited, next), cmp.Or(err, failure)
	}
	for _, next := range awaited {
		if next.ID == id {
			return run.Invalidf("ticket %s would wait for itself: a ticket waits for its dependencies and its children", run.ShortID(id))
		}
		if err == nil && !seen[next.ID] {
			seen[next.ID] = true
			err = refuseCycle(ctx, tx, next, id, seen)
		}
	}
	return err
}
