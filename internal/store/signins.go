package store

import (
	"context"
	"time"
)

// SignIn records that a browser is signed in until the given time, and clears away the sign-ins that have run out.
func (tx *Tx) SignIn(ctx context.Context, id string, until time.Time) error {
	if err := tx.exec(ctx, `DELETE FROM sign_ins WHERE until < $1`, time.Now().UnixMilli()); err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO sign_ins (id, until) VALUES ($1, $2)`, id, until.UnixMilli())
}

// SignOut ends a sign-in.
func (tx *Tx) SignOut(ctx context.Context, id string) error {
	return tx.exec(ctx, `DELETE FROM sign_ins WHERE id = $1`, id)
}

// SignedIn reports whether a sign-in has neither been ended nor run out.
func (r Reader) SignedIn(ctx context.Context, id string) (current bool, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sign_ins WHERE id = $1 AND until > $2)`, id, time.Now().UnixMilli()).Scan(&current)
	return current, err
}
