package store

import (
	"context"
	"database/sql"
	"time"
)

// Sealed is an encrypted secret. The store never sees one in the clear.
type Sealed struct{ Name, Sealed string }

func scanSealed(rows *sql.Rows, s *Sealed) error { return rows.Scan(&s.Name, &s.Sealed) }

// Credentials lists the stored credentials by name.
func (r Reader) Credentials(ctx context.Context) ([]Sealed, error) {
	return rows(ctx, r, scanSealed, `SELECT name, sealed FROM credentials ORDER BY name`)
}

// PutCredential adds or replaces a credential.
func (tx *Tx) PutCredential(ctx context.Context, name, sealed string) error {
	return tx.exec(ctx, `INSERT INTO credentials (name, sealed) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET sealed = excluded.sealed, leased_until = 0`, name, sealed)
}

// DeleteCredential reports whether there was such a credential.
func (tx *Tx) DeleteCredential(ctx context.Context, name string) (bool, error) {
	return tx.changed(ctx, `DELETE FROM credentials WHERE name = $1`, folded(name))
}

// LeaseCredential claims the right to refresh a credential that is still as it was read.
func (tx *Tx) LeaseCredential(ctx context.Context, old Sealed, until time.Time) (bool, error) {
	return tx.changed(ctx, `UPDATE credentials SET leased_until = $3 WHERE name = $1 AND sealed = $2 AND leased_until < $4`,
		old.Name, old.Sealed, until.UnixMilli(), time.Now().UnixMilli())
}

// ReleaseCredential ends the lease on a credential that is still as it was read.
func (tx *Tx) ReleaseCredential(ctx context.Context, old Sealed) error {
	return tx.exec(ctx, `UPDATE credentials SET leased_until = 0 WHERE name = $1 AND sealed = $2`, old.Name, old.Sealed)
}

// RenewCredential stores the outcome of a refresh, unless the credential has been replaced or removed meanwhile.
func (tx *Tx) RenewCredential(ctx context.Context, old Sealed, sealed string) error {
	return tx.exec(ctx, `UPDATE credentials SET sealed = $3 WHERE name = $1 AND sealed = $2`, old.Name, old.Sealed, sealed)
}

// AddForgeToken records a token that was minted for a run, so that it is revoked whatever crashes.
func (tx *Tx) AddForgeToken(ctx context.Context, runID, sealed string) error {
	return tx.exec(ctx, `INSERT INTO forge_tokens (run_id, sealed) VALUES ($1, $2)`, runID, sealed)
}

// ForgeTokens lists the tokens of one run or, with no id, those of all runs that have closed. Name is the run's id.
func (r Reader) ForgeTokens(ctx context.Context, runID string) ([]Sealed, error) {
	if runID == "" {
		return rows(ctx, r, scanSealed, `SELECT run_id, sealed FROM forge_tokens WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = run_id AND open)`)
	}
	return rows(ctx, r, scanSealed, `SELECT run_id, sealed FROM forge_tokens WHERE run_id = $1`, runID)
}

// DeleteForgeToken forgets a token that has been revoked.
func (tx *Tx) DeleteForgeToken(ctx context.Context, sealed string) error {
	return tx.exec(ctx, `DELETE FROM forge_tokens WHERE sealed = $1`, sealed)
}

// PutCallerKey keeps a caller's sealed provider key for a chain.
func (tx *Tx) PutCallerKey(ctx context.Context, chainID, sealed string) error {
	return tx.exec(ctx, `INSERT INTO caller_keys (chain_id, sealed) VALUES ($1, $2) ON CONFLICT (chain_id) DO UPDATE SET sealed = excluded.sealed`, chainID, sealed)
}

// CallerKey returns a chain's sealed key, or nothing.
func (r Reader) CallerKey(ctx context.Context, chainID string) (sealed string, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT COALESCE(MAX(sealed), '') FROM caller_keys WHERE chain_id = $1`, chainID).Scan(&sealed)
	return sealed, err
}

// CopyCallerKey lets a chain use the keys, if there are any, of what caused it.
func (tx *Tx) CopyCallerKey(ctx context.Context, from, to string) error {
	return tx.exec(ctx, `INSERT INTO caller_keys (chain_id, sealed) SELECT CAST($2 AS TEXT), sealed FROM caller_keys WHERE chain_id = $1 ON CONFLICT DO NOTHING`, from, to)
}

// DeleteCallerKey forgets a chain's key.
func (tx *Tx) DeleteCallerKey(ctx context.Context, chainID string) error {
	return tx.exec(ctx, `DELETE FROM caller_keys WHERE chain_id = $1`, chainID)
}
