// Package keyring encrypts every secret that Dispatch stores, and decides which credential a run uses.
package keyring

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Keyring stores and resolves credentials. It is safe for concurrent use.
type Keyring struct {
	db     *store.Store
	getenv func(string) string
	aead   cipher.AEAD
}

// New returns a keyring. getenv reads the server's environment. The encryption key is derived from secret, which must be random.
func New(db *store.Store, getenv func(string) string, secret string) (*Keyring, error) {
	key := sha256.Sum256([]byte(secret))
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, fmt.Errorf("set up encryption: %w", err)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, fmt.Errorf("set up encryption: %w", err)
	}
	return &Keyring{db: db, getenv: getenv, aead: aead}, nil
}

// Seal encodes a value as JSON, and encrypts it into a text that can be stored in the database.
func Seal[T any](k *Keyring, value T) (string, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return "", fmt.Errorf("encode a secret: %w", err)
	}
	return base64.StdEncoding.EncodeToString(k.aead.Seal(nil, nil, plain, nil)), nil
}

// Open decrypts and decodes what Seal returned.
func Open[T any](k *Keyring, sealed string) (T, error) {
	var value T
	plain, err := k.decrypt(sealed)
	if err != nil {
		return value, run.Invalidf("a stored secret cannot be decrypted, because the server's own has changed: " +
			"restore the file `secret` in the data folder (or DISPATCH_SECRET), or store the credential again")
	}
	if err := json.Unmarshal(plain, &value); err != nil {
		return value, fmt.Errorf("decode a stored secret: %w", err)
	}
	return value, nil
}

func (k *Keyring) decrypt(sealed string) ([]byte, error) {
	encrypted, err := base64.StdEncoding.DecodeString(sealed)
	if err != nil {
		return nil, err
	}
	return k.aead.Open(nil, nil, encrypted, nil)
}

// Keep stores a caller's keys under the id of the chain, goal or other thing that needs them. If the caller brought
// no keys, it copies those that are stored under copyFrom, if that is set. Whatever owns the id must delete the keys when it ends.
func (k *Keyring) Keep(ctx context.Context, tx *store.Tx, id string, keys credential.Set, copyFrom string) error {
	if len(keys) == 0 {
		if copyFrom == "" {
			return nil
		}
		return tx.CopyCallerKey(ctx, copyFrom, id)
	}
	sealed, err := Seal(k, keys.Plain())
	if err != nil {
		return err
	}
	return tx.PutCallerKey(ctx, id, sealed)
}

// kept returns the keys that Keep has stored under an id, or none.
func (k *Keyring) kept(ctx context.Context, db store.Reader, id string) (credential.Set, error) {
	sealed, err := db.CallerKey(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("read the stored keys: %w", err)
	}
	if sealed == "" {
		return nil, nil
	}
	return Open[credential.Set](k, sealed)
}
