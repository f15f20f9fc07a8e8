package store

import (
	"context"
	"time"
)

// SignIn records that a browser is signed in until the given time. It also deletes the sign-ins that have expired.
func (tx *Tx) SignIn(ctx context.Context, id string, until time.Time) error {
	if err := tx.execute(ctx, "record the sign-in",
		`DELETE FROM sign_ins WHERE until < $1`, time.Now().UnixMilli()); err != nil {
		return err
	}
	return tx.execute(ctx, "record the sign-in",
		`INSERT INTO sign_ins (id, until) VALUES ($1, $2)`, id, until.UnixMilli())
}

// SignOut ends a sign-in.
func (tx *Tx) SignOut(ctx context.Context, id string) error {
	return tx.execute(ctx, "delete the sign-in",
		`DELETE FROM sign_ins WHERE id = $1`, id)
}

// SignedIn reports whether a sign-in exists and has not expired.
func (r Reader) SignedIn(ctx context.Context, id string) (bool, error) {
	return queryValue[bool](ctx, r, "check the sign-in",
		`SELECT EXISTS (SELECT 1 FROM sign_ins WHERE id = $1 AND until > $2)`, id, time.Now().UnixMilli())
}
