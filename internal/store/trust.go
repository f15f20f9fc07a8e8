package store

import (
	"context"
	"errors"

	"github.com/dispatch/dispatch/internal/core/environment"
)

// Trusted returns what the owner has accepted for a repo in a workspace. With nothing accepted, it has no grants.
func (r Reader) Trusted(ctx context.Context, workspaceID, location string) (environment.Trust, error) {
	trust, err := queryDoc[environment.Trust](ctx, r, "the repo's trust",
		`SELECT doc FROM trust WHERE workspace_id = $1 AND location = $2`, workspaceID, environment.TrustKey(location))
	if errors.Is(err, ErrNotFound) {
		return environment.Trust{Location: location}, nil
	}
	return trust, err
}

// TrustedRepos lists what the owner has accepted for each repo in a workspace.
func (r Reader) TrustedRepos(ctx context.Context, workspaceID string) ([]environment.Trust, error) {
	return queryDocs[environment.Trust](ctx, r, "list the trusted repos", `SELECT doc FROM trust WHERE workspace_id = $1 ORDER BY location`, workspaceID)
}

// PutTrust replaces what the owner has accepted for a repo.
func (tx *Tx) PutTrust(ctx context.Context, workspaceID string, trust environment.Trust) error {
	key := environment.TrustKey(trust.Location)
	if len(trust.Accepted) == 0 {
		return tx.execute(ctx, "revoke the repo's trust", `DELETE FROM trust WHERE workspace_id = $1 AND location = $2`, workspaceID, key)
	}
	return tx.execute(ctx, "store the repo's trust",
		`INSERT INTO trust (workspace_id, location, doc) VALUES ($1, $2, $3)
		ON CONFLICT (workspace_id, location) DO UPDATE SET doc = excluded.doc`,
		workspaceID, key, jsonOver(ctx, tx, &trust, `trust WHERE workspace_id = $1 AND location = $2`, workspaceID, key))
}
