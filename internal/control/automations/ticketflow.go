package automations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

const notWoken = "Its agent was not woken: `dispatch incidents` says why."

// putTicket writes back a locked ticket and publishes the change, which the given run caused, if any did.
func putTicket(ctx context.Context, tx runs.SpaceTx, t automation.Ticket, runID string) error {
	tx.Publish(automation.DomainEvent{
		Type: automation.TicketChanged, WorkspaceID: t.WorkspaceID, AgentName: t.Assignee, SpaceID: t.SpaceID, TicketID: t.ID, RunID: runID, ActingUserID: t.Origin.UserID,
		Text: string(t.Status) + ": " + t.Title,
	})
	if t.OrchestrationID != "" && t.Status != automation.TicketInProgress {
		errand := store.OutboxMessage{Kind: store.SignalWorkflow, WorkflowID: automation.OrchestrationWorkflowID(t.OrchestrationID), Name: contract.SignalTicketEnded}
		if err := store.EnqueueWithInput(ctx, tx.Tx, errand, t.ID); err != nil {
			return err
		}
	}
	return store.Tickets.Put(ctx, tx.Tx, t)
}

// startTicket wakes the assignee of an open ticket whose dependencies have all delivered. starter is the workflow that starts the run, if one does.
func (s *Service) startTicket(ctx context.Context, tx runs.SpaceTx, t *automation.Ticket, starter string) error {
	if t.Status != automation.TicketOpen || t.AssigneeID == "" {
		return nil
	}
	var dependencies []automation.Ticket
	for _, id := range t.DependsOn {
		dependency, err := store.Tickets.Get(ctx, tx.Reader, id)
		if err != nil || !dependency.Delivered {
			return err
		}
		dependencies = append(dependencies, dependency)
	}
	t.Starts++
	w := ticketWake(*t, run.WakeAssignment, fmt.Sprint("start ", t.Starts), prompt.Assignment(*t, dependencies), dependencies)
	w.message.Author, w.starter = t.CreatedBy, starter
	started, err := s.wake(ctx, tx, w)
	if err != nil {
		return err
	}
	if t.Status, t.RunID = automation.TicketInProgress, w.id; !started {
		t.RunID, err = "", endTicket(ctx, tx, t, automation.TicketFailed, false, notWoken)
	}
	return cmp.Or(err, putTicket(ctx, tx, *t, cmp.Or(t.RunID, t.Origin.RunID)))
}

// ticketWake is a run for a ticket that starts from the work of others.
func ticketWake(t automation.Ticket, reason run.WakeReason, key, text string, others []automation.Ticket) wake {
	w := wake{
		id: run.DerivedID(t.ID, key), reason: reason, agentID: t.AssigneeID, origin: t.Origin,
		message: run.Message{Text: text}, request: run.Request{TicketID: t.ID, Choice: t.Choice},
	}
	for _, other := range others {
		if other.WorkOf != "" && other.Delivered {
			w.absorb = append(w.absorb, other.WorkOf)
		}
	}
	return w
}

// endTicket has a workflow of its own do what follows, since that happens in other spaces.
func endTicket(ctx context.Context, tx runs.SpaceTx, t *automation.Ticket, status automation.TicketStatus, delivered bool, summary string) error {
	t.Status, t.Delivered, t.Summary, t.Reported = status, delivered, summary, false
	t.Endings++
	if err := tx.DeleteCallerKey(ctx, t.ID); err != nil {
		return err
	}
	return beginWorkflow(ctx, tx, contract.AfterTicketWorkflow, fmt.Sprintf("ticket-%s-%d", t.ID, t.Endings), t.Title, contract.Ref{ID: t.ID})
}

// ticketOf locks the ticket of a top run. A pipeline may name a ticket of another system, which is not found.
func ticketOf(ctx context.Context, tx runs.SpaceTx, r run.Run) (t automation.Ticket, found bool, err error) {
	if r.TicketID == "" || r.Subagent() {
		return t, false, nil
	}
	if t, err = store.Tickets.Lock(ctx, tx.Tx, r.TicketID); errors.Is(err, store.ErrNotFound) {
		return t, false, nil
	}
	return t, err == nil && t.WorkspaceID == r.WorkspaceID && t.Status != automation.TicketCancelled, err
}

// claimTicket makes a new chain the one whose end settles its ticket.
func claimTicket(ctx context.Context, tx runs.SpaceTx, r run.Run) error {
	t, found, err := ticketOf(ctx, tx, r)
	if !found || r.WakeReason == run.WakeAssignment { // which startTicket sees to
		return err
	}
	t.Status, t.Delivered, t.RunID = automation.TicketInProgress, false, r.ChainID
	return putTicket(ctx, tx, t, r.ID)
}

// ticketDeliveredBy returns the ticket of r's space, locked and in progress with r, if the ticket had ended without
// delivering and r has now done so. Any run that may change the files counts, though it was not started for the ticket.
func ticketDeliveredBy(ctx context.Context, tx runs.SpaceTx, r run.Run) (t automation.Ticket, found bool, err error) {
	shortID, named := strings.CutPrefix(tx.Space.Name, ticketSpacePrefix)
	if !named || len(shortID) != len(run.ShortID(r.ID)) || !r.Delivered || r.Aside() || r.ReadOnly() {
		return t, false, nil
	}
	t, err = store.Tickets.Find(ctx, tx.Reader, r.WorkspaceID, shortID)
	if errors.Is(err, store.ErrNotFound) {
		return t, false, nil
	}
	if err != nil {
		return t, false, fmt.Errorf("find the ticket of the space %s: %w", tx.Space.Name, err)
	}
	if t, err = store.Tickets.Lock(ctx, tx.Tx, t.ID); err != nil {
		return t, false, err
	}
	if t.SpaceID != r.SpaceID || !t.Ended() || t.Delivered || t.Status == automation.TicketCancelled {
		return t, false, nil
	}
	t.Status, t.RunID = automation.TicketInProgress, r.ChainID
	return t, true, nil
}

// settleTicket has a ticket follow the status of its latest chain, unless a child of it is open or has yet to be reported.
func settleTicket(ctx context.Context, tx runs.SpaceTx, r run.Run) error {
	find := ticketOf
	if r.TicketID == "" {
		find = ticketDeliveredBy
	}
	t, found, err := find(ctx, tx, r)
	if err != nil {
		return err
	}
	if !found || t.RunID != r.ChainID {
		return nil
	}
	if t.Origin.Hops, t.Origin.RunID = r.Hops, cmp.Or(t.Origin.RunID, r.ID); len(r.Repos) > 0 {
		t.WorkOf = r.ID
	}
	children, err := store.Tickets.Group(ctx, tx.Reader, t.ID)
	if err != nil || t.Ended() || slices.ContainsFunc(children, func(child automation.Ticket) bool { return !child.Ended() || !child.Reported }) {
		return cmp.Or(err, store.Tickets.Put(ctx, tx.Tx, t))
	}
	status := automation.TicketDone
	if r.Status == run.Errored {
		status = automation.TicketFailed
	}
	if err := endTicket(ctx, tx, &t, status, r.Delivered, r.Summary); err != nil {
		return err
	}
	return putTicket(ctx, tx, t, r.ID)
}

// AfterTicket starts the tickets that waited for one which has ended, and wakes its parent's agent. It can be repeated.
func (s *Service) AfterTicket(ctx context.Context, id string) error {
	ended, err := store.Tickets.Get(ctx, s.db.Reader, id)
	if err != nil {
		return err
	}
	dependents, err := s.db.Dependents(ctx, id)
	for _, dependent := range dependents {
		if err == nil && dependent.OrchestrationID == "" {
			_, err = s.inTicket(ctx, dependent, func(tx runs.SpaceTx, t *automation.Ticket) error { return s.startTicket(ctx, tx, t, "") })
		}
	}
	if err != nil || ended.ParentID == "" {
		return err
	}
	parent, err := store.Tickets.Get(ctx, s.db.Reader, ended.ParentID)
	if err == nil {
		_, err = s.inTicket(ctx, parent, func(tx runs.SpaceTx, parent *automation.Ticket) error { return s.report(ctx, tx, *parent, id) })
	}
	return err
}

// report tells a parent, once, that its child has ended.
func (s *Service) report(ctx context.Context, tx runs.SpaceTx, parent automation.Ticket, childID string) error {
	child, err := store.Tickets.Lock(ctx, tx.Tx, childID)
	if err != nil || !child.Ended() || child.Reported {
		return err
	}
	child.Reported = true
	if err := store.Tickets.Put(ctx, tx.Tx, child); err != nil || parent.Status != automation.TicketInProgress {
		return err
	}
	last, err := tx.LastAttempt(ctx, parent.RunID)
	if err != nil || (parent.AssigneeID == "" && !last.Closed()) {
		return err
	}
	if parent.AssigneeID == "" { // a pipeline worked on it, and there is nobody to wake
		return settleTicket(ctx, tx, last)
	}
	w := ticketWake(parent, run.WakeChildCompleted, fmt.Sprint(child.ID, " ", child.Endings), prompt.ChildEnded(child), []automation.Ticket{child})
	w.message.Author, w.message.FromAgent = cmp.Or(child.Assignee, child.CreatedBy), child.Assignee != ""
	w.origin.Hops, w.origin.Root, w.origin.RunID = child.Origin.Hops+1, cmp.Or(child.Origin.Root, parent.Origin.Root), child.Origin.RunID
	w.origin = w.origin.With(child.Origin.UserID)
	if started, err := s.wake(ctx, tx, w); err != nil || started {
		return err
	}
	if err := endTicket(ctx, tx, &parent, automation.TicketFailed, false, notWoken); err != nil {
		return err
	}
	return putTicket(ctx, tx, parent, last.ID)
}
