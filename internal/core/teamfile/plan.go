package teamfile

import (
	"cmp"
	"maps"
	"slices"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/team"
)

// firstAgent is the agent of a new workspace whose file names none.
const firstAgent = "Dev"

// Plan returns the state that a valid workspace asks for, and how that differs from current, which is zero for a new
// workspace. It changes neither argument, and planning again from next gives no changes. next.Rules has a key for every
// owner, even one that is left with no rules.
func Plan(current State, wanted Workspace, newID func() string) (next State, changes []Change) {
	before := FromState(current)
	wanted = complete(wanted, before)

	next = State{Workspace: wanted.applyTo(current.Workspace), Agents: slices.Clone(current.Agents), Rules: map[string][]policy.Rule{}}
	if next.Workspace.ID == "" {
		next.Workspace.ID = newID()
	}
	maps.Copy(next.Rules, current.Rules)
	next.Rules[next.Workspace.ID] = wanted.Rules

	// Retire every stored agent. The loop after this one restores those that the file names.
	stored := map[string]int{}
	for i, a := range next.Agents {
		stored[folded(a.Name)] = i
		next.Agents[i].Retired = true
		next.Rules[a.ID] = current.Rules[a.ID]
	}
	for _, a := range wanted.Agents {
		i, known := stored[folded(a.Name)]
		if !known {
			i = len(next.Agents)
			next.Agents = append(next.Agents, team.Agent{ID: newID(), WorkspaceID: next.Workspace.ID})
		}
		next.Agents[i] = a.applyTo(next.Agents[i])
		next.Rules[next.Agents[i].ID] = a.Rules
		if a.Name == wanted.DefaultAgent {
			next.Workspace.DefaultAgentID = next.Agents[i].ID
		}
	}

	changes = differences(before, wanted)
	for i, c := range changes {
		if _, known := stored[folded(c.Name)]; known && c.Kind == KindAgent && c.Action == Add {
			changes[i].Action = Restore
		}
	}
	return next, changes
}

// complete fills in what a file may leave out: the agents and the default agent.
func complete(wanted, before Workspace) Workspace {
	if len(wanted.Agents) == 0 {
		wanted.Agents = before.Agents
		wanted.DefaultAgent = before.DefaultAgent
	}
	if len(wanted.Agents) == 0 {
		wanted.Agents = []Agent{{Name: firstAgent}}
	}
	wanted = wanted.withExactNames()
	wanted.DefaultAgent = cmp.Or(wanted.DefaultAgent, wanted.Agents[0].Name)
	// If the stored agents are kept, they may refer to skills or budgets that the file removes. Drop those references.
	skills := namesOf(wanted.Skills, skillName)
	for i, a := range wanted.Agents {
		if !slices.ContainsFunc(wanted.Budgets, func(b team.BudgetPolicy) bool { return folded(b.Name) == folded(a.BudgetPolicy) }) {
			wanted.Agents[i].BudgetPolicy = ""
		}
		wanted.Agents[i].Skills = nil
		for _, name := range a.Skills {
			if slices.Contains(skills, folded(name)) {
				wanted.Agents[i].Skills = append(wanted.Agents[i].Skills, folded(name))
			}
		}
	}
	return wanted
}
