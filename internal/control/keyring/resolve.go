package keyring

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// Ask is what decides which credentials a run can draw on.
type Ask struct {
	Settings team.AdapterSettings
	// Keys are the caller's. If there are none, those kept under KeysOf stand in.
	Keys   credential.Set
	KeysOf string
	// Named is a stored credential that takes the place of all but the adapter's override.
	Named string
}

// Source is one step of the order in which credentials are looked for.
type Source struct {
	Name string
	credential.Set
}

// Sources lists where credentials come from, the one that wins first.
func (k *Keyring) Sources(ctx context.Context, db store.Reader, ask Ask) (sources []Source, err error) {
	override := Source{credential.FromOverride, k.Override(ask.Settings)}
	stored, err := k.Stored(ctx, db)
	if err != nil {
		return nil, err
	}
	if ask.Named != "" {
		if stored = slices.DeleteFunc(stored, func(c credential.Credential) bool { return !strings.EqualFold(c.Name, ask.Named) }); len(stored) == 0 {
			return nil, run.Invalidf("there is no stored credential %q: `dispatch credentials ls` lists them", ask.Named)
		}
		return []Source{override, {credential.FromStore, stored}}, nil
	}
	if len(ask.Keys) == 0 && ask.KeysOf != "" {
		ask.Keys, err = k.kept(ctx, db, ask.KeysOf)
	}
	return []Source{override, {credential.FromCaller, ask.Keys}, {credential.FromStore, stored}, {credential.FromServer, credential.FromEnv(k.getenv)}}, err
}

// Override is the credentials among an adapter's variables.
func (k *Keyring) Override(settings team.AdapterSettings) credential.Set {
	return credential.FromEnv(func(name string) string { return k.expand(settings.Env[name]) })
}

// Resolve returns a run's credential, and where it came from. It calls no provider: Current does.
func (k *Keyring) Resolve(ctx context.Context, db store.Reader, r run.Run) (c credential.Credential, source string, err error) {
	workspace, err := db.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return c, "", err
	}
	settings := workspace.Adapters[r.Adapter]
	if unset := k.checkVariables(r.Adapter, settings); unset != nil {
		// The server may have restarted without the variable. A chain then keeps its key, and a live agent goes on.
		held, err := k.kept(ctx, db, heldID(r.ChainID))
		if err != nil {
			return c, "", err
		}
		if c, ok := held.For(r.Choice); ok {
			return c, credential.FromServer, nil
		}
		if r.Status != run.Running {
			return c, "", unset
		}
	}
	sources, err := k.Sources(ctx, db, Ask{Settings: settings, KeysOf: r.ChainID, Named: r.Terms.Credential})
	if err != nil {
		return c, "", err
	}
	for _, source := range sources {
		if c, ok := source.For(r.Choice); ok {
			return c, strings.TrimSpace(source.Name + " " + c.Name), c.Check()
		}
	}
	held, err := k.kept(ctx, db, heldID(r.ChainID))
	if c, ok := held.For(r.Choice); ok || err != nil {
		return c, credential.FromServer, err
	}
	if r.Terms.Credential != "" {
		return c, "", run.Invalidf("the credential %q cannot reach %s on the %s adapter: name another, or choose another model", r.Terms.Credential, r.Model, r.Adapter)
	}
	return c, "", credential.Missing(r.Model)
}

func heldID(chainID string) string { return "server " + chainID }

// Hold keeps a key from the server's environment with a chain, so that the chain survives a restart into an environment without it.
func (k *Keyring) Hold(ctx context.Context, tx *store.Tx, chainID string, c credential.Credential, source string) error {
	if source != credential.FromServer && source != credential.FromOverride {
		return nil
	}
	return k.Keep(ctx, tx, heldID(chainID), credential.Set{c}, "")
}

// Forget deletes all the keys that are kept for a chain.
func (k *Keyring) Forget(ctx context.Context, tx *store.Tx, chainID string) error {
	return cmp.Or(tx.DeleteCallerKey(ctx, chainID), tx.DeleteCallerKey(ctx, heldID(chainID)))
}
