package team

import "github.com/dispatch/dispatch/internal/core/run"

// Agent is a named worker in a workspace: its instructions, its default adapter and model, and its limits.
type Agent struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	Name        string `json:"name"`
	Role        string `json:"role,omitempty"`
	Persona     string `json:"persona,omitempty"`
	// SystemPrompt is put before the persona in the agent's prompt.
	SystemPrompt string `json:"systemPrompt,omitempty"`
	// Skills are the names of the workspace's skills that the agent has. With none, it has them all.
	Skills []string `json:"skills,omitempty"`
	// ReportsTo is the name of another agent in the workspace.
	ReportsTo string `json:"reportsTo,omitempty"`
	run.Choice
	ContextTokens int          `json:"contextTokens,omitempty"`
	Silence       run.Duration `json:"silence,omitempty"`
	Network       Network      `json:"network,omitzero"`
	// MonthlyCents is the agent's own monthly budget. It is ignored if BudgetPolicy names one of the workspace's budgets.
	MonthlyCents int64  `json:"monthlyCents,omitempty"`
	BudgetPolicy string `json:"budgetPolicy,omitempty"`
	// Retired is set once the team file no longer names the agent. Its runs and messages stay.
	Retired bool `json:"retired,omitempty"`
}

// GitIdentity returns the author of the agent's commits, which cannot be mistaken for a person.
func (a Agent) GitIdentity() run.GitIdentity {
	return run.GitIdentity{Name: a.Name + " (agent)", Email: a.ID + "@agents.control-center.local"}
}
