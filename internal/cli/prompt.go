package cli

import (
	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) promptCommand() *cobra.Command {
	return queryCommand(a, "prompt [RUN]", "Print what a run's agent was given", runArgRoute("prompt"), func(prompt run.Prompt) {
		a.resultf("%s\n\n%s", prompt.System, prompt.Opening)
	})
}
