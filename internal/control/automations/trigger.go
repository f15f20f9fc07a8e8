package automations

import (
	"context"
	"fmt"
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
	// maxTriggers is the most triggers that one workspace may have.
	maxTriggers = 100
	// maxTriggerBytes bounds a trigger's prompt.
	maxTriggerBytes = 64 << 10
)

// TriggerID derives a trigger's id from its name, so that adding a trigger replaces any other of that name.
func TriggerID(workspaceID, name string) string {
	return run.DerivedID(workspaceID, "trigger", strings.ToLower(name))
}

// PutTrigger adds or replaces a workspace's trigger. For a webhook it returns the new secret with which requests are signed.
func (s *Service) PutTrigger(ctx context.Context, trigger automation.Trigger) (secret string, err error) {
	if err := s.normalizeTrigger(ctx, &trigger); err != nil {
		return "", err
	}
	trigger.ID = TriggerID(trigger.WorkspaceID, trigger.Name)
	trigger.Sealed = ""
	if trigger.Webhook != "" {
		secret, err = s.sealWebhook(&trigger)
		if err != nil {
			return "", err
		}
	}
	return secret, s.db.Write(ctx, func(tx *store.Tx) error {
		existing, err := store.Triggers.List(ctx, tx.Reader, trigger.WorkspaceID)
		if err != nil {
			return err
		}
		replaces := slices.ContainsFunc(existing, func(other automation.Trigger) bool { return other.ID == trigger.ID })
		if !replaces && len(existing) >= maxTriggers {
			return run.Invalidf("the workspace has %d triggers already: remove some first", maxTriggers)
		}
		return store.Triggers.Put(ctx, tx, trigger)
	})
}

// sealWebhook gives a trigger's webhook a signing secret, and encrypts that with the URL. Only the URL's host stays readable.
func (s *Service) sealWebhook(trigger *automation.Trigger) (secret string, err error) {
	endpoint, host, err := webhook.New(trigger.Webhook)
	if err != nil {
		return "", err
	}
	sealed, err := keyring.Seal(s.keys, endpoint)
	if err != nil {
		return "", fmt.Errorf("encrypt the webhook: %w", err)
	}
	trigger.Webhook = host
	trigger.Sealed = sealed
	return endpoint.Secret(), nil
}

// normalizeTrigger checks a trigger as a user wrote it. Users may write event and agent names in any letter case,
// and events are matched exactly, so it also replaces those names with their exact forms.
func (s *Service) normalizeTrigger(ctx context.Context, trigger *automation.Trigger) error {
	if !directive.Mentionable(trigger.Name) {
		return run.Invalidf("%q cannot be a trigger's name: use letters, digits and dashes", trigger.Name)
	}
	eventTypes := automation.DomainEventTypes()
	i := slices.IndexFunc(eventTypes, func(known automation.DomainEventType) bool {
		return strings.EqualFold(string(known), string(trigger.On))
	})
	if i < 0 {
		return run.Invalidf("unknown event %q: give --on one of %v", trigger.On, eventTypes)
	}
	trigger.On = eventTypes[i]
	if err := validateTrigger(*trigger); err != nil {
		return err
	}

	for _, name := range []*string{&trigger.From, &trigger.Agent} {
		if *name == "" {
			continue
		}
		agent, err := runs.FindAgent(ctx, s.db.Reader, trigger.WorkspaceID, *name)
		if err != nil {
			return err
		}
		*name = agent.Name
	}
	workspace, err := s.db.Workspace(ctx, trigger.WorkspaceID)
	if err != nil {
		return err
	}
	_, err = parseDelayedTask(workspace, "", trigger.Prompt)
	return err
}

// validateTrigger checks a trigger's action, its condition and its size.
func validateTrigger(trigger automation.Trigger) error {
	actions := 0
	for _, action := range []string{trigger.Prompt, trigger.Workflow, trigger.Webhook} {
		if action != "" {
			actions++
		}
	}
	hasWorkflow, hasQueue := trigger.Workflow != "", trigger.TaskQueue != ""
	if actions != 1 || hasWorkflow != hasQueue {
		return run.Invalidf("a trigger has one action: --prompt, --webhook, or --workflow with --task-queue")
	}

	if trigger.When != "" {
		known := trigger.When == automation.WhenDelivered || trigger.When == automation.WhenUndelivered
		if !known || trigger.On != automation.AgentRunCompleted {
			return run.Invalidf("--when is delivered or undelivered, and goes with AgentRunCompleted")
		}
	}

	names := []string{trigger.Space, trigger.Workflow, trigger.TaskQueue}
	nameTooLong := slices.ContainsFunc(names, func(name string) bool { return name != run.Headline(name, 200) })
	if nameTooLong || len(trigger.Prompt) > maxTriggerBytes {
		return run.Invalidf("a trigger's prompt may have %d KiB, and the names of its space, workflow and task queue one short line each", maxTriggerBytes>>10)
	}
	return nil
}

// findTrigger reads a trigger. A user may remove one while its workflow runs, so a missing trigger is no error.
func (s *Service) findTrigger(ctx context.Context, id string) (trigger automation.Trigger, found bool, err error) {
	trigger, err = store.Triggers.Get(ctx, s.db.Reader, id)
	if err != nil {
		return trigger, false, ignoreNotFound(err)
	}
	return trigger, true, nil
}

// Endpoint returns a trigger's webhook. found is false if the trigger has been removed, or now has another action.
func (s *Service) Endpoint(ctx context.Context, triggerID string) (endpoint webhook.Endpoint, found bool, err error) {
	trigger, found, err := s.findTrigger(ctx, triggerID)
	if err != nil {
		return endpoint, false, err
	}
	if !found || trigger.Sealed == "" {
		return endpoint, false, nil
	}
	endpoint, err = keyring.Open[webhook.Endpoint](s.keys, trigger.Sealed)
	if err != nil {
		return endpoint, false, err
	}
	return endpoint, true, nil
}
