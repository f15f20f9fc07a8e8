package team

import (
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Workspace is a team of agents with their repos, skills, memory and rules. Workspaces share nothing with each other.
type Workspace struct {
	ID             string `json:"id"`
	Name           string `json:"name"`
	DefaultAgentID string `json:"defaultAgentId"`
	// Brief is added to the prompt of every agent in the workspace.
	Brief   string         `json:"brief,omitempty"`
	Repos   []LinkedRepo   `json:"repos,omitempty"`
	Skills  []Skill        `json:"skills,omitempty"`
	Budgets []BudgetPolicy `json:"budgets,omitempty"`
	// MonthlyCents is the most that all of the workspace's runs may spend in a calendar month. Zero means no limit.
	MonthlyCents int64 `json:"monthlyCents,omitempty"`
	// Adapters holds the settings of each adapter.
	Adapters map[run.Adapter]AdapterSettings `json:"adapters,omitempty"`
	Network  Network                         `json:"network,omitzero"`
	// MCP holds the MCP servers that every agent of the workspace gets, by name.
	MCP map[string]MCPServer `json:"mcp,omitempty"`
}

// LinkedRepo is a repo that belongs to a workspace. A request can name it, and a request that names no repo gets all of them.
type LinkedRepo struct {
	Name   string     `json:"name"`
	Source run.Source `json:"source"`
}

// Skill is a named set of instructions for agents, as read from a SKILL.md file.
type Skill struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Body        string `json:"body"`
}

// AdapterSettings apply to every run on one adapter.
type AdapterSettings struct {
	// Command is the agent that the acp adapter runs when a request names none.
	Command []string `json:"command,omitempty"`
	// Env is added to the agent's environment. A value of the form $NAME is read from the server's environment.
	// A model provider's variables, such as its API key, never reach the agent: they replace the credential that the gateway uses.
	Env map[string]string `json:"env,omitempty"`
}

// Network adds to, and takes from, the default list of hosts that a sandbox can reach.
type Network struct {
	// Allow and Deny hold host names, each with an optional leading "*." and an optional port.
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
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

// SkillsOf names the workspace's skills that an agent is offered: those on its own list or, if it has none, all.
func (w Workspace) SkillsOf(agent Agent) []string {
	if len(agent.Skills) > 0 {
		return agent.Skills
	}
	var names []string
	for _, skill := range w.Skills {
		names = append(names, skill.Name)
	}
	return names
}
