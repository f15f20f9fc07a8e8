package roster

import (
	"context"
	"slices"

	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// maxGrants bounds what can be accepted for one repo.
const maxGrants = 2000

// Accept adds to what the owner has accepted for a repo, under each of its locations, and returns all of that for the first.
// What was accepted earlier stays, since spaces that started from older commits still use it.
func Accept(ctx context.Context, db *store.Store, workspaceID string, locations []string, grants environment.Grants) (environment.Trust, error) {
	var first environment.Trust
	err := db.Write(ctx, func(tx *store.Tx) error {
		for _, location := range slices.Backward(locations) {
			trust, err := tx.Trusted(ctx, workspaceID, location)
			if err != nil {
				return err
			}
			if len(trust.Accepted)+len(grants) > maxGrants {
				return run.Invalidf("a repo can have %d things accepted: clear the old ones with `dispatch trust --revoke`", maxGrants)
			}
			trust.Accepted = trust.Accepted.With(grants...)
			if err := tx.PutTrust(ctx, workspaceID, trust); err != nil {
				return err
			}
			first = trust
		}
		return nil
	})
	return first, err
}

// Revoke takes back all that the owner has accepted for a repo, under each of its locations. Runs that have started keep what they have.
func Revoke(ctx context.Context, db *store.Store, workspaceID string, locations []string) error {
	return db.Write(ctx, func(tx *store.Tx) error {
		for _, location := range locations {
			if err := tx.PutTrust(ctx, workspaceID, environment.Trust{Location: location}); err != nil {
				return err
			}
		}
		return nil
	})
}
