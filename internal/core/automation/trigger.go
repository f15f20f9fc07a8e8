package automation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// The values of Trigger.When.
const (
	WhenDelivered   = "delivered"
	WhenUndelivered = "undelivered"
)

// WebhookFormat is the form in which a webhook gets an event. With none, it gets the event itself, as signed JSON.
type WebhookFormat string

// The formats for people.
const (
	Slack WebhookFormat = "slack"
	Ntfy  WebhookFormat = "ntfy"
)

// Trigger reacts to some kinds of domain event in a workspace. It has exactly one action: a Prompt, a Workflow or a Webhook.
type Trigger struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	Name        string `json:"name"`
	// On is a type of event, or several with commas between them. It may also have PersonNeeded.
	On DomainEventType `json:"on"`
	// From, if set, limits the trigger to the events of the agent with this name.
	From string `json:"from,omitempty"`
	// When, if set, limits an AgentRunCompleted trigger to the runs that delivered, or to those that did not.
	When string `json:"when,omitempty"`

	// Prompt is sent, together with the event, to Agent in Space. Space defaults to the event's space, and Agent to that space's agent.
	Prompt string `json:"prompt,omitempty"`
	Agent  string `json:"agent,omitempty"`
	Space  string `json:"space,omitempty"`

	// Workflow is started on TaskQueue, with the event as its input.
	Workflow  string `json:"workflow,omitempty"`
	TaskQueue string `json:"taskQueue,omitempty"`

	// Webhook is the URL to which the event is posted. A URL may hold a secret, so a stored trigger has only the host here.
	// The whole URL and the signing secret are in Sealed, encrypted.
	Webhook string `json:"webhook,omitempty"`
	Sealed  string `json:"sealed,omitempty"`
	// Format, if set, makes the webhook a notification for people. That has the text of a private space's event only with IncludePrivate.
	Format         WebhookFormat `json:"format,omitempty"`
	IncludePrivate bool          `json:"includePrivate,omitempty"`
}

// Types splits On.
func (t Trigger) Types() []DomainEventType {
	var types []DomainEventType
	for name := range strings.SplitSeq(string(t.On), ",") {
		types = append(types, DomainEventType(strings.TrimSpace(name)))
	}
	return types
}

// Matches reports whether an event sets the trigger off.
func (t Trigger) Matches(event DomainEvent) bool {
	types := t.Types()
	wanted := slices.Contains(types, event.Type) || (event.Type.NeedsPerson() && slices.Contains(types, PersonNeeded))
	if !wanted {
		return false
	}
	if t.From != "" && t.From != event.AgentName {
		return false
	}
	if event.Type != AgentRunCompleted {
		return true
	}
	// Only the end of a whole task counts: not an attempt that another follows, a subagent, or a summary of the conversation.
	if !*event.Final || event.SpawnedBy != "" || event.Compaction {
		return false
	}
	switch t.When {
	case "":
		return true
	case WhenDelivered:
		return event.Delivered
	default:
		return !event.Delivered
	}
}

// triggerWorkflowFormat takes a trigger's id and an event's Seq. The width lets Sscanf find the end of the id, which has dashes.
const triggerWorkflowFormat = "trigger-%36s-%d"

// WorkflowID returns the id of the workflow that the trigger starts for an event.
// Temporal refuses a second workflow with the same id, so each event sets the trigger off once.
func (t Trigger) WorkflowID(event DomainEvent) string {
	return fmt.Sprintf(triggerWorkflowFormat, t.ID, event.Seq)
}

// ParseTriggerWorkflowID is the inverse of Trigger.WorkflowID. ok is false for the id of any other workflow.
func ParseTriggerWorkflowID(workflowID string) (triggerID string, eventSeq int64, ok bool) {
	if _, err := fmt.Sscanf(workflowID, triggerWorkflowFormat, &triggerID, &eventSeq); err != nil {
		return "", 0, false
	}
	return run.Readable(triggerID), eventSeq, true
}
