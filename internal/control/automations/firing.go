package automations

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/prompt"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// FireTrigger makes the run that an event calls for, once. One that cannot be made is an incident.
func (s *Service) FireTrigger(ctx context.Context, firing contract.Firing) error {
	n := firing.Notice
	t, found, err := s.trigger(ctx, firing.TriggerID)
	if !found || t.Prompt == "" { // it has been removed or replaced since
		return err
	}
	w, cause, err := s.causedBy(ctx, n)
	w.id, w.typed, w.message = firingID(firing), true, run.Message{Author: "the trigger " + t.Name, Text: prompt.Triggered(t.Prompt, n)}
	if err != nil || cause.RequestedBy == w.message.Author { // a trigger's own run does not set it off again
		return err
	}
	err = s.db.Write(ctx, func(tx *store.Tx) error { return s.dispatchFor(ctx, tx, t, n, w) })
	if _, invalid := errors.AsType[*run.InvalidError](err); invalid || errors.Is(err, store.ErrNotFound) {
		return s.FailTrigger(ctx, contract.FailedFiring{Firing: firing, Reason: err.Error()})
	}
	return err
}

// firingID is the id of the run, or the incident, that a firing leads to.
func firingID(f contract.Firing) string { return run.DerivedID(f.TriggerID, fmt.Sprint(f.Notice.Seq)) }

func (s *Service) dispatchFor(ctx context.Context, tx *store.Tx, t automation.Trigger, n automation.DomainEvent, w wake) error {
	space, err := triggerSpace(ctx, tx, t, n)
	if err != nil {
		return err
	}
	return runs.LockSpace(ctx, tx, space.ID, func(tx runs.SpaceTx) error {
		agent, err := runs.FindAgent(ctx, tx.Reader, t.WorkspaceID, cmp.Or(t.Agent, space.AgentID))
		if w.agentID = agent.ID; err == nil {
			_, err = s.wake(ctx, tx, w)
		}
		return err
	})
}

// FailTrigger records, once, that a trigger could not do what an event called for.
func (s *Service) FailTrigger(ctx context.Context, failed contract.FailedFiring) error {
	n := failed.Notice
	t, found, err := s.trigger(ctx, failed.TriggerID)
	if !found {
		return err
	}
	w, _, err := s.causedBy(ctx, n)
	if err != nil {
		return err
	}
	incident := automation.Incident{
		ID: firingID(failed.Firing), WorkspaceID: t.WorkspaceID, Kind: automation.TriggerFailed, RunID: n.RunID, ActingUserID: w.origin.UserID,
		Text: fmt.Sprintf("The trigger %s failed on event %d: %s", t.Name, n.Seq, failed.Reason),
	}
	return s.db.Write(ctx, func(tx *store.Tx) error { return tx.AddIncident(ctx, incident, w.quiet) })
}

// causedBy starts the wake that an event leads to, and returns the event's run if it has one.
// The wake is a hop, with that run's rights, but not under its ceiling: reaching that may be just what it is about.
func (s *Service) causedBy(ctx context.Context, n automation.DomainEvent) (w wake, cause run.Run, err error) {
	// An incident about an incident could set the same trigger off for ever.
	w = wake{reason: run.WakeFollowUp, quiet: n.Type == automation.IncidentRecorded}
	if n.RunID != "" {
		cause, err = s.db.Run(ctx, n.RunID)
		w.origin = cause.Origin()
	}
	w.origin.Ceiling = run.Ceiling{}
	w.origin = w.origin.With(n.ActingUserID)
	return w, cause, err
}

// InheritCause makes a pipeline's step a hop from the event, if a trigger started the pipeline, and returns for whom it then acts.
func (s *Service) InheritCause(ctx context.Context, r *run.Run, pipeline string) (userID string, err error) {
	n, err := s.db.Cause(ctx, pipeline)
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	w, _, err := s.causedBy(ctx, n)
	if err != nil {
		return "", err
	}
	var stopped bool
	incident := automation.Incident{ID: r.ID, WorkspaceID: n.WorkspaceID, RunID: n.RunID, ActingUserID: w.origin.UserID}
	if err = s.db.Write(ctx, func(tx *store.Tx) (err error) {
		stopped, err = stopAtHopLimit(ctx, tx, w, incident, "A step of the workflow "+pipeline+" was refused")
		return err
	}); err == nil && stopped {
		err = run.Invalidf("too many runs have followed from one another with no human between: see `dispatch incidents`")
	}
	r.Hops, r.Root = w.origin.Hops, w.origin.Root
	return w.origin.UserID, err
}
