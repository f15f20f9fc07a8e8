package cli

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/client"
	"github.com/dispatch/dispatch/internal/policy"
	"github.com/dispatch/dispatch/internal/run"
)

func (a *app) approvalsCommand() *cobra.Command {
	return query(a, "approvals", "List the actions and questions that wait for a human", func([]string) string { return "approvals" }, func(pending []run.Approval) {
		for _, p := range pending {
			a.out.line(bold, "%s  run %s, %s left", run.ShortID(p.ID), run.ShortID(p.RunID), time.Until(p.ExpiresAt).Round(time.Minute))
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

func (a *app) policyCommand() *cobra.Command {
	var scope api.Scope
	var mode run.Mode
	scoped := func() api.Scope { return api.Scope{Workspace: a.workspace, Agent: scope.Agent, Space: scope.Space} }
	change := func(ctx context.Context, target, effect, report string) error {
		rule, err := client.Post[policy.Rule](ctx, a.api, "rules", api.RuleChange{Scope: scoped(), Target: target, Effect: effect})
		if err == nil {
			a.err.line(plain, "%s the %s's rule for %q.", report, rule.Scope, rule.Target())
		}
		return err
	}
	explain := command("explain CLASS|COMMAND...", "Say how a class or a shell command would be judged, and by which rule", func(ctx context.Context, args []string) error {
		d, err := client.Post[policy.Decision](ctx, a.api, "rules/explain", api.PolicyQuestion{Scope: scoped(), Mode: mode, Target: strings.Join(args, " ")})
		if err == nil {
			a.out.line(plain, "%s\n%s", d.Effect, d.Reason())
		}
		return err
	})
	explain.Flags().StringVar((*string)(&mode), "mode", "", "as in this mode")
	explain.Flags().SetInterspersed(false) // the flags after the command's name are its own
	cmd := parent("policy", "Decide what agents may do unasked",
		query(a, "ls", "List the rules in force", func([]string) string {
			return client.Route(url.Values{"workspace": {a.workspace}, "agent": {scope.Agent}, "space": {scope.Space}}, "rules")
		}, a.showRules),
		command("set CLASS|PREFIX EFFECT", "Make a class, or the commands with a prefix, allow, prompt or deny", func(ctx context.Context, args []string) error {
			if args[1] == "" {
				return run.Invalidf("the effect is empty: choose allow, prompt or deny")
			}
			return change(ctx, args[0], args[1], "Set")
		}),
		command("rm CLASS|PREFIX", "Remove a rule", func(ctx context.Context, args []string) error { return change(ctx, args[0], "", "Removed") }),
		explain,
	)
	cmd.Example = fmt.Sprintf("  dispatch policy set %q prompt\n  dispatch policy set packageInstall deny --agent Dev\n  dispatch policy explain git push --force", "rm -rf")
	cmd.PersistentFlags().StringVar(&scope.Agent, "agent", "", "for this agent, not the whole workspace")
	cmd.PersistentFlags().StringVar(&scope.Space, "space", "", "for this space, not the whole workspace")
	return cmd
}

func (a *app) showRules(rules []policy.Rule) {
	for _, class := range policy.Classes() {
		rules = append(rules, policy.Rule{Scope: policy.ScopeDefault, Class: class, Effect: class.Default()})
	}
	rows := [][]string{{"SCOPE", "EFFECT", "CLASS OR PREFIX"}}
	for _, scope := range []policy.Scope{policy.ScopeSpace, policy.ScopeAgent, policy.ScopeWorkspace, policy.ScopeDefault} {
		for _, rule := range rules {
			if rule.Scope == scope {
				rows = append(rows, []string{string(scope), string(rule.Effect), rule.Target()})
			}
		}
	}
	a.out.table(rows)
}
