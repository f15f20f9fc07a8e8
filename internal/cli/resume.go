package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) resumeCommand() *cobra.Command {
	return command("resume [RUN]", "Let a paused run go on", func(ctx context.Context, args []string) error {
		log, err := a.postToRun(ctx, args[0], "resume", api.Message{})
		if err != nil {
			return err
		}
		a.notef("Run %s goes on.", run.ShortID(log.ID))
		return nil
	})
}
