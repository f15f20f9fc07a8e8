package automations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// This file keeps tickets and their runs in step: a ready ticket starts a run, the end of that run ends the ticket,
// and the end of a ticket starts its dependents and wakes its parent.

// notWokenSummary is the summary of a ticket that failed because its run could not be started.
const notWokenSummary = "Its agent was not woken: `dispatch incidents` says why."

// startIfReady wakes the assignee of a locked ticket, if the ticket is ready. If the agent cannot be woken, the ticket fails.
// parentWorkflowID is set for an orchestration's ticket, whose run is a child of the orchestration's workflow.
func (s *Service) startIfReady(ctx context.Context, tx runs.SpaceTx, ticket *automation.Ticket, parentWorkflowID string) error {
	var dependencies []automation.Ticket
	for _, id := range ticket.DependsOn {
		dependency, err := store.Tickets.Get(ctx, tx.Reader, id)
		if err != nil {
			return fmt.Errorf("read a dependency of ticket %s: %w", run.ShortID(ticket.ID), err)
		}
		dependencies = append(dependencies, dependency)
	}
	if !ticket.Ready(dependencies) {
		return nil
	}

	ticket.Starts++
	w := ticketWake(*ticket, run.WakeAssignment, fmt.Sprint("start ", ticket.Starts), dependencies)
	w.message = run.Message{Author: ticket.CreatedBy, Text: prompt.Assignment(*ticket, dependencies)}
	w.parentWorkflowID = parentWorkflowID
	started, err := s.wake(ctx, tx, w)
	if err != nil {
		return err
	}
	if started {
		ticket.Status = automation.TicketInProgress
		ticket.RunID = w.runID
		return saveTicket(ctx, tx, *ticket, ticket.RunID)
	}
	ticket.RunID = ""
	if err := endTicket(ctx, tx, ticket, automation.TicketFailed, false, notWokenSummary); err != nil {
		return err
	}
	return saveTicket(ctx, tx, *ticket, ticket.Origin.RunID)
}

// ticketWake describes a run of a ticket's assignee, which starts from whatever work the source tickets have delivered.
// cause must differ between the runs of one ticket, since the run's id is derived from it. The caller adds the message.
func ticketWake(ticket automation.Ticket, reason run.WakeReason, cause string, sources []automation.Ticket) wakeRequest {
	w := wakeRequest{
		runID:   run.DerivedID(ticket.ID, cause),
		reason:  reason,
		agentID: ticket.AssigneeID,
		origin:  ticket.Origin,
		request: run.Request{TicketID: ticket.ID, Choice: ticket.Choice},
	}
	for _, source := range sources {
		if source.Delivered && source.WorkOf != "" {
			w.mergeWorkOf = append(w.mergeWorkOf, source.WorkOf)
		}
	}
	return w
}

// endTicket ends a locked ticket, which the caller then stores. Its dependents and its parent are in other spaces,
// which this transaction has not locked, so it starts a workflow that calls AfterTicket for them.
func endTicket(ctx context.Context, tx runs.SpaceTx, ticket *automation.Ticket, status automation.TicketStatus, delivered bool, summary string) error {
	ticket.Status = status
	ticket.Delivered = delivered
	ticket.Summary = summary
	ticket.Reported = false
	ticket.Endings++
	if err := tx.DeleteCallerKey(ctx, ticket.ID); err != nil {
		return err
	}
	workflowID := fmt.Sprintf("ticket-%s-%d", ticket.ID, ticket.Endings)
	return startWorkflow(ctx, tx, contract.AfterTicketWorkflow, workflowID, ticket.Title, contract.Ref{ID: ticket.ID})
}

// lockTicketOf locks the ticket that a run was started for. found is false if the run must not change a ticket:
// it has none, it is a subagent, or the ticket is cancelled or is not one of this workspace's.
func lockTicketOf(ctx context.Context, tx runs.SpaceTx, r run.Run) (ticket automation.Ticket, found bool, err error) {
	if r.TicketID == "" || r.Subagent() {
		return ticket, false, nil
	}
	ticket, err = store.Tickets.Lock(ctx, tx.Tx, r.TicketID)
	if errors.Is(err, store.ErrNotFound) { // a pipeline may name a ticket of another system
		return ticket, false, nil
	}
	if err != nil {
		return ticket, false, err
	}
	found = ticket.WorkspaceID == r.WorkspaceID && ticket.Status != automation.TicketCancelled
	return ticket, found, nil
}

// claimTicket puts the ticket of a new chain in progress, and makes that chain the one whose end will end the ticket.
func claimTicket(ctx context.Context, tx runs.SpaceTx, r run.Run) error {
	ticket, found, err := lockTicketOf(ctx, tx, r)
	if err != nil {
		return err
	}
	if !found {
		return nil
	}
	if r.WakeReason == run.WakeAssignment { // startIfReady is starting this run, and updates the ticket itself
		return nil
	}
	ticket.Status = automation.TicketInProgress
	ticket.Delivered = false
	ticket.RunID = r.ChainID
	return saveTicket(ctx, tx, ticket, r.ID)
}

// lockTicketRescuedBy handles a run that was not started for a ticket, but has delivered in a ticket's space, as when a person
// finishes the work with `dispatch run --space`. If that ticket had ended without delivering, it is returned locked
// and in progress with r, so that r's result becomes the ticket's. Only a run that may change the files counts.
func lockTicketRescuedBy(ctx context.Context, tx runs.SpaceTx, r run.Run) (ticket automation.Ticket, found bool, err error) {
	if !r.Delivered || r.Aside() || r.ReadOnly() {
		return ticket, false, nil
	}
	shortID, hasPrefix := strings.CutPrefix(tx.Space.Name, ticketSpacePrefix)
	if !hasPrefix || len(shortID) != len(run.ShortID(r.ID)) {
		return ticket, false, nil
	}
	ticket, err = store.Tickets.Find(ctx, tx.Reader, r.WorkspaceID, shortID)
	if errors.Is(err, store.ErrNotFound) {
		return ticket, false, nil
	}
	if err != nil {
		return ticket, false, fmt.Errorf("find the ticket of the space %s: %w", tx.Space.Name, err)
	}
	ticket, err = store.Tickets.Lock(ctx, tx.Tx, ticket.ID)
	if err != nil {
		return ticket, false, err
	}
	endedUndelivered := ticket.Ended() && !ticket.Delivered && ticket.Status != automation.TicketCancelled
	if ticket.SpaceID != r.SpaceID || !endedUndelivered {
		return ticket, false, nil
	}
	ticket.Status = automation.TicketInProgress
	ticket.RunID = r.ChainID
	return ticket, true, nil
}

// settleTicket ends a ticket with the outcome of r, the last attempt of its current chain.
// A ticket that still waits for a child stays in progress, and its agent is woken again when the child ends.
func settleTicket(ctx context.Context, tx runs.SpaceTx, r run.Run) error {
	lockTicket := lockTicketOf
	if r.TicketID == "" {
		lockTicket = lockTicketRescuedBy
	}
	ticket, found, err := lockTicket(ctx, tx, r)
	if err != nil {
		return err
	}
	if !found || ticket.RunID != r.ChainID {
		return nil
	}

	// Whatever follows from the ticket continues the run's count of hops.
	ticket.Origin.Hops = r.Hops
	ticket.Origin.RunID = cmp.Or(ticket.Origin.RunID, r.ID)
	if len(r.Repos) > 0 {
		ticket.WorkOf = r.ID
	}
	children, err := store.Tickets.Group(ctx, tx.Reader, ticket.ID)
	if err != nil {
		return err
	}
	if ticket.Ended() || automation.AwaitsChildren(children) {
		return store.Tickets.Put(ctx, tx.Tx, ticket)
	}

	status := automation.TicketDone
	if r.Status == run.Errored {
		status = automation.TicketFailed
	}
	if err := endTicket(ctx, tx, &ticket, status, r.Delivered, r.Summary); err != nil {
		return err
	}
	return saveTicket(ctx, tx, ticket, r.ID)
}

// AfterTicket starts the tickets that waited for one which has ended, and reports the end to its parent. It is safe to repeat.
func (s *Service) AfterTicket(ctx context.Context, id string) error {
	ended, err := store.Tickets.Get(ctx, s.db.Reader, id)
	if err != nil {
		return err
	}
	dependents, err := s.db.Dependents(ctx, id)
	if err != nil {
		return err
	}
	for _, dependent := range dependents {
		if dependent.OrchestrationID != "" { // the orchestration's workflow starts it
			continue
		}
		_, err := s.inTicket(ctx, dependent, func(tx runs.SpaceTx, locked *automation.Ticket) error {
			return s.startIfReady(ctx, tx, locked, "")
		})
		if err != nil {
			return fmt.Errorf("start the dependent ticket %s: %w", run.ShortID(dependent.ID), err)
		}
	}

	if ended.ParentID == "" {
		return nil
	}
	parent, err := store.Tickets.Get(ctx, s.db.Reader, ended.ParentID)
	if err != nil {
		return err
	}
	_, err = s.inTicket(ctx, parent, func(tx runs.SpaceTx, locked *automation.Ticket) error {
		return s.reportToParent(ctx, tx, *locked, id)
	})
	if err != nil {
		return fmt.Errorf("report to the parent ticket %s: %w", run.ShortID(parent.ID), err)
	}
	return nil
}

// reportToParent wakes the agent of a locked parent ticket with the result of a child, once for each time that the child ends.
// If the agent cannot be woken, the parent fails.
func (s *Service) reportToParent(ctx context.Context, tx runs.SpaceTx, parent automation.Ticket, childID string) error {
	child, err := store.Tickets.Lock(ctx, tx.Tx, childID)
	if err != nil {
		return err
	}
	if !child.Ended() || child.Reported {
		return nil
	}
	child.Reported = true
	if err := store.Tickets.Put(ctx, tx.Tx, child); err != nil {
		return err
	}
	if parent.Status != automation.TicketInProgress {
		return nil
	}
	parentRun, err := tx.LastAttempt(ctx, parent.RunID)
	if err != nil {
		return err
	}
	if parent.AssigneeID == "" {
		// A pipeline worked on the parent, so there is no agent to wake. The parent ends with its run's outcome:
		// now if that run has closed, and otherwise when it does.
		if !parentRun.Closed() {
			return nil
		}
		return settleTicket(ctx, tx, parentRun)
	}

	started, err := s.wake(ctx, tx, childEndedWake(parent, child))
	if err != nil {
		return err
	}
	if started {
		return nil
	}
	if err := endTicket(ctx, tx, &parent, automation.TicketFailed, false, notWokenSummary); err != nil {
		return err
	}
	return saveTicket(ctx, tx, parent, parentRun.ID)
}

// childEndedWake describes the run in which a parent's agent learns how a child ended. The run is one hop on from the child's.
func childEndedWake(parent, child automation.Ticket) wakeRequest {
	w := ticketWake(parent, run.WakeChildCompleted, fmt.Sprint(child.ID, " ", child.Endings), []automation.Ticket{child})
	w.message = run.Message{
		Author:    cmp.Or(child.Assignee, child.CreatedBy),
		FromAgent: child.Assignee != "",
		Text:      prompt.ChildEnded(child),
	}
	w.origin.Hops = child.Origin.Hops + 1
	w.origin.Root = cmp.Or(child.Origin.Root, parent.Origin.Root)
	w.origin.RunID = child.Origin.RunID
	w.origin = w.origin.With(child.Origin.UserID)
	return w
}
