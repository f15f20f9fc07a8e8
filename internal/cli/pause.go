package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) pauseCommand() *cobra.Command {
	return command("pause [RUN]", "Hold a run before its next tool call or model call", func(ctx context.Context, args []string) error {
		log, err := a.postToRun(ctx, args[0], "pause", api.Message{})
		if err != nil {
			return err
		}
		a.notef("Run %[1]s pauses once its current step is done. `%[2]s resume %[1]s` lets it go on.", run.ShortID(log.ID), a.program)
		return nil
	})
}
