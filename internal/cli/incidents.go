package cli

import (
	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/core/automation"
)

func (a *app) incidentsCommand() *cobra.Command {
	show := tablePrinter(a, "No incidents.", []string{"AGE", "KIND", "WHAT"}, func(incident automation.Incident) []string {
		return []string{formatAge(incident.Time), string(incident.Kind), incident.Text}
	})
	const short = "List what went wrong unattended, such as a budget that was passed or an agent in a loop"
	return queryCommand(a, "incidents", short, a.collectionRoute("incidents"), show)
}
