package automations

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/control/webhook"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	maxTriggers     = 100
	maxTriggerBytes = 64 << 10
)

// TriggerID follows from the name, so that a trigger replaces the one before it.
func TriggerID(workspaceID, name string) string {
	return run.DerivedID(workspaceID, "trigger", strings.ToLower(name))
}

// PutTrigger adds or replaces a workspace's trigger. For a webhook it returns the secret that signs it.
func (s *Service) PutTrigger(ctx context.Context, t automation.Trigger) (secret string, err error) {
	if err := s.checkTrigger(ctx, &t); err != nil {
		return "", err
	}
	if t.ID, t.Sealed = TriggerID(t.WorkspaceID, t.Name), ""; t.Webhook != "" {
		var endpoint webhook.Endpoint
		if endpoint, t.Webhook, err = webhook.New(t.Webhook); err != nil {
			return "", err
		}
		if t.Sealed, err = keyring.Seal(s.keys, endpoint); err != nil {
			return "", err
		}
		secret = endpoint.Secret()
	}
	return secret, s.db.Write(ctx, func(tx *store.Tx) error {
		others, err := store.Triggers.List(ctx, tx.Reader, t.WorkspaceID)
		if err == nil && len(others) >= maxTriggers && !slices.ContainsFunc(others, func(other automation.Trigger) bool { return other.ID == t.ID }) {
			err = run.Invalidf("the workspace has %d triggers already: remove some first", maxTriggers)
		}
		if err != nil {
			return err
		}
		return store.Triggers.Put(ctx, tx, t)
	})
}

// checkTrigger also spells the names in a trigger as events do.
func (s *Service) checkTrigger(ctx context.Context, t *automation.Trigger) error {
	i := slices.IndexFunc(automation.DomainEventTypes(), func(kind automation.DomainEventType) bool { return strings.EqualFold(string(kind), string(t.On)) })
	actions := slices.DeleteFunc([]string{t.Prompt, t.Workflow, t.Webhook}, func(action string) bool { return action == "" })
	switch {
	case !directive.Mentionable(t.Name):
		return run.Invalidf("%q cannot be a trigger's name: use letters, digits and dashes", t.Name)
	case i < 0:
		return run.Invalidf("unknown event %q: give --on one of %v", t.On, automation.DomainEventTypes())
	case len(actions) != 1 || (t.Workflow == "") != (t.TaskQueue == ""):
		return run.Invalidf("a trigger has one action: --prompt, --webhook, or --workflow with --task-queue")
	case t.When != "" && (automation.DomainEventTypes()[i] != automation.AgentRunCompleted || (t.When != "delivered" && t.When != "undelivered")):
		return run.Invalidf("--when is delivered or undelivered, and goes with AgentRunCompleted")
	case len(t.Prompt) > maxTriggerBytes || slices.ContainsFunc([]string{t.Space, t.Workflow, t.TaskQueue}, func(name string) bool { return name != run.Headline(name, 200) }):
		return run.Invalidf("a trigger's prompt may have %d KiB, and the names of its space, workflow and task queue one short line each", maxTriggerBytes>>10)
	}
	t.On = automation.DomainEventTypes()[i]
	for _, name := range []*string{&t.From, &t.Agent} {
		if *name != "" {
			agent, err := runs.FindAgent(ctx, s.db.Reader, t.WorkspaceID, *name)
			if err != nil {
				return err
			}
			*name = agent.Name
		}
	}
	workspace, err := s.db.Workspace(ctx, t.WorkspaceID)
	if err == nil {
		_, err = readTask(workspace, "", t.Prompt)
	}
	return err
}

func (s *Service) trigger(ctx context.Context, id string) (t automation.Trigger, found bool, err error) {
	if t, err = store.Triggers.Get(ctx, s.db.Reader, id); errors.Is(err, store.ErrNotFound) {
		return t, false, nil
	}
	return t, err == nil, err
}

// Endpoint returns a trigger's webhook, unless the trigger has been removed or changed to another action.
func (s *Service) Endpoint(ctx context.Context, triggerID string) (endpoint webhook.Endpoint, found bool, err error) {
	t, found, err := s.trigger(ctx, triggerID)
	if !found || t.Sealed == "" {
		return endpoint, false, err
	}
	endpoint, err = keyring.Open[webhook.Endpoint](s.keys, t.Sealed)
	return endpoint, err == nil, err
}
