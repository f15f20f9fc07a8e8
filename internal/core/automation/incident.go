package automation

import "time"

// IncidentKind says why an Incident was recorded.
type IncidentKind string

const (
	// HopLimit means that a run was refused because agents had woken each other too often. See MaxHops.
	HopLimit IncidentKind = "hopLimit"
	// TriggerFailed means that a trigger could not carry out its action.
	TriggerFailed IncidentKind = "triggerFailed"
	// WakeFailed means that an automatic run could not be started, for example because its agent has left the team.
	WakeFailed IncidentKind = "wakeFailed"
	// ToolLoop means that an agent kept repeating a tool call.
	ToolLoop IncidentKind = "toolLoop"
	// SoftBudget means that an agent or a workspace has passed the warning threshold of its monthly budget.
	SoftBudget IncidentKind = "budgetSoft"
	// HardBudget means that an agent or a workspace has spent its whole monthly budget.
	HardBudget IncidentKind = "budgetHard"
)

// Agents can start each other's runs, by a mention, a ticket or a trigger. Each such step is a hop.
// These limits end a loop of them. A message from a person starts the count again.
const (
	// MaxHops is the most runs that may follow one from another.
	MaxHops = 20
	// MaxWakes is the most runs that may follow from one request, in all branches together.
	MaxWakes = 500
)

// Incident records a problem that came up with nobody watching, and that a person should know of.
type Incident struct {
	ID          string       `json:"id"`
	WorkspaceID string       `json:"workspaceId"`
	Kind        IncidentKind `json:"kind"`
	AgentName   string       `json:"agentName"`
	RunID       string       `json:"runId,omitempty"`
	// ActingUserID is the user for whom the run acted, or would have acted if it could not be started.
	ActingUserID string    `json:"actingUserId,omitempty"`
	Text         string    `json:"text"`
	Time         time.Time `json:"time"`
}

// AboutBudget reports whether the incident records that a monthly budget's threshold was crossed.
func (i Incident) AboutBudget() bool { return i.Kind == SoftBudget || i.Kind == HardBudget }

// Event returns the domain event that announces the incident.
func (i Incident) Event() DomainEvent {
	event := DomainEvent{
		Type:         IncidentRecorded,
		WorkspaceID:  i.WorkspaceID,
		AgentName:    i.AgentName,
		RunID:        i.RunID,
		ActingUserID: i.ActingUserID,
		Text:         i.Text,
	}
	if i.AboutBudget() {
		event.Type = BudgetThresholdCrossed
	}
	return event
}
