package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/directive"
	"github.com/dispatch/dispatch/internal/keyring"
	"github.com/dispatch/dispatch/internal/prompt"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/step"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/webhook"
)

const maxTriggers = 100

// TriggerID follows from the name, so that a trigger replaces the one before it.
func TriggerID(workspaceID, name string) string {
	return run.DerivedID(workspaceID, "trigger", strings.ToLower(name))
}

// PutTrigger adds or replaces a workspace's trigger. For a webhook it returns the secret that signs it.
func (s *Service) PutTrigger(ctx context.Context, t run.Trigger) (secret string, err error) {
	if err := s.checkTrigger(ctx, &t); err != nil {
		return "", err
	}
	if t.ID, t.Sealed = TriggerID(t.WorkspaceID, t.Name), ""; t.Webhook != "" {
		var endpoint webhook.Endpoint
		if endpoint, t.Webhook, err = webhook.New(t.Webhook); err != nil {
			return "", err
		}
		if t.Sealed, err = keyring.Seal(s.Keys, endpoint); err != nil {
			return "", err
		}
		secret = endpoint.Secret()
	}
	return secret, s.DB.Write(ctx, func(tx *store.Tx) error {
		others, err := store.Triggers.List(ctx, tx.Reader, t.WorkspaceID)
		if err == nil && len(others) >= maxTriggers && !slices.ContainsFunc(others, func(other run.Trigger) bool { return other.ID == t.ID }) {
			err = run.Invalidf("the workspace has %d triggers already: remove some first", maxTriggers)
		}
		if err != nil {
			return err
		}
		return store.Triggers.Put(ctx, tx, t)
	})
}

// checkTrigger also spells the names in a trigger as events do.
func (s *Service) checkTrigger(ctx context.Context, t *run.Trigger) error {
	i := slices.IndexFunc(run.NoticeTypes(), func(kind run.NoticeType) bool { return strings.EqualFold(string(kind), string(t.On)) })
	actions := slices.DeleteFunc([]string{t.Prompt, t.Workflow, t.Webhook}, func(action string) bool { return action == "" })
	switch {
	case !directive.Mentionable(t.Name):
		return run.Invalidf("%q cannot be a trigger's name: use letters, digits and dashes", t.Name)
	case i < 0:
		return run.Invalidf("unknown event %q: give --on one of %v", t.On, run.NoticeTypes())
	case len(actions) != 1 || (t.Workflow == "") != (t.TaskQueue == ""):
		return run.Invalidf("a trigger has one action: --prompt, --webhook, or --workflow with --task-queue")
	case t.When != "" && (run.NoticeTypes()[i] != run.AgentRunCompleted || (t.When != "delivered" && t.When != "undelivered")):
		return run.Invalidf("--when is delivered or undelivered, and goes with AgentRunCompleted")
	case len(t.Prompt) > maxTicketBytes || slices.ContainsFunc([]string{t.Space, t.Workflow, t.TaskQueue}, func(name string) bool { return name != run.Headline(name, 200) }):
		return run.Invalidf("a trigger's prompt may have %d KiB, and the names of its space, workflow and task queue one short line each", maxTicketBytes>>10)
	}
	t.On = run.NoticeTypes()[i]
	for _, name := range []*string{&t.From, &t.Agent} {
		if *name != "" {
			agent, err := FindAgent(ctx, s.DB.Reader, t.WorkspaceID, *name)
			if err != nil {
				return err
			}
			*name = agent.Name
		}
	}
	return nil
}

// Endpoint returns a trigger's webhook, unless the trigger has been removed or changed to another action.
func (s *Service) Endpoint(ctx context.Context, triggerID string) (endpoint webhook.Endpoint, found bool, err error) {
	t, err := store.Triggers.Get(ctx, s.DB.Reader, triggerID)
	if errors.Is(err, store.ErrNotFound) || (err == nil && t.Sealed == "") {
		return endpoint, false, nil
	}
	if err == nil {
		endpoint, err = keyring.Open[webhook.Endpoint](s.Keys, t.Sealed)
	}
	return endpoint, err == nil, err
}

// FireTrigger makes the run that an event calls for, once, or records that a webhook was given up.
func (s *Service) FireTrigger(ctx context.Context, reaction step.Reaction) error {
	n := reaction.Notice
	t, err := store.Triggers.Get(ctx, s.DB.Reader, reaction.TriggerID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	w, cause, err := s.causedBy(ctx, n)
	w.id, w.message = run.DerivedID(t.ID, fmt.Sprint(n.Seq)), run.Message{Author: "the trigger " + t.Name, Text: prompt.Triggered(t.Prompt, n)}
	if err != nil || cause.RequestedBy == w.message.Author { // a trigger's own run does not set it off again
		return err
	}
	if err = run.Invalidf("its webhook was given up: %s", reaction.Failure); reaction.Failure == "" {
		err = s.DB.Write(ctx, func(tx *store.Tx) error { return s.dispatchFor(ctx, tx, t, n, w) })
	}
	if _, invalid := errors.AsType[*run.InvalidError](err); !invalid && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	incident := run.Incident{ID: w.id, WorkspaceID: t.WorkspaceID, Kind: run.TriggerFailed, RunID: n.RunID, ActingUserID: w.origin.UserID}
	incident.Text = fmt.Sprintf("The trigger %s failed on event %d: %v", t.Name, n.Seq, err)
	return s.DB.Write(ctx, func(tx *store.Tx) error { return tx.AddIncident(ctx, incident, w.quiet) })
}

// causedBy starts the wake that an event leads to, and returns the event's run if it has one.
// The wake is a hop, with that run's rights, but not under its ceiling: reaching that may be just what it is about.
func (s *Service) causedBy(ctx context.Context, n run.Notice) (w wake, cause run.Run, err error) {
	// An incident about an incident could set the same trigger off for ever.
	w = wake{reason: run.WakeFollowUp, quiet: n.Type == run.IncidentRecorded}
	if n.RunID != "" {
		cause, err = s.DB.Run(ctx, n.RunID)
		w.origin = cause.Origin()
	}
	w.origin.Ceiling = run.Ceiling{}
	w.origin = w.origin.With(n.ActingUserID)
	return w, cause, err
}

// inherit makes a pipeline's step a hop from the event, if a trigger started the pipeline, and returns for whom it then acts.
func (s *Service) inherit(ctx context.Context, r *run.Run, pipeline string) (userID string, err error) {
	n, err := s.DB.Cause(ctx, pipeline)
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
	incident := run.Incident{ID: r.ID, WorkspaceID: n.WorkspaceID, RunID: n.RunID, ActingUserID: w.origin.UserID}
	if err = s.DB.Write(ctx, func(tx *store.Tx) (err error) {
		stopped, err = stopAtHopLimit(ctx, tx, w, incident, "A step of the workflow "+pipeline+" was refused")
		return err
	}); err == nil && stopped {
		err = run.Invalidf("too many runs have followed from one another with no human between: see `dispatch incidents`")
	}
	r.Hops, r.Root = w.origin.Hops, w.origin.Root
	return w.origin.UserID, err
}

func (s *Service) dispatchFor(ctx context.Context, tx *store.Tx, t run.Trigger, n run.Notice, w wake) error {
	space, err := findOrAddSpace(ctx, tx, run.Request{Workspace: t.WorkspaceID, Space: cmp.Or(t.Space, n.SpaceID, "trigger-"+t.Name)})
	if err != nil || t.Prompt == "" {
		return err
	}
	return lock(ctx, tx, space.ID, func(tx locked) error {
		agent, err := FindAgent(ctx, tx.Reader, t.WorkspaceID, cmp.Or(t.Agent, space.AgentID))
		if w.agentID = agent.ID; err == nil {
			_, err = s.wake(ctx, tx, w)
		}
		return err
	})
}
