package keyring

import (
	"context"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Resolved is a model with the credential by which a run reaches it.
type Resolved struct {
	Model run.Model
	credential.Credential
	// Source says where the credential came from, for the run's log.
	Source string
}

// LimitID returns the id under which a rate limit is stored. Providers limit each model of an account by itself.
func (r Resolved) LimitID() string { return r.ID() + " " + r.Model.Name() }

// Resolve returns the credentials of a run's own model, and then those of its fallbacks.
// It makes no network call, so an OAuth token may have expired: Current refreshes it.
func (k *Keyring) Resolve(ctx context.Context, db store.Reader, r run.Run) ([]Resolved, error) {
	if r.OnlyReplays() {
		// The gateway needs a target to know the agent's API. It never calls this one.
		none := credential.Credential{Provider: r.Model.Provider(), Key: "none", BaseURL: "http://recording.invalid"}
		return []Resolved{{Model: r.Model, Credential: none, Source: "a recording"}}, nil
	}
	workspace, err := db.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return nil, err
	}
	ask := Ask{Settings: workspace.Adapters[r.Adapter], KeysOf: r.ChainID, Named: r.Terms.Credential, UserID: r.ActingUserID, Spare: r.SpareCredentials()}
	use := credential.Use{Adapter: r.Adapter, UserID: r.ActingUserID}
	own, err := k.resolveOne(ctx, db, r, ask, use, r.Model)
	if err != nil {
		return nil, err
	}
	all := []Resolved{own}

	use.Fallback = true
	for _, fallback := range r.Fallbacks {
		var model run.Model
		ask.Named, model = fallback.Split()
		ask.OnlyNamed = ask.Named != ""
		next, err := k.resolveOne(ctx, db, r, ask, use, model)
		if run.IsInvalid(err) && r.Status == run.Running {
			continue // A live agent goes on without a fallback whose credential has been removed.
		}
		if run.IsInvalid(err) {
			return nil, run.Invalidf("the fallback %s: %v", fallback, err)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, next)
	}
	return all, nil
}

// resolveOne finds the credential for one model of a run.
func (k *Keyring) resolveOne(ctx context.Context, db store.Reader, r run.Run, ask Ask, use credential.Use, model run.Model) (Resolved, error) {
	use.Provider = model.Provider()

	// The server may have restarted without a variable that the settings refer to. A chain that has begun then
	// keeps its key, and a live agent goes on with whatever else there is. Any other run is refused.
	if unsetErr := k.checkVariables(r.Adapter, ask.Settings); unsetErr != nil && !ask.OnlyNamed {
		held, found, err := k.heldFor(ctx, db, r, use, model)
		if found || err != nil {
			return held, err
		}
		if r.Status != run.Running {
			return Resolved{}, unsetErr
		}
	}

	sources, err := k.Sources(ctx, db, ask)
	if err != nil {
		return Resolved{}, err
	}
	if match, source, found := sources.For(use); found {
		return Resolved{Model: model, Credential: match, Source: strings.TrimSpace(source + " " + match.Name)}, match.Check()
	}
	if !ask.OnlyNamed {
		held, found, err := k.heldFor(ctx, db, r, use, model)
		if found || err != nil {
			return held, err
		}
	}
	onClaude := use
	onClaude.Adapter = run.Claude
	if _, _, found := sources.For(onClaude); found {
		return Resolved{}, run.KeyMissingf("no API key for %s, only a Claude subscription's token, which Claude Code alone may use: "+
			"give --adapter claude, or set ANTHROPIC_API_KEY", model)
	}
	if ask.Named == "" {
		return Resolved{}, credential.Missing(model)
	}

	named := sources[len(sources)-1].Set[0]
	if named.IsSubscription() {
		return Resolved{}, run.Invalidf("the credential %q is a Claude subscription's token, which serves only its owner's runs and is never a fallback: "+
			"name an API key", ask.Named)
	}
	return Resolved{}, run.Invalidf("the credential %q cannot reach %s on the %s adapter: name another, or choose another model", ask.Named, model, r.Adapter)
}

// heldID returns the id under which Hold stores a chain's keys.
func heldID(chainID string) string { return "server " + chainID }

// Hold stores a copy of those of a chain's keys that came from the server's environment, so that the chain survives a
// restart of the server in an environment without them. Keys from other sources are stored already.
func (k *Keyring) Hold(ctx context.Context, tx *store.Tx, chainID string, resolved []Resolved) error {
	var keys credential.Set
	for _, one := range resolved {
		if !one.Ambient && (one.Source == credential.FromServer || one.Source == credential.FromOverride) {
			keys = append(keys, one.Credential)
		}
	}
	return k.Keep(ctx, tx, heldID(chainID), keys, "")
}

// heldFor returns the key that Hold has stored for a run's chain, if there is one that suits the model.
func (k *Keyring) heldFor(ctx context.Context, db store.Reader, r run.Run, use credential.Use, model run.Model) (Resolved, bool, error) {
	held, err := k.kept(ctx, db, heldID(r.ChainID))
	if err != nil {
		return Resolved{}, false, err
	}
	key, found := held.For(use)
	return Resolved{Model: model, Credential: key, Source: credential.FromServer}, found, nil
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
