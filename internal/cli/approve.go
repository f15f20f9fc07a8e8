package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) approveCommand() *cobra.Command {
	var opts watchOptions
	const short = "Allow an action, answer a question, or have a run's plan or proposal carried out"
	cmd := command("approve ID [ANSWER...]", short, func(ctx context.Context, args []string) error {
		approval, log, err := a.findApproval(ctx, args[0])
		if err != nil {
			return err
		}
		answer := strings.Join(args[1:], " ")
		switch {
		case approval.ID != "" && approval.Action == nil:
			return a.decide(ctx, approval, run.Decision{Grant: true, Answer: parseDecision(approval, answer).Answer}, "Answered")
		case approval.ID != "":
			return a.decide(ctx, approval, run.Decision{Grant: true, Answer: answer}, "Approved")
		case log.Proposal != nil:
			return a.approveProposal(ctx, log)
		}
		next, err := a.postToRun(ctx, log.ID, "approve-plan", api.Message{Text: answer, Caller: a.watchingCaller(opts)})
		if err != nil {
			return err
		}
		return a.watch(ctx, next, opts)
	})
	opts.addFlags(cmd)
	return cmd
}

// approveProposal starts the orchestration that a run proposed, and prints its id.
func (a *app) approveProposal(ctx context.Context, log run.Log) error {
	caller := a.caller()
	caller.CoAuthor = gitUser(ctx, nil)
	started, err := client.Post[automation.Orchestration](ctx, a.api, runRoute(log.ID, "approve-proposal"), caller)
	if err != nil {
		return err
	}
	a.resultf("%s", started.ID)
	a.notef("Approved, with %s and %s. `%s orchestration show %s` follows it.",
		plural(len(log.Proposal.Tickets), "ticket"), formatCents(started.BudgetCents), a.program, run.ShortID(started.ID))
	return nil
}
