// Package keyring resolves the credential of a run, and keeps a caller's key sealed at rest.
package keyring

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"

	"github.com/dispatch/dispatch/internal/credential"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Keyring resolves the credential of a run.
type Keyring struct {
	server credential.Set
	aead   cipher.AEAD
}

// New takes the server's own credentials, and the random secret that seals callers' keys.
func New(server credential.Set, secret string) (*Keyring, error) {
	key := sha256.Sum256([]byte(secret))
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &Keyring{server: server, aead: aead}, err
}

// Server returns the server's own credentials.
func (k *Keyring) Server() credential.Set { return k.server }

// Keep stores the one credential of the caller's that a chain needs, if there is one, until the chain ends.
func (k *Keyring) Keep(ctx context.Context, tx *store.Tx, r run.Run, caller credential.Set) error {
	c, ok := caller.For(r.Choice)
	if !ok {
		return nil
	}
	plain, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return tx.PutCallerKey(ctx, r.ChainID, base64.StdEncoding.EncodeToString(k.aead.Seal(nil, nil, plain, nil)))
}

// Resolve returns a run's credential and where it came from: the caller's first, then the server's.
func (k *Keyring) Resolve(ctx context.Context, db store.Reader, r run.Run) (c credential.Credential, source string, err error) {
	sealed, err := db.CallerKey(ctx, r.ChainID)
	if err != nil {
		return c, "", err
	}
	if sealed != "" {
		if c, err = k.open(sealed); err != nil {
			err = run.Invalidf("the caller's key cannot be decrypted, because the server's secret has changed: send the task again")
		}
		return c, credential.FromCaller, err
	}
	if c, ok := k.server.For(r.Choice); ok {
		return c, credential.FromServer, nil
	}
	return c, "", credential.Missing(r.Model)
}

func (k *Keyring) open(sealed string) (c credential.Credential, err error) {
	data, err := base64.StdEncoding.DecodeString(sealed)
	if err != nil {
		return c, err
	}
	if data, err = k.aead.Open(nil, nil, data, nil); err != nil {
		return c, err
	}
	err = json.Unmarshal(data, &c)
	return c, err
}
