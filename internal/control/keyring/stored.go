package keyring

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Put stores a credential, in place of any of that name.
func (k *Keyring) Put(ctx context.Context, c credential.Credential) error {
	sealed, err := Seal(k, c)
	if err != nil {
		return err
	}
	return k.db.Write(ctx, func(tx *store.Tx) error { return tx.PutCredential(ctx, c.Name, sealed) })
}

// Stored returns the installation's credentials, ordered by name.
func (k *Keyring) Stored(ctx context.Context, db store.Reader) (credential.Set, error) {
	rows, err := db.Credentials(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the stored credentials: %w", err)
	}
	set := make(credential.Set, len(rows))
	for i, row := range rows {
		set[i], err = Open[credential.Credential](k, row.Sealed)
		if err != nil {
			return nil, run.Invalidf("the credential %q: %v", row.Name, err)
		}
	}
	return set, nil
}
