package cli

import (
	"context"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) steerCommand() *cobra.Command {
	var attach []string
	cmd := command("steer RUN TEXT...", "Send a message to a running agent, and print the id of the run that takes it", func(ctx context.Context, args []string) error {
		return a.steer(ctx, args, attach)
	})
	addAttachFlag(cmd, &attach)
	return cmd
}

func (a *app) steer(ctx context.Context, args, attach []string) error {
	text, err := a.promptWithStdin(ctx, args[1:])
	if err != nil {
		return err
	}
	named, err := a.getRun(ctx, args[0])
	if err != nil {
		return err
	}
	// The server drops a message whose id it has seen, so it is safe to send again when a response is lost.
	message := api.Message{ID: uuid.NewString(), Text: text, Caller: a.caller()}
	if message.Attachments, err = a.upload(ctx, named.WorkspaceID, attach); err != nil {
		return err
	}
	var recipient run.Log
	err = client.Patiently(ctx, a.warnServerAway, func() (err error) {
		recipient, err = a.postToRun(ctx, named.ID, "steer", message)
		return err
	})
	if err != nil {
		return err
	}
	switch {
	case recipient.ChainID != named.ChainID:
		a.notef("The run had ended, so the message starts a new one: `%s attach %s`.", a.program, run.ShortID(recipient.ID))
	case recipient.HeldMessages > 0:
		a.warnf("The run was stopped or has no budget left, so the message starts nothing. It waits for the next run: `%s run --space %s`.",
			a.program, shellQuote(recipient.SpaceName))
	default:
		a.notef("The agent gets the message at its next turn. If it ends first, the next run does.")
	}
	a.resultf("%s", recipient.ID)
	return nil
}
