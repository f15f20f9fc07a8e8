package keyring

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// Ask has the parts of a request that decide which credentials it can use.
type Ask struct {
	// Settings are the workspace's settings for the run's adapter.
	Settings team.AdapterSettings
	// Keys are the caller's own. If there are none, the keys that are stored under the id KeysOf are used.
	Keys   credential.Set
	KeysOf string
	// Named is the name of a stored credential. If it is set, only the adapter's override can take precedence over it.
	Named string
}

// Source is one of the places in which credentials are looked for, with the credentials that it has.
type Source struct {
	Name string
	credential.Set
}

// Sources lists the places in which credentials are looked for, in order of precedence: the adapter's override,
// the caller's keys, the credential store, and the server's environment.
func (k *Keyring) Sources(ctx context.Context, db store.Reader, ask Ask) ([]Source, error) {
	override := Source{Name: credential.FromOverride, Set: k.Override(ask.Settings)}
	stored, err := k.Stored(ctx, db)
	if err != nil {
		return nil, err
	}

	if ask.Named != "" {
		named := slices.DeleteFunc(stored, func(c credential.Credential) bool { return !strings.EqualFold(c.Name, ask.Named) })
		if len(named) == 0 {
			return nil, run.Invalidf("there is no stored credential %q: `dispatch credentials ls` lists them", ask.Named)
		}
		return []Source{override, {Name: credential.FromStore, Set: named}}, nil
	}

	callerKeys := ask.Keys
	if len(callerKeys) == 0 && ask.KeysOf != "" {
		callerKeys, err = k.kept(ctx, db, ask.KeysOf)
		if err != nil {
			return nil, err
		}
	}
	return []Source{
		override,
		{Name: credential.FromCaller, Set: callerKeys},
		{Name: credential.FromStore, Set: stored},
		{Name: credential.FromServer, Set: credential.FromEnv(k.getenv)},
	}, nil
}

// Override returns the credentials that an adapter's settings give as environment variables.
func (k *Keyring) Override(settings team.AdapterSettings) credential.Set {
	return credential.FromEnv(func(name string) string { return k.expand(settings.Env[name]) })
}

// Resolve returns a run's credential, and the name of its source for the run's log.
// It makes no network call, so an OAuth token may have expired: Current refreshes it.
func (k *Keyring) Resolve(ctx context.Context, db store.Reader, r run.Run) (credential.Credential, string, error) {
	var none credential.Credential
	workspace, err := db.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return none, "", err
	}
	settings := workspace.Adapters[r.Adapter]

	// The server may have restarted without a variable that the settings refer to. A chain that has begun then
	// keeps its key, and a live agent goes on with whatever else there is. Any other run is refused.
	if unsetErr := k.checkVariables(r.Adapter, settings); unsetErr != nil {
		held, found, err := k.heldFor(ctx, db, r)
		if err != nil {
			return none, "", err
		}
		if found {
			return held, credential.FromServer, nil
		}
		if r.Status != run.Running {
			return none, "", unsetErr
		}
	}

	sources, err := k.Sources(ctx, db, Ask{Settings: settings, KeysOf: r.ChainID, Named: r.Terms.Credential})
	if err != nil {
		return none, "", err
	}
	for _, source := range sources {
		if match, found := source.For(r.Choice); found {
			return match, strings.TrimSpace(source.Name + " " + match.Name), match.Check()
		}
	}

	held, found, err := k.heldFor(ctx, db, r)
	if err != nil {
		return none, "", err
	}
	if found {
		return held, credential.FromServer, nil
	}
	if r.Terms.Credential != "" {
		return none, "", run.Invalidf("the credential %q cannot reach %s on the %s adapter: name another, or choose another model", r.Terms.Credential, r.Model, r.Adapter)
	}
	return none, "", credential.Missing(r.Model)
}

// heldID returns the id under which Hold stores a chain's key.
func heldID(chainID string) string { return "server " + chainID }

// Hold stores a copy of a chain's key if that came from the server's environment, so that the chain survives a
// restart of the server in an environment without it. Keys from other sources are stored already.
func (k *Keyring) Hold(ctx context.Context, tx *store.Tx, chainID string, key credential.Credential, source string) error {
	if source != credential.FromServer && source != credential.FromOverride {
		return nil
	}
	return k.Keep(ctx, tx, heldID(chainID), credential.Set{key}, "")
}

// heldFor returns the key that Hold has stored for a run's chain, if there is one and it suits the run's model.
func (k *Keyring) heldFor(ctx context.Context, db store.Reader, r run.Run) (key credential.Credential, found bool, err error) {
	held, err := k.kept(ctx, db, heldID(r.ChainID))
	if err != nil {
		return key, false, err
	}
	key, found = held.For(r.Choice)
	return key, found, nil
}

// Forget deletes the keys that Keep and Hold have stored for a chain.
func (k *Keyring) Forget(ctx context.Context, tx *store.Tx, chainID string) error {
	for _, id := range []string{chainID, heldID(chainID)} {
		if err := tx.DeleteCallerKey(ctx, id); err != nil {
			return fmt.Errorf("delete the keys of run %s: %w", run.ShortID(chainID), err)
		}
	}
	return nil
}
