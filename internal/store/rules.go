package store

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/policy"
)

// Rules lists the guardrail rules of a workspace, an agent and a space. An empty id has none.
func (r Reader) Rules(ctx context.Context, workspaceID, agentID, spaceID string) ([]policy.Rule, error) {
	return docs[policy.Rule](ctx, r, `SELECT doc FROM rules WHERE owner_id IN ($1, $2, $3) ORDER BY target`, workspaceID, agentID, spaceID)
}

// PutRule sets the rule of a workspace, agent or space for one class or prefix.
func (tx *Tx) PutRule(ctx context.Context, ownerID string, rule policy.Rule) error {
	return tx.exec(ctx, `INSERT INTO rules (owner_id, target, doc) VALUES ($1, $2, $3)
		ON CONFLICT (owner_id, target) DO UPDATE SET doc = excluded.doc`,
		ownerID, target(rule), jsonOver(ctx, tx, &rule, `rules WHERE owner_id = $1 AND target = $2`, ownerID, target(rule)))
}

// ReplaceRules sets all the rules of a workspace or an agent.
func (tx *Tx) ReplaceRules(ctx context.Context, ownerID string, rules []policy.Rule) error {
	var others where
	others.add(true, "owner_id = ?", ownerID)
	for _, rule := range rules {
		if err := tx.PutRule(ctx, ownerID, rule); err != nil {
			return err
		}
		others.add(true, "target <> ?", target(rule))
	}
	return tx.exec(ctx, `DELETE FROM rules`+others.String(), others.args...)
}

// DeleteRule removes the rule for the same class or prefix, and reports whether there was one.
func (tx *Tx) DeleteRule(ctx context.Context, ownerID string, rule policy.Rule) (bool, error) {
	return tx.changed(ctx, `DELETE FROM rules WHERE owner_id = $1 AND target = $2`, ownerID, target(rule))
}

func target(rule policy.Rule) string { return string(rule.Class) + " " + rule.Prefix }
