package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

func (a *app) agentsCommand() *cobra.Command {
	show := tablePrinter(a, "No agents.", []string{"AGENT", "STATE", "ROLE", "RUNS ON", "THIS MONTH", "LATEST"}, agentRow)
	return queryCommand(a, "agents", "List the agents, and what each is doing", a.collectionRoute("agents"), show)
}

func agentRow(agent team.Presence) []string {
	name := agent.Name
	if agent.Default {
		name += " (default)"
	}
	state := agent.State
	if agent.Lifecycle == automation.Paused {
		state += ", paused"
	}
	latest := ""
	if log := agent.Run; log != nil {
		doing := log.Task
		if log.WaitingFor != "" {
			doing = "waits for " + log.WaitingFor
		}
		latest = run.ShortID(log.ID) + ", " + formatAge(log.CreatedAt) + " ago: " + run.Headline(doing, 50)
	}
	runsOn := commaList(string(cmp.Or(agent.Adapter, run.Builtin)), string(agent.Model), labelled("effort", string(agent.Effort)), labelled("else", formatFallbacks(agent.Fallbacks)))
	return []string{name, state, run.Headline(agent.Role, 30), runsOn, agent.String(), latest}
}
