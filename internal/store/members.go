package store

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/team"
)

// hashed returns the form in which a token is stored. Tokens are long and random, so the hash needs no salt.
func hashed(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// Member finds a member by id, or by name in any letter case.
func (r Reader) Member(ctx context.Context, name string) (team.Member, error) {
	return queryDoc[team.Member](ctx, r, fmt.Sprintf("member %q", name), `SELECT doc FROM members WHERE id = $1 OR name = $1`, folded(name))
}

// MemberWithToken finds the member whose token this is.
func (r Reader) MemberWithToken(ctx context.Context, token string) (team.Member, error) {
	return queryDoc[team.Member](ctx, r, "token", `SELECT doc FROM members WHERE token_hash = $1`, hashed(token))
}

// Members lists the members by name.
func (r Reader) Members(ctx context.Context) ([]team.Member, error) {
	return queryDocs[team.Member](ctx, r, "list the members",
		`SELECT doc FROM members ORDER BY name`)
}

// PutMember adds or replaces a member. With an empty token it updates an existing member, who keeps their token.
func (tx *Tx) PutMember(ctx context.Context, member team.Member, token string) error {
	tx.Notify(Membership)
	record := jsonOver(ctx, tx, &member, `members WHERE id = $1`, member.ID)
	if token == "" {
		return tx.execute(ctx, "store the member",
			`UPDATE members SET doc = $2 WHERE id = $1`, member.ID, record)
	}
	return tx.execute(ctx, "store the member",
		`INSERT INTO members (id, name, token_hash, doc) VALUES ($1, $2, $3, $4)
		ON CONFLICT (id) DO UPDATE SET token_hash = excluded.token_hash, doc = excluded.doc`, member.ID, folded(member.Name), hashed(token), record)
}

// DeleteMember removes a member and their token.
func (tx *Tx) DeleteMember(ctx context.Context, id string) error {
	tx.Notify(Membership)
	return tx.execute(ctx, "delete the member",
		`DELETE FROM members WHERE id = $1`, id)
}
