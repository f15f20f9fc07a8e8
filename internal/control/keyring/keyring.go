// Package keyring holds every secret that Dispatch stores, encrypted, and resolves the credential of a run.
package keyring

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Keyring is safe for concurrent use.
type Keyring struct {
	db     *store.Store
	getenv func(string) string
	aead   cipher.AEAD
}

// New takes the server's environment, and the random secret from which the encryption key follows.
func New(db *store.Store, getenv func(string) string, secret string) (*Keyring, error) {
	key := sha256.Sum256([]byte(secret))
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &Keyring{db: db, getenv: getenv, aead: aead}, err
}

// Seal encrypts a value for the database.
func Seal[T any](k *Keyring, value T) (string, error) {
	plain, err := json.Marshal(value)
	return base64.StdEncoding.EncodeToString(k.aead.Seal(nil, nil, plain, nil)), err
}

// Open decrypts what Seal wrote.
func Open[T any](k *Keyring, sealed string) (value T, err error) {
	data, err := base64.StdEncoding.DecodeString(sealed)
	if err == nil {
		data, err = k.aead.Open(nil, nil, data, nil)
	}
	if err != nil {
		return value, run.Invalidf("a stored secret cannot be decrypted, because the server's own has changed: " +
			"restore the file `secret` in the data folder (or DISPATCH_SECRET), or store the credential again")
	}
	err = json.Unmarshal(data, &value)
	return value, err
}

// Keep stores a caller's keys under an id, or else copies those that are kept under another.
// Whoever owns the id deletes them when it ends.
func (k *Keyring) Keep(ctx context.Context, tx *store.Tx, id string, caller credential.Set, from string) error {
	if len(caller) == 0 {
		if from == "" {
			return nil
		}
		return tx.CopyCallerKey(ctx, from, id)
	}
	sealed, err := Seal(k, caller.Plain())
	if err != nil {
		return err
	}
	return tx.PutCallerKey(ctx, id, sealed)
}

func (k *Keyring) kept(ctx context.Context, db store.Reader, id string) (credential.Set, error) {
	sealed, err := db.CallerKey(ctx, id)
	if err != nil || sealed == "" {
		return nil, err
	}
	return Open[credential.Set](k, sealed)
}
