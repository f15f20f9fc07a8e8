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
	"github.com/dispatch/dispatch/internal/temporal/contract"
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

// PutTrigger adds or replaces a workspace's trigger. For a webhook with no format it returns the new secret with which requests are signed.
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
	endpoint, host, err := webhook.New(trigger.Webhook, trigger.Format)
	if err != nil {
		return "", err
	}
	sealed, err := keyring.Seal(s.keys, endpoint)
	if err != nil {
		return "", fmt.Errorf("encrypt the webhook: %w", err)
	}
	trigger.Webhook = host
	trigger.Sealed = sealed
	if trigger.Format != "" {
		return "", nil // Notifications are not signed.
	}
	return endpoint.Secret(), nil
}

// normalizeTrigger checks a trigger as a user wrote it. Users may write event and agent names in any letter case,
// and events are matched exactly, so it also replaces those names with their exact forms.
func (s *Service) normalizeTrigger(ctx context.Context, trigger *automation.Trigger) error {
	if !directive.Mentionable(trigger.Name) {
		return run.Invalidf("%q cannot be a trigger's name: use letters, digits and dashes", trigger.Name)
	}
	if trigger.On == "" && trigger.Format != "" {
		trigger.On = automation.PersonNeeded
	}
	eventTypes := append(automation.DomainEventTypes(), automation.PersonNeeded)
	var exact []string
	for _, given := range trigger.Types() {
		i := slices.IndexFunc(eventTypes, func(known automation.DomainEventType) bool {
			return strings.EqualFold(string(known), string(given))
		})
		if i < 0 {
			return run.Invalidf("unknown event %q: give --on one or more of %v", given, eventTypes)
		}
		if name := string(eventTypes[i]); !slices.Contains(exact, name) {
			exact = append(exact, name)
		}
	}
	trigger.On = automation.DomainEventType(strings.Join(exact, ","))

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
		return run.Invalidf("a trigger has one action: --prompt, --webhook, --slack, --ntfy, or --workflow with --task-queue")
	}
	knownFormat := trigger.Format == automation.Slack || trigger.Format == automation.Ntfy
	if trigger.Format != "" && (!knownFormat || trigger.Webhook == "") {
		return run.Invalidf("a trigger's format is slack or ntfy, and goes with a webhook")
	}
	if trigger.IncludePrivate && trigger.Format == "" {
		return run.Invalidf("--include-private goes with --slack or --ntfy")
	}

	if trigger.When != "" {
		known := trigger.When == automation.WhenDelivered || trigger.When == automation.WhenUndelivered
		if !known || !slices.Contains(trigger.Types(), automation.AgentRunCompleted) {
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

// WebhookCall reads all that is needed to post an event, and returns the function that makes one attempt at it.
// That is nil if the trigger has been removed, or now has another action.
func (s *Service) WebhookCall(ctx context.Context, firing contract.Firing) (func(context.Context) error, error) {
	trigger, found, err := s.findTrigger(ctx, firing.TriggerID)
	if err != nil {
		return nil, err
	}
	if !found || trigger.Sealed == "" {
		return nil, nil
	}
	endpoint, err := keyring.Open[webhook.Endpoint](s.keys, trigger.Sealed)
	if err != nil {
		return nil, fmt.Errorf("decrypt the webhook: %w", err)
	}
	if trigger.Format == "" {
		return func(ctx context.Context) error { return endpoint.Post(ctx, trigger.ID, firing.Event) }, nil
	}
	notification, err := s.notification(ctx, trigger, firing.Event)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return endpoint.Notify(ctx, trigger.Format, notification) }, nil
}
