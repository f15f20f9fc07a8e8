package server

import (
	"cmp"
	"net/http"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// rulesAt lists the rules that a run in a place would be under.
func (s *server) rulesAt(r *http.Request, scope api.Scope) (place, []policy.Rule, error) {
	p, err := s.locateFromBody(r, scope)
	if err != nil {
		return p, nil, err
	}
	rules, err := s.DB.Rules(r.Context(), p.workspace.ID, cmp.Or(p.agent.ID, p.space.AgentID, p.workspace.DefaultAgentID), p.space.ID)
	return p, rules, err
}

func (s *server) rules(r *http.Request) ([]policy.Rule, error) {
	_, rules, err := s.rulesAt(r, scope(r))
	return rules, err
}

func (s *server) changeRule(r *http.Request, in api.RuleChange) (rule policy.Rule, err error) {
	ctx := r.Context()
	p, err := s.locateFromBody(r, in.Scope)
	if err != nil {
		return rule, err
	}
	level, owner := policy.ScopeWorkspace, p.workspace.ID
	switch {
	case in.Agent != "" && in.Space != "":
		return rule, run.Invalidf("a rule has one scope: name an agent or a space, not both")
	case in.Agent != "":
		level, owner = policy.ScopeAgent, p.agent.ID
	case in.Space != "":
		level, owner = policy.ScopeSpace, p.space.ID
	}
	if rule, err = policy.ParseRule(level, in.Target, cmp.Or(in.Effect, string(policy.Deny))); err != nil {
		return rule, err
	}
	return rule, s.DB.Write(ctx, func(tx *store.Tx) error {
		if in.Effect != "" {
			return tx.PutRule(ctx, owner, rule)
		}
		existed, err := tx.DeleteRule(ctx, owner, rule)
		if err == nil && !existed {
			err = run.Invalidf("this %s has no rule for %q: `dispatch policy ls` shows the rules and their scopes", level, rule.Target())
		}
		return err
	})
}

func (s *server) explain(r *http.Request, in api.PolicyQuestion) (policy.Decision, error) {
	p, rules, err := s.rulesAt(r, in.Scope)
	mode := cmp.Or(in.Mode, p.space.Mode, run.Chat)
	if err := cmp.Or(err, mode.Validate()); err != nil {
		return policy.Decision{}, err
	}
	guard := policy.Context{Rules: rules, ReadOnly: mode.Profile().ReadOnly, Dir: "/worktree", Home: "/agent", Scratch: []string{"/agent"}}
	if rule, err := policy.ParseRule(policy.ScopeWorkspace, in.Target, string(policy.Allow)); err == nil && rule.Class != "" {
		return policy.DecideClass(guard, rule.Class), nil
	}
	return policy.Decide(guard, run.Action{Kind: run.ActionShell, Tool: "bash", Command: in.Target}), nil
}
