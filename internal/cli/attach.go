package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) attachCommand() *cobra.Command {
	return command("attach [RUN]", "Watch a run to its end, steer it by typing, and answer its approvals", func(ctx context.Context, args []string) error {
		log, err := a.getRun(ctx, args[0])
		if err != nil {
			return err
		}
		return a.watch(ctx, log, watchOptions{takesMessages: true})
	})
}
