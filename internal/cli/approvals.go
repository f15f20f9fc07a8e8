package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) approvalsCommand() *cobra.Command {
	return query(a, "approvals", "List the actions and questions that wait for a human", func([]string) string { return "approvals" }, func(pending []run.Approval) {
		for _, p := range pending {
			a.out.line(bold, "%s  run %s, %.0f min left", run.ShortID(p.ID), run.ShortID(p.RunID), time.Until(p.ExpiresAt).Minutes())
			a.out.line(plain, "%s\n", describeApproval(p))
		}
		if len(pending) == 0 {
			a.err.line(plain, "Nothing waits for an answer.")
		} else {
			a.err.line(dim, "Answer with `%[1]s approve ID [ANSWER]` or `%[1]s deny ID [REASON]`.", a.name)
		}
	})
}

func (a *app) settle(ctx context.Context, id string, d run.Decision) error {
	_, err := client.Post[run.Approval](ctx, a.api, client.Route(nil, "approvals", id), d)
	return err
}

// waiting finds what an id means: an approval, or the one approval of a run. If it means a run with none, that run is returned.
func (a *app) waiting(ctx context.Context, id string) (approval run.Approval, l run.Log, err error) {
	if approval, err = client.Get[run.Approval](ctx, a.api, client.Route(nil, "approvals", id)); !client.IsMistake(err) {
		return approval, l, err
	}
	if l, err = client.Get[run.Log](ctx, a.api, runRoute("result")([]string{id})); client.IsMistake(err) {
		return approval, l, run.Invalidf("%q is neither an approval nor a run: `dispatch approvals` lists what waits", id)
	} else if err != nil {
		return approval, l, err
	}
	pending, err := client.Get[[]run.Approval](ctx, a.api, "approvals")
	switch pending = slices.DeleteFunc(pending, func(p run.Approval) bool { return p.RunID != l.ID }); len(pending) {
	case 0:
		return approval, l, err
	case 1:
		return pending[0], l, nil
	}
	return approval, l, run.Invalidf("run %s waits for %d approvals: name one from `dispatch approvals`", run.ShortID(l.ID), len(pending))
}

func (a *app) approveCommand() *cobra.Command {
	var how watching
	cmd := command("approve ID [ANSWER...]", "Allow an action, answer a question, or have a run's plan or proposal carried out", func(ctx context.Context, args []string) error {
		approval, l, err := a.waiting(ctx, args[0])
		if err != nil {
			return err
		}
		answer := strings.Join(args[1:], " ")
		if approval.ID != "" && approval.Action == nil {
			return a.decide(ctx, approval, run.Decision{Grant: true, Answer: decisionOf(approval, answer).Answer}, "Answered")
		}
		if approval.ID != "" {
			return a.decide(ctx, approval, run.Decision{Grant: true, Answer: answer}, "Approved")
		}
		if l.Proposal != nil {
			return a.approveProposal(ctx, l)
		}
		next, err := a.order(ctx, l.ID, "approve-plan", api.Message{Text: answer, Caller: a.attending(how)})
		if err != nil {
			return err
		}
		return a.watch(ctx, next, how)
	})
	how.flags(cmd)
	return cmd
}

func (a *app) denyCommand() *cobra.Command {
	return command("deny ID [REASON...]", "Refuse an action or a question", func(ctx context.Context, args []string) error {
		approval, l, err := a.waiting(ctx, args[0])
		if err != nil {
			return err
		}
		if approval.ID == "" {
			return run.Invalidf("run %s waits for no approval; to have a plan changed, say how with `dispatch run --space %s`", run.ShortID(l.ID), quoted(l.SpaceName))
		}
		return a.decide(ctx, approval, run.Decision{Answer: strings.Join(args[1:], " ")}, "Denied")
	})
}

func (a *app) decide(ctx context.Context, approval run.Approval, d run.Decision, verb string) error {
	err := a.settle(ctx, approval.ID, d)
	if err == nil {
		a.err.line(plain, "%s: %s", verb, approval.Headline())
	}
	return err
}
