package keyring

import (
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// Ask has the parts of a request that decide which credentials it can use.
type Ask struct {
	// UserID is the user for whom the run acts.
	UserID string
	// Settings are the workspace's settings for the run's adapter.
	Settings team.AdapterSettings
	// Keys are the caller's own. If there are none, the keys that are stored under the id KeysOf are used.
	Keys   credential.Set
	KeysOf string
	// Named is the name of a stored credential. If it is set, only the adapter's override can take precedence over it,
	// and with OnlyNamed not even that.
	Named     string
	OnlyNamed bool
	// Spare names stored credentials that the run lists as fallbacks. They serve its own model only if no other can.
	Spare []string
}

// Source is one of the places in which credentials are looked for, with the credentials that it has.
type Source struct {
	Name string
	credential.Set
	// OnRequest is set if the credentials serve only a run that names their cloud, and never decide a default.
	OnRequest bool
}

// Sources are the places in which credentials are looked for, in order of precedence.
type Sources []Source

// For returns the first credential that may be used, and the name of its source.
func (s Sources) For(use credential.Use) (match credential.Credential, source string, found bool) {
	for _, candidate := range s {
		if match, found := candidate.For(use); found {
			return match, candidate.Name, true
		}
	}
	return credential.Credential{}, "", false
}

// Configured returns the sources without those that serve only on request.
func (s Sources) Configured() Sources {
	return slices.DeleteFunc(slices.Clone(s), func(source Source) bool { return source.OnRequest })
}

// Sources lists the adapter's override, the caller's keys, the credential store, and the server's environment.
// All but the caller's keys count as supplied by the owner, who alone can set them.
func (k *Keyring) Sources(ctx context.Context, db store.Reader, ask Ask) (Sources, error) {
	override := Source{Name: credential.FromOverride, Set: k.Override(ask.Settings)}
	stored, err := k.Stored(ctx, db)
	if err != nil {
		return nil, err
	}
	stored = stored.SuppliedBy(run.Owner)

	if ask.Named != "" {
		named := slices.DeleteFunc(stored, func(c credential.Credential) bool { return !strings.EqualFold(c.Name, ask.Named) })
		if len(named) == 0 {
			return nil, run.Invalidf("there is no stored credential %q: `dispatch credentials ls` lists them", ask.Named)
		}
		if ask.OnlyNamed {
			return Sources{{Name: credential.FromStore, Set: named}}, nil
		}
		return Sources{override, {Name: credential.FromStore, Set: named}}, nil
	}

	callerKeys := ask.Keys
	if len(callerKeys) == 0 && ask.KeysOf != "" {
		callerKeys, err = k.kept(ctx, db, ask.KeysOf)
		if err != nil {
			return nil, err
		}
	}
	var regular, spare credential.Set
	for _, c := range stored {
		if slices.Contains(ask.Spare, c.Name) {
			spare = append(spare, c)
		} else {
			regular = append(regular, c)
		}
	}
	sources := Sources{
		override,
		{Name: credential.FromCaller, Set: callerKeys.Plain()},
		{Name: credential.FromStore, Set: regular},
		{Name: credential.FromServer, Set: credential.FromEnv(k.getenv).SuppliedBy(run.Owner)},
		{Name: credential.FromStore, Set: spare},
	}
	if ask.UserID == run.Owner {
		sources = append(sources, Source{Name: credential.FromServer, Set: credential.AmbientFromEnv(k.getenv), OnRequest: true})
	}
	return sources, nil
}

// Override returns the credentials that an adapter's settings give as environment variables.
func (k *Keyring) Override(settings team.AdapterSettings) credential.Set {
	return credential.FromEnv(func(name string) string { return k.expand(settings.Env[name]) }).SuppliedBy(run.Owner)
}
