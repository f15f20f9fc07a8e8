package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) sendCommand() *cobra.Command {
	opts := runOptions{send: true}
	cmd := command("send TEXT...", "Send a message to a space, and print the ids of the runs that take it", func(ctx context.Context, args []string) error {
		opts.watch.detach = true
		return a.submit(ctx, &opts, args)
	})
	cmd.Long = "Send a message to a space, without waiting. It goes to the agents that it mentions, else to the space's own.\n" +
		"It steers the live run if agent, mode and acting user are the same, and otherwise waits its turn."
	opts.addFlags(cmd)
	_ = cmd.Flags().MarkHidden("detach")
	return cmd
}
