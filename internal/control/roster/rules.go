package roster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// Scope is a workspace and, optionally, one of its agents and one of its spaces. Guardrail rules can be set on each of the three.
type Scope struct {
	Workspace team.Workspace
	// Agent and Space are zero if the scope does not name one.
	Agent team.Agent
	Space run.Space
}

// Rules lists the guardrail rules that would apply to a run in a scope. If the scope names no agent, the space's agent counts,
// or else the workspace's default agent.
func Rules(ctx context.Context, db store.Reader, scope Scope) ([]policy.Rule, error) {
	agentID := cmp.Or(scope.Agent.ID, scope.Space.AgentID, scope.Workspace.DefaultAgentID)
	rules, err := db.Rules(ctx, scope.Workspace.ID, agentID, scope.Space.ID)
	if err != nil {
		return nil, fmt.Errorf("read the guardrail rules: %w", err)
	}
	return rules, nil
}

// ChangeRule sets the rule for a target, which is an action class or a command prefix. An empty effect removes the rule.
// The rule belongs to the scope's agent or space, or to its workspace if it names neither.
func ChangeRule(ctx context.Context, db *store.Store, scope Scope, target, effect string) (policy.Rule, error) {
	level, ownerID := policy.ScopeWorkspace, scope.Workspace.ID
	switch {
	case scope.Agent.ID != "" && scope.Space.ID != "":
		return policy.Rule{}, run.Invalidf("a rule has one scope: name an agent or a space, not both")
	case scope.Agent.ID != "":
		level, ownerID = policy.ScopeAgent, scope.Agent.ID
	case scope.Space.ID != "":
		level, ownerID = policy.ScopeSpace, scope.Space.ID
	}
	// A rule is removed by its target alone, but parsing needs some effect.
	rule, err := policy.ParseRule(level, target, cmp.Or(effect, string(policy.Deny)))
	if err != nil {
		return policy.Rule{}, err
	}
	err = db.Write(ctx, func(tx *store.Tx) error {
		if effect != "" {
			return tx.PutRule(ctx, ownerID, rule)
		}
		existed, err := tx.DeleteRule(ctx, ownerID, rule)
		if err != nil {
			return fmt.Errorf("delete a guardrail rule: %w", err)
		}
		if !existed {
			return run.Invalidf("this %s has no rule for %q: `dispatch policy ls` shows the rules and their scopes", level, rule.Target())
		}
		return nil
	})
	return rule, err
}

// Explain says what the policy would decide about a target, which is an action class or else a shell command.
// An empty mode stands for the mode of the scope's space, or for chat.
func Explain(ctx context.Context, db store.Reader, scope Scope, mode run.Mode, target string) (policy.Decision, error) {
	rules, err := Rules(ctx, db, scope)
	if err != nil {
		return policy.Decision{}, err
	}
	mode = cmp.Or(mode, scope.Space.Mode, run.Chat)
	if err := mode.Validate(); err != nil {
		return policy.Decision{}, err
	}
	// There is no real run, so these folders stand in for a run's worktree and its agent's home.
	guard := policy.Context{Rules: rules, ReadOnly: mode.Profile().ReadOnly, Dir: "/worktree", Home: "/agent", Scratch: []string{"/agent"}}
	rule, err := policy.ParseRule(policy.ScopeWorkspace, target, string(policy.Allow))
	if err == nil && rule.Class != "" {
		return policy.DecideClass(guard, rule.Class), nil
	}
	return policy.Decide(guard, run.Action{Kind: run.ActionShell, Tool: "bash", Command: target}), nil
}
