package automation

import (
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Orchestration is an approved proposal being carried out: a set of tickets that depend on each other and share one budget.
type Orchestration struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	// RunID is the run that made the proposal.
	RunID       string    `json:"runId"`
	Goal        string    `json:"goal"`
	BudgetCents int64     `json:"budgetCents"`
	SpentMicros int64     `json:"spentMicros"`
	Status      Status    `json:"status"`
	Reason      string    `json:"reason,omitempty"`
	CreatedAt   time.Time `json:"createdAt"`
	// ActingUserID is the user who approved the proposal.
	ActingUserID string `json:"actingUserId"`
	// Tickets is filled in when a single orchestration is read, and is empty in lists.
	Tickets []Ticket `json:"tickets,omitempty"`
}

// OrchestrationWorkflowID returns the id of an orchestration's workflow.
func OrchestrationWorkflowID(id string) string { return "orchestration-" + id }

// BudgetSpent reports whether the orchestration has no money left to start another ticket.
func (o Orchestration) BudgetSpent() bool {
	return o.SpentMicros >= o.BudgetCents*run.MicrosPerCent
}

// Assess returns the status that the orchestration's tickets call for, and the reason if that is an end.
// Call it after starting every ticket that is ready: it takes a ticket that is still open for one that can never start.
func (o Orchestration) Assess() (status Status, reason string) {
	allDelivered := true
	var endedUndelivered []string
	for _, ticket := range o.Tickets {
		if ticket.Status == TicketInProgress {
			return Active, ""
		}
		if ticket.Delivered {
			continue
		}
		allDelivered = false
		if ticket.Ended() {
			endedUndelivered = append(endedUndelivered, ticket.Title)
		}
	}
	switch {
	case allDelivered:
		return Completed, "Every ticket has delivered."
	case o.BudgetSpent():
		return BudgetExhausted, "It has spent its " + run.Dollars(o.BudgetCents*run.MicrosPerCent) + "."
	default:
		return Failed, run.Headline("These did not deliver: "+strings.Join(endedUndelivered, "; "), 1000)
	}
}
