package cli

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
)

// policyScope holds the flags that narrow a policy command from the workspace to an agent or a space.
type policyScope struct{ agent, space string }

func (a *app) policyCommand() *cobra.Command {
	var scope policyScope
	listRoute := func([]string) string {
		return a.routeWith(url.Values{"agent": {scope.agent}, "space": {scope.space}}, "rules")
	}
	set := func(ctx context.Context, args []string) error {
		target, effect := args[0], args[1]
		if effect == "" {
			return run.Invalidf("the effect is empty: choose allow, prompt or deny")
		}
		return a.changeRule(ctx, api.RuleChange{Scope: a.apiScope(scope), Target: target, Effect: effect}, "Set")
	}
	remove := func(ctx context.Context, args []string) error {
		// A change with no effect removes the rule.
		return a.changeRule(ctx, api.RuleChange{Scope: a.apiScope(scope), Target: args[0]}, "Removed")
	}
	cmd := parentCommand("policy", "Set the rules for what agents may do without asking",
		queryCommand(a, "ls", "List the rules in force", listRoute, a.printRules),
		command("set CLASS|PREFIX EFFECT", "Set a class of actions, or the commands with a prefix, to allow, prompt or deny", set),
		command("rm CLASS|PREFIX", "Remove a rule", remove),
		a.policyExplainCommand(&scope),
	)
	cmd.PersistentFlags().StringVar(&scope.agent, "agent", "", "for this `agent`, not the whole workspace")
	cmd.PersistentFlags().StringVar(&scope.space, "space", "", "for this `space`, not the whole workspace")
	return cmd
}

func (a *app) policyExplainCommand(scope *policyScope) *cobra.Command {
	var mode run.Mode
	const short = "Say how a class or a shell command would be judged, and by which rule"
	cmd := command("explain CLASS|COMMAND...", short, func(ctx context.Context, args []string) error {
		question := api.PolicyQuestion{Scope: a.apiScope(*scope), Mode: mode, Target: strings.Join(args, " ")}
		decision, err := client.Post[policy.Decision](ctx, a.api, "rules/explain", question)
		if err != nil {
			return err
		}
		a.resultf("%s\n%s", decision.Effect, decision.Reason())
		a.warnOfPushRule(decision.Rule)
		return nil
	})
	cmd.Flags().StringVar((*string)(&mode), "mode", "", "judge it as in this `mode`: chat, plan, review or orchestrate")
	cmd.Flags().SetInterspersed(false) // Flags after the first argument belong to the shell command that is explained.
	return cmd
}

func (a *app) apiScope(scope policyScope) api.Scope {
	return api.Scope{Workspace: a.workspace, Agent: scope.agent, Space: scope.space}
}

// changeRule posts a change, and confirms it with a line that starts with verb.
func (a *app) changeRule(ctx context.Context, change api.RuleChange, verb string) error {
	rule, err := client.Post[policy.Rule](ctx, a.api, "rules", change)
	if err != nil {
		return err
	}
	a.notef("%s the %s's rule for %q.", verb, rule.Scope, rule.Target())
	a.warnOfPushRule(rule)
	return nil
}

// warnOfPushRule warns of a rule that allows a prefix such as "git push". The rule lets the command start, but the
// gateway judges the push itself by the class gitPush.
func (a *app) warnOfPushRule(rule policy.Rule) {
	classes := policy.Decide(policy.Context{}, run.Action{Kind: run.ActionShell, Command: rule.Prefix}).Classes
	if rule.Effect == policy.Allow && slices.Contains(classes, policy.GitPush) {
		a.notef("That allows the command, but the push itself is judged by its class: see `%s policy explain gitPush`.", a.program)
	}
}

// printRules prints the stored rules and the default of each class, from the narrowest scope to the widest.
func (a *app) printRules(rules []policy.Rule) {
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
	a.stdout.table(rows)
}
