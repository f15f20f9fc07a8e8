package automation

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/core/run"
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
	// Delivered is set once the work has been delivered, which is what dependent tickets wait for.
	// A ticket whose run completed with no result is done, but not delivered.
	Delivered bool   `json:"delivered"`
	Summary   string `json:"summary,omitempty"`
	// RunID is the ticket's latest run.
	RunID string `json:"runId,omitempty"`
	// WorkOf is the latest run that saved work. Dependent tickets start from that work.
	WorkOf string `json:"workOf,omitempty"`

	OrchestrationID string    `json:"orchestrationId,omitempty"`
	CreatedBy       string    `json:"createdBy"`
	CreatedAt       time.Time `json:"createdAt"`

	// Choice is the adapter and model to use in place of the assignee's own.
	Choice run.Choice `json:"choice,omitzero"`
	// Origin is what the ticket's runs inherit from whoever changed it last: user, keys and budget.
	Origin run.Origin `json:"origin"`
	// Starts and Endings count how often the ticket has started and ended, since it can be reopened.
	// The ids of the runs and workflows that follow are derived from them, so that each is started once.
	Starts  int `json:"starts,omitempty"`
	Endings int `json:"endings,omitempty"`
	// Reported is set once the parent ticket has been told of the latest ending.
	Reported bool `json:"reported,omitempty"`
}

// Ended reports whether the ticket is done, failed or cancelled.
func (t Ticket) Ended() bool { return t.Status != TicketOpen && t.Status != TicketInProgress }

// TicketChange is an edit to a ticket, by a person or an agent. An empty field leaves the ticket as it is.
type TicketChange struct {
	Title     string       `json:"title,omitempty"`
	Body      string       `json:"body,omitempty" jsonschema:"all that the assignee needs to know: it sees nothing of your conversation"`
	Assignee  string       `json:"assignee,omitempty" jsonschema:"an agent's name or id; it starts as soon as the dependencies have delivered"`
	Parent    string       `json:"parent,omitempty" jsonschema:"a ticket's id; its assignee is woken when this one ends"`
	DependsOn []string     `json:"dependsOn,omitempty" jsonschema:"ids of tickets whose work this one starts from"`
	Status    TicketStatus `json:"status,omitempty" jsonschema:"done, failed or cancelled; or open, to have it worked on again"`
}

// TicketRemoval names what a person takes off a ticket.
type TicketRemoval struct {
	// Assignee leaves the ticket to nobody. If it is in progress, its run is stopped and it is open again.
	Assignee bool `json:"assignee,omitempty"`
	Body     bool `json:"body,omitempty"`
	// DependsOn has the full ids of tickets that this one no longer waits for.
	DependsOn []string `json:"dependsOn,omitempty"`
}

// The limits on one change to a ticket.
const (
	// MaxTicketTitle is the length of the longest title, in characters.
	MaxTicketTitle  = 200
	maxDependencies = 200
	maxTicketBytes  = 64 << 10
)

// Validate refuses a change that is too large, or that asks for a status which only a run can give.
func (c TicketChange) Validate() error {
	if len(c.Title)+len(c.Body) > maxTicketBytes || len(c.DependsOn) > maxDependencies {
		return run.Invalidf("a ticket may have %d KiB of text, and %d dependencies", maxTicketBytes>>10, maxDependencies)
	}
	if length := utf8.RuneCountInString(strings.TrimSpace(c.Title)); length > MaxTicketTitle {
		return run.Invalidf("a title of %d characters is over the limit of %d: put the rest in the ticket's description", length, MaxTicketTitle)
	}
	switch c.Status {
	case "", TicketOpen, TicketDone, TicketFailed, TicketCancelled:
		return nil
	default:
		return run.Invalidf("unknown status %q: choose open, done, failed or cancelled", c.Status)
	}
}
