package keyring

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// addSecret stores the value of a variable for sandboxes and MCP servers.
func (k *Keyring) addSecret(ctx context.Context, c credential.Credential) (credential.Credential, error) {
	name := strings.ToUpper(c.Name)
	if c != (credential.Credential{Provider: credential.Secret, Name: c.Name, Key: c.Key}) {
		return credential.Credential{}, run.Invalidf("a secret has only a name and a value: leave out the other flags")
	}
	if !run.IsVariableName(name) {
		return credential.Credential{}, run.Invalidf("%q cannot be a secret's name: use that of its variable, with letters, digits and _ only", run.Headline(c.Name, 40))
	}
	if err := run.ValidateSecret(name, c.Key); err != nil {
		return credential.Credential{}, err
	}
	if err := k.Put(ctx, c); err != nil {
		return credential.Credential{}, fmt.Errorf("store the secret %s: %w", name, err)
	}
	return c.Public(), nil
}

// Secrets finds the values of one run's secrets.
type Secrets struct {
	caller, stored credential.Set
	getenv         func(string) string
	// callerOnly names the secrets that must be the caller's own. A member could otherwise read any stored one by naming it.
	callerOnly []string
}

// Secrets returns the secrets that a run can get. brought are the keys of whoever asks now, and come before those that are kept for the run.
func (k *Keyring) Secrets(ctx context.Context, db store.Reader, r run.Run, brought credential.Set) (Secrets, error) {
	kept, err := k.kept(ctx, db, r.ChainID)
	if err != nil {
		return Secrets{}, err
	}
	stored, err := k.Stored(ctx, db)
	if err != nil {
		return Secrets{}, err
	}
	secrets := Secrets{caller: slices.Concat(brought, kept), stored: stored, getenv: k.getenv}
	if r.ActingUserID != run.Owner {
		secrets.callerOnly = r.Terms.Environment.Secrets
	}
	return secrets, nil
}

// Value returns a secret's value, or "" if it has none that can be masked. Only for the team file is the server's environment read.
func (s Secrets) Value(name string, fromTeam bool) string {
	value := s.find(name, fromTeam)
	if run.ValidateSecret(name, value) != nil {
		return ""
	}
	return value
}

func (s Secrets) find(name string, fromTeam bool) string {
	value := s.caller.Secret(name)
	if value != "" || slices.Contains(s.callerOnly, name) {
		return value
	}
	value = s.stored.Secret(name)
	if value == "" && fromTeam {
		return s.getenv(name)
	}
	return value
}

// Check refuses a request that names a secret which has no usable value.
func (s Secrets) Check(names []string) error {
	for _, name := range names {
		value := s.find(name, false)
		switch {
		case value == "" && slices.Contains(s.callerOnly, name):
			return run.Invalidf("the secret %s has no value: export it in your shell. A member's run gets a stored secret only through a repo that the owner trusts", name)
		case value == "":
			return run.Invalidf("the secret %s has no value: export it in your shell, or store it with `dispatch credentials set %[1]s --provider secret`", name)
		}
		if err := run.ValidateSecret(name, value); err != nil {
			return err
		}
	}
	return nil
}
