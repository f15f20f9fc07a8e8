package team

import (
	"github.com/dispatch/dispatch/internal/core/run"
	"path/filepath"
	"slices"
)

// Workspace holds agents, repos, skills, memory and rules. Nothing crosses from one to another.
type Workspace struct {
	ID             string `json:"id"`
	Name           string `json:"name"`
	DefaultAgentID string `json:"defaultAgentId"`
	// Brief is told to every agent of the team.
	Brief   string         `json:"brief,omitempty"`
	Repos   []LinkedRepo   `json:"repos,omitempty"`
	Skills  []Skill        `json:"skills,omitempty"`
	Budgets []BudgetPolicy `json:"budgets,omitempty"`
	// Adapters holds the settings of each adapter.
	Adapters map[run.Adapter]AdapterSettings `json:"adapters,omitempty"`
	Network  Network                         `json:"network,omitzero"`
}

// LinkedRepo is a repo that a workspace's spaces get, and can choose by its name.
type LinkedRepo struct {
	Name   string     `json:"name"`
	Source run.Source `json:"source"`
}

// Skill is a SKILL.md.
type Skill struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Body        string `json:"body"`
}

// AdapterSettings apply to every run on one adapter.
type AdapterSettings struct {
	// Command is the acp adapter's default.
	Command []string `json:"command,omitempty"`
	// Env is added to the agent's environment. A provider's variables are the exception: they stay
	// outside, as the adapter's override of the credential. A value $NAME is read from the server's environment.
	Env map[string]string `json:"env,omitempty"`
}

// Network edits the list of hosts that a sandbox can reach.
type Network struct {
	// Allow and Deny hold host names, each perhaps with a leading "*." and a port.
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

// Agent is a named member of a workspace.
type Agent struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	Name        string `json:"name"`
	Role        string `json:"role,omitempty"`
	Persona     string `json:"persona,omitempty"`
	// SystemPrompt comes before the persona.
	SystemPrompt string `json:"systemPrompt,omitempty"`
	// Skills names skills of the workspace, and ReportsTo another of its agents.
	Skills    []string `json:"skills,omitempty"`
	ReportsTo string   `json:"reportsTo,omitempty"`
	run.Choice
	ContextTokens int          `json:"contextTokens,omitempty"`
	Silence       run.Duration `json:"silence,omitempty"`
	Network       Network      `json:"network,omitzero"`
	// BudgetPolicy names one of the workspace's, which then takes the place of MonthlyCents.
	MonthlyCents int64  `json:"monthlyCents,omitempty"`
	BudgetPolicy string `json:"budgetPolicy,omitempty"`
	// Retired is set once the team file no longer names the agent. Its runs and messages stay.
	Retired bool `json:"retired,omitempty"`
}

// GitIdentity is who the agent commits as: never a human.
func (a Agent) GitIdentity() run.GitIdentity {
	return run.GitIdentity{Name: a.Name + " (agent)", Email: a.ID + "@agents.control-center.local"}
}

// LinksAll reports whether each of the repos is linked to the workspace.
func (w Workspace) LinksAll(repos []run.Source) bool {
	for _, repo := range repos {
		linked := slices.ContainsFunc(w.Repos, func(linked LinkedRepo) bool {
			return filepath.Clean(linked.Source.Location) == filepath.Clean(repo.Location)
		})
		if !linked {
			return false
		}
	}
	return true
}
