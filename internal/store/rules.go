package store

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/policy"
)

// Rules lists the guardrail rules of a workspace, an agent and a space together. Any of the ids may be empty.
func (r Reader) Rules(ctx context.Context, workspaceID, agentID, spaceID string) ([]policy.Rule, error) {
	return queryDocs[policy.Rule](ctx, r, "list the rules",
		`SELECT doc FROM rules WHERE owner_id IN ($1, $2, $3) ORDER BY target`, workspaceID, agentID, spaceID)
}

// PutRule adds a rule to its owner, which is a workspace, an agent or a space. It replaces the owner's rule for the same class or prefix.
func (tx *Tx) PutRule(ctx context.Context, ownerID string, rule policy.Rule) error {
	return tx.execute(ctx, "store the rule",
		`INSERT INTO rules (owner_id, target, doc) VALUES ($1, $2, $3)
		ON CONFLICT (owner_id, target) DO UPDATE SET doc = excluded.doc`,
		ownerID, target(rule), jsonOver(ctx, tx, &rule, `rules WHERE owner_id = $1 AND target = $2`, ownerID, target(rule)))
}

// ReplaceRules sets all the rules of a workspace or an agent.
func (tx *Tx) ReplaceRules(ctx context.Context, ownerID string, rules []policy.Rule) error {
	// The rules that stay are updated in place, which keeps any fields that a newer host has stored in them.
	var others where
	others.add("owner_id = ?", ownerID)
	for _, rule := range rules {
		if err := tx.PutRule(ctx, ownerID, rule); err != nil {
			return err
		}
		others.add("target <> ?", target(rule))
	}
	return tx.execute(ctx, "delete the old rules",
		`DELETE FROM rules`+others.String(), others.args...)
}

// DeleteRule removes an owner's rule for the same class or prefix as the given one, and reports whether there was one.
func (tx *Tx) DeleteRule(ctx context.Context, ownerID string, rule policy.Rule) (bool, error) {
	return tx.executeAffected(ctx, "delete the rule",
		`DELETE FROM rules WHERE owner_id = $1 AND target = $2`, ownerID, target(rule))
}

// target returns what a rule is about. An owner has at most one rule for each target.
func target(rule policy.Rule) string { return string(rule.Class) + " " + rule.Prefix }
