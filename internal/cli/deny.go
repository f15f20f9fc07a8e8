package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) denyCommand() *cobra.Command {
	return command("deny ID [REASON...]", "Refuse an action or a question", func(ctx context.Context, args []string) error {
		approval, log, err := a.findApproval(ctx, args[0])
		if err != nil {
			return err
		}
		if approval.ID == "" {
			return run.Invalidf("run %s waits for no approval; to have a plan changed, say how with `dispatch run --space %s`",
				run.ShortID(log.ID), shellQuote(log.SpaceName))
		}
		return a.decide(ctx, approval, run.Decision{Answer: strings.Join(args[1:], " ")}, "Denied")
	})
}
