// Package teamfile is the team file: workspaces with their agents, repos, skills, rules and settings
// as YAML. It loads, checks and exports the file, and plans the changes that applying it makes.
package teamfile

import (
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Team is what a team file says. Its paths are absolute and its skills are read, so it needs no file.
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
	Budgets      []team.BudgetPolicy                  `json:"budgets,omitempty"`
	Rules        []policy.Rule                        `json:"rules,omitempty"`
}

// Agent is what the file says of a run.Agent, with the agent's own rules.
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
	// Agents holds the retired ones too.
	Agents []team.Agent
	// Rules is keyed by the owner's id: the workspace's or an agent's.
	Rules map[string][]policy.Rule
}

// FromState returns what a team file would say of a stored workspace. Retired agents are left out.
func FromState(s State) Workspace {
	stored := s.Workspace
	w := Workspace{
		Name: stored.Name, Brief: stored.Brief, Repos: stored.Repos, Skills: stored.Skills,
		Adapters: stored.Adapters, Network: stored.Network, Budgets: stored.Budgets, Rules: s.Rules[stored.ID],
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
		Name: a.Name, Role: a.Role, Persona: a.Persona, SystemPrompt: a.SystemPrompt, Skills: a.Skills, ReportsTo: a.ReportsTo,
		Choice: a.Choice, ContextTokens: a.ContextTokens, Silence: a.Silence, Network: a.Network, Rules: rules,
		MonthlyCents: a.MonthlyCents, BudgetPolicy: a.BudgetPolicy,
	}
}

// over sets what the file decides, and keeps the rest of the stored workspace.
func (w Workspace) over(s team.Workspace) team.Workspace {
	s.Name, s.Brief, s.Repos, s.Skills, s.Adapters, s.Network = w.Name, w.Brief, w.Repos, w.Skills, w.Adapters, w.Network
	s.Budgets = w.Budgets
	return s
}

// over sets what the file decides, and keeps the rest of the stored agent.
func (a Agent) over(s team.Agent) team.Agent {
	s.Name, s.Role, s.Persona, s.SystemPrompt, s.Skills, s.ReportsTo = a.Name, a.Role, a.Persona, a.SystemPrompt, a.Skills, a.ReportsTo
	s.Choice, s.ContextTokens, s.Silence, s.Network, s.Retired = a.Choice, a.ContextTokens, a.Silence, a.Network, false
	s.MonthlyCents, s.BudgetPolicy = a.MonthlyCents, a.BudgetPolicy
	return s
}

// folded is the form in which names are compared.
func folded(name string) string { return strings.ToLower(name) }

// respelt returns w with every reference to an agent spelt as that agent's name is.
func (w Workspace) respelt() Workspace {
	names := map[string]string{}
	for _, a := range w.Agents {
		names[folded(a.Name)] = a.Name
	}
	w.DefaultAgent, w.Agents = names[folded(w.DefaultAgent)], slices.Clone(w.Agents)
	for i, a := range w.Agents {
		w.Agents[i].ReportsTo = names[folded(a.ReportsTo)]
	}
	return w
}
