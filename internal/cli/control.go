package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/client"
	"github.com/dispatch/dispatch/internal/run"
)

func (a *app) order(ctx context.Context, runID, verb string, m api.Message) (run.Log, error) {
	return client.Post[run.Log](ctx, a.api, client.Route(nil, "runs", runID, verb), m)
}

func (a *app) stopCommand() *cobra.Command {
	return command("stop RUN", "Stop a run, and save its work", func(ctx context.Context, args []string) error {
		l, err := a.order(ctx, args[0], "stop", api.Message{})
		if err != nil {
			return err
		}
		if l.Closed() {
			a.err.line(plain, "Run %s had already ended: %s.", run.ShortID(l.ID), l.Outcome())
			return nil
		}
		if l, err = a.api.Result(ctx, l.ID, a.away); err == nil {
			changed, _ := changes(l.Repos...)
			a.err.line(plain, "Run %s: %s · %s · %s", run.ShortID(l.ID), l.Outcome(), changed, run.Dollars(l.ChainCostMicros))
			a.mentionFollower(l)
		}
		return err
	})
}

func (a *app) pauseCommand() *cobra.Command {
	return command("pause RUN", "Hold a run before its next tool call or model call", func(ctx context.Context, args []string) error {
		l, err := a.order(ctx, args[0], "pause", api.Message{})
		if err == nil {
			a.err.line(plain, "Run %[1]s pauses once its current step is done. `%[2]s resume %[1]s` lets it go on.", run.ShortID(l.ID), a.name)
		}
		return err
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return command("resume RUN", "Let a paused run go on", func(ctx context.Context, args []string) error {
		l, err := a.order(ctx, args[0], "resume", api.Message{})
		if err == nil {
			a.err.line(plain, "Run %s goes on.", run.ShortID(l.ID))
		}
		return err
	})
}

func (a *app) steerCommand() *cobra.Command {
	return command("steer RUN TEXT...", "Send a message to a running agent, and print the id of the run that takes it", func(ctx context.Context, args []string) error {
		text, err := a.text(args[1:])
		if err != nil {
			return err
		}
		asked, err := a.log(ctx, args[0])
		if err != nil {
			return err
		}
		// The id makes it safe to send again after an answer that was lost.
		m, l := api.Message{ID: uuid.NewString(), Text: text, Caller: a.caller()}, run.Log{}
		if err := client.Patiently(ctx, a.away, func() (err error) { l, err = a.order(ctx, asked.ID, "steer", m); return err }); err != nil {
			return err
		}
		if l.ChainID == asked.ChainID {
			a.err.line(plain, "The agent gets the message at its next turn. If it ends first, the message starts the next run.")
		} else {
			a.err.line(plain, "The run had ended, so the message starts a new one: `%s attach %s`.", a.name, run.ShortID(l.ID))
		}
		a.out.line(plain, "%s", l.ID)
		return nil
	})
}

func (a *app) retryCommand() *cobra.Command {
	var how watching
	var failed bool
	var model run.Model
	bulk := api.BulkRetry{Pace: run.Duration(2 * time.Second)}
	cmd := command("retry [RUN]", "Run a failed run's task again in its space, or that of many with --failed", func(ctx context.Context, args []string) error {
		switch {
		case failed == (len(args) == 1):
			return run.Invalidf("name one run, or give --failed to retry many")
		case failed && model != "":
			return run.Invalidf("--model goes with one run, not with --failed")
		case failed:
			return a.retryFailed(ctx, bulk, how.json)
		case bulk.DryRun || bulk.Filter != (api.Filter{}):
			return run.Invalidf("--dry-run and the filters go with --failed, not with one run")
		}
		next, err := a.order(ctx, args[0], "retry", api.Message{Model: model, Caller: a.attending(how)})
		if err != nil {
			return err
		}
		return a.watch(ctx, next, how)
	})
	how.flags(cmd)
	cmd.Flags().StringVar((*string)(&model), "model", "", "run it on this `PROVIDER/MODEL` instead")
	cmd.Flags().BoolVar(&failed, "failed", false, "retry every failed run that was not stopped, recovered or already retried")
	cmd.Flags().BoolVar(&bulk.DryRun, "dry-run", false, "only list what would be retried")
	cmd.Flags().Var(duration{&bulk.Pace}, "pace", "the time between the starts of two retries")
	filterFlags(cmd, &bulk.Filter)
	return cmd
}

func (a *app) retryFailed(ctx context.Context, bulk api.BulkRetry, asJSON bool) error {
	bulk.Workspace, bulk.Caller = a.workspace, a.caller()
	replays, err := client.Post[[]run.Replay](ctx, a.api, "retries", bulk)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(a, replays)
	}
	rows, retried, verb := [][]string{{"RUN", "FAILED AS", "RETRY", "TASK"}}, 0, "Retrying"
	if bulk.DryRun {
		verb = "Would retry"
	}
	for _, replay := range replays {
		id := run.ShortID(replay.Run.ID)
		if replay.Skipped != "" {
			a.err.line(dim, "Skipped %s: %s", id, replay.Skipped)
			continue
		}
		retried++
		rows = append(rows, []string{id, replay.Run.Outcome(), cmp.Or(run.ShortID(replay.NewRunID), "-"), run.Headline(replay.Run.Task, 60)})
	}
	if retried == 0 {
		a.err.line(plain, "Nothing to retry.")
		return nil
	}
	a.out.table(rows)
	a.err.line(plain, "%s %s, one every %s.", verb, plural(retried, "run"), bulk.Pace)
	return nil
}
