// Package teamfile is the team file, which describes workspaces with their agents, repos, skills, rules and settings in
// YAML. It loads, validates and exports the file, and plans the changes that applying it would make.
//
// schema.go lists the file's keys once. Each key has a binding, which both reads and writes its value, so Load, Export and
// Plan cannot disagree about them. A repo's own .dispatch.yaml shares several of those keys, so repofile.go reads it with
// the same bindings.
package teamfile

import (
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Team is the content of a team file. Its paths are absolute and its skills have been read, so it depends on no other file.
type Team []Workspace

// Workspace is a workspace as its owner wants it, without ids.
type Workspace struct {
	Name  string `json:"name"`
	Brief string `json:"brief,omitempty"`
	// DefaultAgent names one of Agents. Empty means the first.
	DefaultAgent string                               `json:"defaultAgent,omitempty"`
	Agents       []Agent                              `json:"agents,omitempty"`
	Repos        []team.LinkedRepo                    `json:"repos,omitempty"`
	Skills       []team.Skill                         `json:"skills,omitempty"`
	Adapters     map[run.Adapter]team.AdapterSettings `json:"adapters,omitempty"`
	Network      team.Network                         `json:"network,omitzero"`
	MCP          map[string]team.MCPServer            `json:"mcp,omitempty"`
	Budgets      []team.BudgetPolicy                  `json:"budgets,omitempty"`
	MonthlyCents int64                                `json:"monthlyCents,omitempty"`
	Rules        []policy.Rule                        `json:"rules,omitempty"`
}

// Agent is what the file says of a team.Agent, together with the agent's own rules.
type Agent struct {
	Name         string   `json:"name"`
	Role         string   `json:"role,omitempty"`
	Persona      string   `json:"persona,omitempty"`
	SystemPrompt string   `json:"systemPrompt,omitempty"`
	Skills       []string `json:"skills,omitempty"`
	ReportsTo    string   `json:"reportsTo,omitempty"`
	run.Choice
	MonthlyCents  int64         `json:"monthlyCents,omitempty"`
	BudgetPolicy  string        `json:"budgetPolicy,omitempty"`
	ContextTokens int           `json:"contextTokens,omitempty"`
	Silence       run.Duration  `json:"silence,omitempty"`
	Network       team.Network  `json:"network,omitzero"`
	Rules         []policy.Rule `json:"rules,omitempty"`
}

// State is a workspace as it is stored.
type State struct {
	Workspace team.Workspace
	// Agents includes the retired ones.
	Agents []team.Agent
	// Rules is keyed by the owner's id: the workspace's or an agent's.
	Rules map[string][]policy.Rule
}

// FromState returns what a team file would say of a stored workspace. Retired agents are left out.
func FromState(s State) Workspace {
	stored := s.Workspace
	w := Workspace{
		Name:         stored.Name,
		Brief:        stored.Brief,
		Repos:        stored.Repos,
		Skills:       stored.Skills,
		Adapters:     stored.Adapters,
		Network:      stored.Network,
		MCP:          stored.MCP,
		Budgets:      stored.Budgets,
		MonthlyCents: stored.MonthlyCents,
		Rules:        s.Rules[stored.ID],
	}
	for _, a := range s.Agents {
		if a.Retired {
			continue
		}
		if a.ID == stored.DefaultAgentID {
			w.DefaultAgent = a.Name
		}
		w.Agents = append(w.Agents, agentOf(a, s.Rules[a.ID]))
	}
	return w
}

func agentOf(a team.Agent, rules []policy.Rule) Agent {
	return Agent{
		Name:          a.Name,
		Role:          a.Role,
		Persona:       a.Persona,
		SystemPrompt:  a.SystemPrompt,
		Skills:        a.Skills,
		ReportsTo:     a.ReportsTo,
		Choice:        a.Choice,
		MonthlyCents:  a.MonthlyCents,
		BudgetPolicy:  a.BudgetPolicy,
		ContextTokens: a.ContextTokens,
		Silence:       a.Silence,
		Network:       a.Network,
		Rules:         rules,
	}
}

// applyTo returns a stored workspace with the fields that the file decides replaced by w's.
func (w Workspace) applyTo(stored team.Workspace) team.Workspace {
	stored.Name = w.Name
	stored.Brief = w.Brief
	stored.Repos = w.Repos
	stored.Skills = w.Skills
	stored.Adapters = w.Adapters
	stored.Network = w.Network
	stored.MCP = w.MCP
	stored.Budgets = w.Budgets
	stored.MonthlyCents = w.MonthlyCents
	return stored
}

// applyTo returns a stored agent with the fields that the file decides replaced by a's. A retired agent is restored.
func (a Agent) applyTo(stored team.Agent) team.Agent {
	stored.Name = a.Name
	stored.Role = a.Role
	stored.Persona = a.Persona
	stored.SystemPrompt = a.SystemPrompt
	stored.Skills = a.Skills
	stored.ReportsTo = a.ReportsTo
	stored.Choice = a.Choice
	stored.MonthlyCents = a.MonthlyCents
	stored.BudgetPolicy = a.BudgetPolicy
	stored.ContextTokens = a.ContextTokens
	stored.Silence = a.Silence
	stored.Network = a.Network
	stored.Retired = false
	return stored
}

// folded returns the form in which names are compared, which ignores letter case.
func folded(name string) string { return strings.ToLower(name) }

// withExactNames returns w with each reference to an agent written in the same letter case as that agent's name.
func (w Workspace) withExactNames() Workspace {
	names := map[string]string{}
	for _, a := range w.Agents {
		names[folded(a.Name)] = a.Name
	}
	w.DefaultAgent = names[folded(w.DefaultAgent)]
	w.Agents = slices.Clone(w.Agents)
	for i, a := range w.Agents {
		w.Agents[i].ReportsTo = names[folded(a.ReportsTo)]
	}
	return w
}
