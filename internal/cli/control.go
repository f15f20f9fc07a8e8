package cli

import (
	"context"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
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
		text, err := a.promptWithStdin(ctx, args[1:])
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
		switch {
		case l.ChainID != asked.ChainID:
			a.err.line(plain, "The run had ended, so the message starts a new one: `%s attach %s`.", a.name, run.ShortID(l.ID))
		case l.HeldMessages > 0:
			a.err.line(yellow, "The run was stopped or has no budget left, so the message starts nothing. It waits for the next run: `%s run --space %s`.", a.name, quoted(l.SpaceName))
		default:
			a.err.line(plain, "The agent gets the message at its next turn. If it ends first, the next run does.")
		}
		a.out.line(plain, "%s", l.ID)
		return nil
	})
}
