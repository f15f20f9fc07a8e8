package store

import (
	"context"
	"database/sql"
	"time"
)

// Sealed is a named secret in encrypted form. The store never sees a secret in the clear.
type Sealed struct{ Name, Sealed string }

func scanSealed(rows *sql.Rows, s *Sealed) error { return rows.Scan(&s.Name, &s.Sealed) }

// Credentials lists the stored credentials by name.
func (r Reader) Credentials(ctx context.Context) ([]Sealed, error) {
	return queryRows(ctx, r, "list the credentials", scanSealed, `SELECT name, sealed FROM credentials ORDER BY name`)
}

// PutCredential adds or replaces a credential.
func (tx *Tx) PutCredential(ctx context.Context, name, sealed string) error {
	return tx.execute(ctx, "store the credential",
		`INSERT INTO credentials (name, sealed) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET sealed = excluded.sealed, leased_until = 0`, name, sealed)
}

// DeleteCredential deletes a credential, and reports whether there was one with that name.
func (tx *Tx) DeleteCredential(ctx context.Context, name string) (bool, error) {
	return tx.executeAffected(ctx, "delete the credential",
		`DELETE FROM credentials WHERE name = $1`, folded(name))
}

// LeaseCredential claims the sole right to refresh a credential until the given time. It reports false if another
// caller holds the lease, or if the credential has changed since it was read as old.
func (tx *Tx) LeaseCredential(ctx context.Context, old Sealed, until time.Time) (bool, error) {
	return tx.executeAffected(ctx, "lease the credential",
		`UPDATE credentials SET leased_until = $3 WHERE name = $1 AND sealed = $2 AND leased_until < $4`,
		old.Name, old.Sealed, until.UnixMilli(), time.Now().UnixMilli())
}

// ReleaseCredential ends the lease on a credential, unless the credential has changed since it was read as old.
func (tx *Tx) ReleaseCredential(ctx context.Context, old Sealed) error {
	return tx.execute(ctx, "release the credential",
		`UPDATE credentials SET leased_until = 0 WHERE name = $1 AND sealed = $2`, old.Name, old.Sealed)
}

// RenewCredential stores a refreshed credential, unless it has been replaced or removed since it was read as old.
func (tx *Tx) RenewCredential(ctx context.Context, old Sealed, sealed string) error {
	return tx.execute(ctx, "store the refreshed credential",
		`UPDATE credentials SET sealed = $3 WHERE name = $1 AND sealed = $2`, old.Name, old.Sealed, sealed)
}

// AddForgeToken records an access token that was issued for a run, so that it can be revoked even after a crash.
func (tx *Tx) AddForgeToken(ctx context.Context, runID, sealed string) error {
	return tx.execute(ctx, "record the forge token",
		`INSERT INTO forge_tokens (run_id, sealed) VALUES ($1, $2)`, runID, sealed)
}

// ForgeTokens lists the tokens of one run. With an empty runID it lists those of all closed runs. Each Name is a run's id.
func (r Reader) ForgeTokens(ctx context.Context, runID string) ([]Sealed, error) {
	if runID == "" {
		return queryRows(ctx, r, "list the forge tokens", scanSealed, `SELECT run_id, sealed FROM forge_tokens WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = run_id AND open)`)
	}
	return queryRows(ctx, r, "list the forge tokens", scanSealed, `SELECT run_id, sealed FROM forge_tokens WHERE run_id = $1`, runID)
}

// DeleteForgeToken forgets a token that has been revoked.
func (tx *Tx) DeleteForgeToken(ctx context.Context, sealed string) error {
	return tx.execute(ctx, "delete the forge token",
		`DELETE FROM forge_tokens WHERE sealed = $1`, sealed)
}

// PutCallerKey stores the encrypted provider keys that a caller sent with a request, for the chain that the request started.
// In place of a chain's id, these methods also take that of a goal, a ticket or a follow-up.
func (tx *Tx) PutCallerKey(ctx context.Context, chainID, sealed string) error {
	return tx.execute(ctx, "store the caller's keys",
		`INSERT INTO caller_keys (chain_id, sealed) VALUES ($1, $2) ON CONFLICT (chain_id) DO UPDATE SET sealed = excluded.sealed`, chainID, sealed)
}

// CallerKey returns the encrypted keys that are stored for a chain, or "" if there are none.
func (r Reader) CallerKey(ctx context.Context, chainID string) (string, error) {
	return queryValue[string](ctx, r, "read the caller's keys",
		`SELECT COALESCE(MAX(sealed), '') FROM caller_keys WHERE chain_id = $1`, chainID)
}

// CopyCallerKey gives the chain to a copy of the keys that are stored for from, unless it has its own.
func (tx *Tx) CopyCallerKey(ctx context.Context, from, to string) error {
	return tx.execute(ctx, "copy the caller's keys",
		`INSERT INTO caller_keys (chain_id, sealed) SELECT CAST($2 AS TEXT), sealed FROM caller_keys WHERE chain_id = $1 ON CONFLICT DO NOTHING`, from, to)
}

// DeleteCallerKey deletes the keys that are stored for a chain, if there are any.
func (tx *Tx) DeleteCallerKey(ctx context.Context, chainID string) error {
	return tx.execute(ctx, "delete the caller's keys",
		`DELETE FROM caller_keys WHERE chain_id = $1`, chainID)
}
