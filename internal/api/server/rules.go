package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/core/policy"
)

func (s *server) listRules(ctx context.Context, in *InScope) ([]policy.Rule, error) {
	scope, err := s.findScope(ctx, in.user, in.scope())
	if err != nil {
		return nil, err
	}
	return roster.Rules(ctx, s.DB.Reader, scope)
}

func (s *server) changeRule(ctx context.Context, in *workspaceWithBody[api.RuleChange]) (policy.Rule, error) {
	scope, err := s.findScope(ctx, in.user, in.orQuery(in.Body.Scope))
	if err != nil {
		return policy.Rule{}, err
	}
	return roster.ChangeRule(ctx, s.DB, scope, in.Body.Target, in.Body.Effect)
}

func (s *server) explainRule(ctx context.Context, in *workspaceWithBody[api.PolicyQuestion]) (policy.Decision, error) {
	scope, err := s.findScope(ctx, in.user, in.orQuery(in.Body.Scope))
	if err != nil {
		return policy.Decision{}, err
	}
	return roster.Explain(ctx, s.DB.Reader, scope, in.Body.Mode, in.Body.Target)
}
