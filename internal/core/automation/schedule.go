package automation

import (
	"github.com/dispatch/dispatch/internal/core/run"
	"time"
)

// Schedule says when a follow-up comes due. In or At is the first time; Every or Cron makes it recur.
type Schedule struct {
	Text  string `json:"text" jsonschema:"what you will be told then"`
	In    string `json:"in,omitempty" jsonschema:"a delay, such as 30m, 2h or 7d"`
	At    string `json:"at,omitempty" jsonschema:"a time in RFC 3339, in place of a delay"`
	Every string `json:"every,omitempty" jsonschema:"an interval at which to repeat, such as 1d"`
	Cron  string `json:"cron,omitempty" jsonschema:"five cron fields in UTC, in place of an interval"`
}

// FollowUp wakes an agent in a space later. It exists until it has come due for the last time, or is cancelled.
type FollowUp struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	SpaceID     string `json:"spaceId"`
	SpaceName   string `json:"spaceName"`
	AgentID     string `json:"agentId"`
	AgentName   string `json:"agentName"`
	Schedule
	NextAt time.Time `json:"nextAt"`
	// Fired counts the times that it has come due, and RunID is the run of the last.
	Fired int    `json:"fired"`
	RunID string `json:"runId,omitempty"`

	CreatedBy string     `json:"createdBy"`
	Choice    run.Choice `json:"choice,omitzero"`
	// Origin has a RunID if an agent set the follow-up. Each time is then a hop.
	Origin run.Origin `json:"origin"`
}

// WorkflowID is that of the workflow whose timer the follow-up is.
func (f FollowUp) WorkflowID() string { return "follow-up-" + f.ID }

// Trigger maps a workspace's domain events to one action: a Prompt, a Workflow or a Webhook.
type Trigger struct {
	ID          string          `json:"id"`
	WorkspaceID string          `json:"workspaceId"`
	Name        string          `json:"name"`
	On          DomainEventType `json:"on"`
	// From keeps to the events of one agent, and When to the runs that were "delivered" or "undelivered".
	From string `json:"from,omitempty"`
	When string `json:"when,omitempty"`

	// Prompt is sent, with the event, to Agent in Space: by default the space's own agent, and the event's own space.
	Prompt string `json:"prompt,omitempty"`
	Agent  string `json:"agent,omitempty"`
	Space  string `json:"space,omitempty"`

	// Workflow is started on TaskQueue, with the event as its input.
	Workflow  string `json:"workflow,omitempty"`
	TaskQueue string `json:"taskQueue,omitempty"`

	// Webhook is a URL. It is stored in Sealed, with its signing secret, and only its host is kept here.
	Webhook string `json:"webhook,omitempty"`
	Sealed  string `json:"sealed,omitempty"`
}

// Matches reports whether an event sets the trigger off. Of AgentRunCompleted, only the last attempts of top runs that are no compaction do.
func (t Trigger) Matches(n DomainEvent) bool {
	switch {
	case n.Type != t.On || (t.From != "" && t.From != n.AgentName):
		return false
	case n.Type != AgentRunCompleted:
		return true
	}
	return *n.Final && n.SpawnedBy == "" && !n.Compaction && (t.When == "" || (t.When == "delivered") == n.Delivered)
}
