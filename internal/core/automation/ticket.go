package automation

import (
	"github.com/dispatch/dispatch/internal/core/run"
	"time"
)

// TicketStatus is where a ticket is in its life.
type TicketStatus string

// The statuses of a ticket.
const (
	TicketOpen       TicketStatus = "open"
	TicketInProgress TicketStatus = "inProgress"
	TicketDone       TicketStatus = "done"
	TicketFailed     TicketStatus = "failed"
	TicketCancelled  TicketStatus = "cancelled"
)

// Ticket is a piece of work for one agent, in a space of its own.
type Ticket struct {
	ID          string       `json:"id"`
	WorkspaceID string       `json:"workspaceId"`
	SpaceID     string       `json:"spaceId"`
	Title       string       `json:"title"`
	Body        string       `json:"body,omitempty"`
	AssigneeID  string       `json:"assigneeId,omitempty"`
	Assignee    string       `json:"assignee,omitempty"`
	ParentID    string       `json:"parentId,omitempty"`
	DependsOn   []string     `json:"dependsOn,omitempty"`
	Status      TicketStatus `json:"status"`
	// Delivered is what its dependents wait for. A ticket can be done without it.
	Delivered bool   `json:"delivered"`
	Summary   string `json:"summary,omitempty"`
	// RunID is its latest run, and WorkOf the latest that saved work.
	RunID  string `json:"runId,omitempty"`
	WorkOf string `json:"workOf,omitempty"`

	OrchestrationID string    `json:"orchestrationId,omitempty"`
	CreatedBy       string    `json:"createdBy"`
	CreatedAt       time.Time `json:"createdAt"`

	// Choice replaces the assignee's own, and Origin is what its runs inherit.
	Choice run.Choice `json:"choice,omitzero"`
	Origin run.Origin `json:"origin"`
	// Starts and Endings count those, so that each has its reaction once. Reported is set once the parent's agent has been told of the last.
	Starts   int  `json:"starts,omitempty"`
	Endings  int  `json:"endings,omitempty"`
	Reported bool `json:"reported,omitempty"`
}

// Ended reports whether the ticket is done, failed or cancelled.
func (t Ticket) Ended() bool { return t.Status != TicketOpen && t.Status != TicketInProgress }

// TicketChange is what a person or an agent says of a ticket. What is left out stays as it is.
type TicketChange struct {
	Title     string       `json:"title,omitempty"`
	Body      string       `json:"body,omitempty" jsonschema:"all that the assignee needs to know: it sees nothing of your conversation"`
	Assignee  string       `json:"assignee,omitempty" jsonschema:"an agent's name or id; it starts as soon as the dependencies have delivered"`
	Parent    string       `json:"parent,omitempty" jsonschema:"a ticket's id; its assignee is woken when this one ends"`
	DependsOn []string     `json:"dependsOn,omitempty" jsonschema:"ids of tickets whose work this one starts from"`
	Status    TicketStatus `json:"status,omitempty" jsonschema:"done, failed or cancelled; or open, to have it worked on again"`
}

// Orchestration is an approved proposal at work.
type Orchestration struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	// RunID made the proposal.
	RunID       string    `json:"runId"`
	Goal        string    `json:"goal"`
	BudgetCents int64     `json:"budgetCents"`
	SpentMicros int64     `json:"spentMicros"`
	Status      Status    `json:"status"`
	Reason      string    `json:"reason,omitempty"`
	CreatedAt   time.Time `json:"createdAt"`
	// ActingUserID approved it.
	ActingUserID string `json:"actingUserId"`
	// Tickets is filled in when one orchestration is read.
	Tickets []Ticket `json:"tickets,omitempty"`
}

// OrchestrationWorkflowID is that of an orchestration's workflow.
func OrchestrationWorkflowID(id string) string { return "orchestration-" + id }
