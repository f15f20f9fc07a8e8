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

// StartTriggered starts a workflow for each trigger that a domain event sets off. It is the store's OnPublish hook,
// so it runs in the transaction that publishes the event: the event and the starts are stored together or not at all.
func StartTriggered(ctx context.Context, tx *store.Tx, event automation.DomainEvent) error {
	triggers, err := store.Triggers.List(ctx, tx.Reader, event.WorkspaceID)
	if err != nil {
		return err
	}
	for _, trigger := range triggers {
		if !trigger.Matches(event) {
			continue
		}
		if err := startTriggerWorkflow(ctx, tx, trigger, event); err != nil {
			return fmt.Errorf("start the trigger %s: %w", trigger.Name, err)
		}
	}
	return nil
}

// startTriggerWorkflow puts the start of the workflow that carries out a trigger's action in the outbox.
func startTriggerWorkflow(ctx context.Context, tx *store.Tx, trigger automation.Trigger, event automation.DomainEvent) error {
	start := store.OutboxMessage{
		Kind:       store.StartWorkflow,
		WorkflowID: trigger.WorkflowID(event),
		Queue:      trigger.TaskQueue,
		Summary:    contract.Summary(trigger.Name + ", on " + string(event.Type)),
	}
	switch {
	case trigger.Workflow != "": // the user's own workflow gets the bare event
		start.Name = trigger.Workflow
		return store.EnqueueWithInput(ctx, tx, start, event)
	case trigger.Webhook != "":
		start.Name = contract.WebhookWorkflow
	default:
		start.Name = contract.TriggerWorkflow
	}
	return store.EnqueueWithInput(ctx, tx, start, contract.Firing{TriggerID: trigger.ID, Event: event})
}

// FireTrigger starts the run of a trigger with a prompt, once for each event. A run that is refused is recorded as an incident.
func (s *Service) FireTrigger(ctx context.Context, firing contract.Firing) error {
	event := firing.Event
	trigger, found, err := s.findTrigger(ctx, firing.TriggerID)
	if err != nil {
		return err
	}
	if !found || trigger.Prompt == "" { // it has been removed or replaced since the event
		return nil
	}
	w, cause, err := s.wakeForEvent(ctx, event)
	if err != nil {
		return err
	}
	author := "the trigger " + trigger.Name
	if cause.RequestedBy == author { // a trigger's own run does not set it off again
		return nil
	}
	w.runID = firingID(firing)
	w.writtenByPerson = true
	w.message = run.Message{Author: author, Text: prompt.Triggered(trigger.Prompt, event)}

	err = s.db.Write(ctx, func(tx *store.Tx) error { return s.wakeTriggersAgent(ctx, tx, trigger, event, w) })
	// Trying again would not help with a refusal, or with a space or an agent that is gone.
	_, refused := errors.AsType[*run.InvalidError](err)
	if refused || errors.Is(err, store.ErrNotFound) {
		return s.FailTrigger(ctx, contract.FailedFiring{Firing: firing, Reason: err.Error()})
	}
	return err
}

// firingID returns the id of the run that a firing starts, or of the incident if it fails.
func firingID(firing contract.Firing) string {
	return run.DerivedID(firing.TriggerID, fmt.Sprint(firing.Event.Seq))
}

// wakeTriggersAgent finds the space and the agent in which a trigger answers an event, and starts w there.
func (s *Service) wakeTriggersAgent(ctx context.Context, tx *store.Tx, trigger automation.Trigger, event automation.DomainEvent, w wakeRequest) error {
	space, err := triggerSpace(ctx, tx, trigger, event)
	if err != nil {
		return err
	}
	return runs.LockSpace(ctx, tx, space.ID, func(tx runs.SpaceTx) error {
		agent, err := runs.FindAgent(ctx, tx.Reader, trigger.WorkspaceID, cmp.Or(trigger.Agent, space.AgentID))
		if err != nil {
			return err
		}
		w.agentID = agent.ID
		_, err = s.wake(ctx, tx, w)
		return err
	})
}

// FailTrigger records an incident for a trigger that could not carry out its action, once for each event.
func (s *Service) FailTrigger(ctx context.Context, failed contract.FailedFiring) error {
	event := failed.Event
	trigger, found, err := s.findTrigger(ctx, failed.TriggerID)
	if err != nil {
		return err
	}
	if !found {
		return nil
	}
	w, _, err := s.wakeForEvent(ctx, event)
	if err != nil {
		return err
	}
	incident := automation.Incident{
		ID:           firingID(failed.Firing),
		WorkspaceID:  trigger.WorkspaceID,
		Kind:         automation.TriggerFailed,
		RunID:        event.RunID,
		ActingUserID: w.origin.UserID,
		Text:         fmt.Sprintf("The trigger %s failed on event %d: %s", trigger.Name, event.Seq, failed.Reason),
	}
	return s.db.Write(ctx, func(tx *store.Tx) error { return tx.AddIncident(ctx, incident, w.unpublishedIncident) })
}

// wakeForEvent returns the part of a wake that an event decides, and the run that the event is about, if there is one.
// The new run is one hop on from that run, and has its user's rights. It does not share that run's budget,
// since the event may well be that the budget has run out.
func (s *Service) wakeForEvent(ctx context.Context, event automation.DomainEvent) (w wakeRequest, cause run.Run, err error) {
	w.reason = run.WakeFollowUp
	// If a trigger fails on an incident, publishing that failure as another incident would set it off for ever.
	w.unpublishedIncident = event.Type == automation.IncidentRecorded
	if event.RunID != "" {
		cause, err = s.db.Run(ctx, event.RunID)
		if err != nil {
			return w, cause, err
		}
		w.origin = cause.Origin()
		w.origin.Ceiling = run.Ceiling{}
	}
	w.origin = w.origin.With(event.ActingUserID)
	return w, cause, nil
}

// InheritCause applies the hop limit to r, a step of a user's pipeline, if a trigger started that pipeline. Otherwise a pipeline
// whose own runs set its trigger off would never end. It returns the user for whom the step acts, or "" if no trigger is involved.
func (s *Service) InheritCause(ctx context.Context, r *run.Run, pipelineWorkflowID string) (userID string, err error) {
	event, err := s.db.TriggeringEvent(ctx, pipelineWorkflowID)
	if err != nil {
		return "", ignoreNotFound(err)
	}
	w, _, err := s.wakeForEvent(ctx, event)
	if err != nil {
		return "", err
	}
	r.Hops = w.origin.Hops
	r.Root = w.origin.Root

	incident := automation.Incident{ID: r.ID, WorkspaceID: event.WorkspaceID, RunID: event.RunID, ActingUserID: w.origin.UserID}
	var refused bool
	err = s.db.Write(ctx, func(tx *store.Tx) (err error) {
		refused, err = enforceHopLimit(ctx, tx, w, incident, "A step of the workflow "+pipelineWorkflowID+" was refused")
		return err
	})
	if err != nil {
		return "", fmt.Errorf("check the hop limit of the workflow %s: %w", pipelineWorkflowID, err)
	}
	if refused {
		return "", run.Invalidf("too many runs have followed from one another with no human between: see `dispatch incidents`")
	}
	return w.origin.UserID, nil
}
