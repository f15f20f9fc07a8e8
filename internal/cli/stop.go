package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) stopCommand() *cobra.Command {
	return command("stop RUN", "Stop a run, and save its work", func(ctx context.Context, args []string) error {
		log, err := a.postToRun(ctx, args[0], "stop", api.Message{})
		if err != nil {
			return err
		}
		if log.Closed() {
			a.notef("Run %s had already ended: %s.", run.ShortID(log.ID), log.Outcome())
			return nil
		}
		log, err = a.api.Result(ctx, log.ID, a.warnServerAway)
		if err != nil {
			return err
		}
		a.notef("Run %s: %s · %s · %s", run.ShortID(log.ID), log.Outcome(), formatChanges(log.Repos...), run.Dollars(log.ChainCostMicros))
		a.warnOfPendingMessages(log)
		return nil
	})
}
