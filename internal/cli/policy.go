package cli

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) policyCommand() *cobra.Command {
	var scope api.Scope
	var mode run.Mode
	scoped := func() api.Scope { return api.Scope{Workspace: a.workspace, Agent: scope.Agent, Space: scope.Space} }
	change := func(ctx context.Context, target, effect, report string) error {
		rule, err := client.Post[policy.Rule](ctx, a.api, "rules", api.RuleChange{Scope: scoped(), Target: target, Effect: effect})
		if err == nil {
			a.err.line(plain, "%s the %s's rule for %q.", report, rule.Scope, rule.Target())
			a.mentionGateway(rule)
		}
		return err
	}
	explain := command("explain CLASS|COMMAND...", "Say how a class or a shell command would be judged, and by which rule", func(ctx context.Context, args []string) error {
		d, err := client.Post[policy.Decision](ctx, a.api, "rules/explain", api.PolicyQuestion{Scope: scoped(), Mode: mode, Target: strings.Join(args, " ")})
		if err == nil {
			a.out.line(plain, "%s\n%s", d.Effect, d.Reason())
			a.mentionGateway(d.Rule)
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

// mentionGateway warns of a rule that allows less than it seems to.
func (a *app) mentionGateway(rule policy.Rule) {
	classes := policy.Decide(policy.Context{}, run.Action{Kind: run.ActionShell, Command: rule.Prefix}).Classes
	if rule.Effect == policy.Allow && slices.Contains(classes, policy.GitPush) {
		a.err.line(plain, "That allows the command, but the push itself is judged by its class: see `%s policy explain gitPush`.", a.name)
	}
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
