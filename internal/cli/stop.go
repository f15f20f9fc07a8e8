package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) stopCommand() *cobra.Command {
	return command("stop [RUN...]", "Stop runs, and save their work", func(ctx context.Context, args []string) error {
		// All are told to stop before any is waited for.
		var stopping []string
		askErr := a.forEachRun(args, func(id string) error {
			log, err := a.postToRun(ctx, id, "stop", api.Message{})
			if err != nil {
				return err
			}
			if log.Closed() {
				a.notef("Run %s had already ended: %s.", run.ShortID(log.ID), log.Outcome())
			} else {
				stopping = append(stopping, log.ID)
			}
			return nil
		})
		waitErr := a.forEachRun(stopping, func(id string) error { return a.awaitStop(ctx, id) })
		return errors.Join(askErr, waitErr)
	})
}

func (a *app) awaitStop(ctx context.Context, id string) error {
	log, err := a.api.Result(ctx, id, a.warnServerAway)
	if err != nil {
		return err
	}
	a.notef("Run %s: %s · %s · %s", run.ShortID(log.ID), log.Outcome(), formatChanges(log.Repos...), run.Dollars(log.ChainCostMicros))
	a.warnOfPendingMessages(log)
	return nil
}
