package runs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// clouds are the providers that can serve a model in place of its maker, the preferred one first.
var clouds = []run.Provider{run.Bedrock, run.Vertex, run.Azure}

// chooser completes a run's choice of program and models, by the credentials that the run can use.
type chooser struct {
	*Service
	db  store.Reader
	ask keyring.Ask
	use credential.Use
	// sources are those of the run's own model.
	sources keyring.Sources
}

// completeChoice fills in the adapter, its command and the model of a run where nobody has chosen them, and writes out short names.
// It refuses a model that the adapter cannot use. listedFallbacks says that the request itself has listed the run's fallbacks.
func (s *Service) completeChoice(ctx context.Context, tx SpaceTx, r *run.Run, ask keyring.Ask, listedFallbacks bool) error {
	r.Adapter = cmp.Or(r.Adapter, run.Builtin)
	ask.UserID = r.ActingUserID
	ask.Settings = tx.Workspace.Adapters[r.Adapter]
	ask.Spare = r.SpareCredentials()
	if len(r.Command) == 0 {
		r.Command = ask.Settings.Command
	}
	if r.Adapter == run.ACP && len(r.Command) == 0 {
		return run.Invalidf("the acp adapter needs an agent to run: give --acp (in JSON, \"command\") a command line, or one of %s", strings.Join(acpagent.Presets(), ", "))
	}

	c := chooser{Service: s, db: tx.Reader, ask: ask, use: credential.Use{Adapter: r.Adapter, UserID: r.ActingUserID}}
	if r.Model == "" || hasShortName(r.Model) || len(r.Fallbacks) > 0 {
		var err error
		if c.sources, err = s.Keys.Sources(ctx, tx.Reader, ask); err != nil {
			return err
		}
	}
	if err := c.completeModel(r); err != nil {
		return err
	}
	return c.completeFallbacks(ctx, r, listedFallbacks)
}

func (c chooser) completeModel(r *run.Run) error {
	apis := apisOf(r.Choice)
	r.ModelUnconfirmed = false
	if r.Model == "" {
		r.Model = c.defaultModel(r.Adapter, apis)
		key, _ := c.credentialFor(c.sources, r.Model.Provider())
		r.ModelUnconfirmed = key.Provider == run.OpenAI && key.BaseURL != ""
		return nil
	}

	model, err := c.expand(r.Model, c.sources)
	if err != nil {
		return err
	}
	if !slices.Contains(apis, model.API()) {
		return run.Invalidf("this %s agent cannot use %s: choose a model from %v", r.Adapter, model, apis)
	}
	r.Model = model
	return nil
}

// apisOf lists the APIs that the chosen program speaks, the preferred one first.
func apisOf(choice run.Choice) []run.Provider {
	switch choice.Adapter {
	case run.Claude:
		return []run.Provider{run.Anthropic}
	case run.ACP:
		return acpagent.Resolve(choice.Command).Providers
	default:
		return []run.Provider{run.Anthropic, run.OpenAI, run.Gemini}
	}
}

func (c chooser) credentialFor(sources keyring.Sources, provider run.Provider) (credential.Credential, bool) {
	use := c.use
	use.Provider = provider
	match, _, found := sources.For(use)
	return match, found
}

// defaultModel returns the default model of the first API that there is a key for, going through the sources in order, and
// else that of a cloud. With no credential at all it returns the preferred API's, which the error about the missing key then names.
func (c chooser) defaultModel(adapter run.Adapter, apis []run.Provider) run.Model {
	sources := c.sources.Configured()
	tiers := [][]run.Provider{apis}
	if adapter == run.Builtin {
		// Many people have a Gemini key in their shell for other programs, so it does not outrank the keys of the server.
		tiers = [][]run.Provider{{run.Anthropic, run.OpenAI}, {run.Gemini}}
	}
	for _, tier := range tiers {
		for i := range sources {
			for _, api := range tier {
				if _, found := c.credentialFor(sources[i:i+1], api); found {
					return catalog.Default(api)
				}
			}
		}
	}

	for _, cloud := range clouds {
		preferred := apis
		if cloud == run.Azure && slices.Contains(apis, run.OpenAI) {
			preferred = []run.Provider{run.OpenAI}
		}
		for _, api := range preferred {
			if model, found := c.onProvider(sources, cloud, catalog.Default(api)); found {
				return model
			}
		}
	}
	return catalog.Default(apis[0])
}

// onProvider returns a model as a provider names it, if the sources have a credential for that provider and it serves the model.
func (c chooser) onProvider(sources keyring.Sources, provider run.Provider, model run.Model) (run.Model, bool) {
	key, found := c.credentialFor(sources, provider)
	if !found {
		return "", false
	}
	return c.Catalog.On(provider, key.Region, model)
}

// hasShortName reports whether a model is a short name, by itself or after a provider. On Azure and on OpenAI-compatible
// servers people name their models as they like, so there a name is taken as it is.
func hasShortName(model run.Model) bool {
	namesAreFree := model.Provider() == run.Azure || model.Provider() == run.OpenAI
	return run.IsShortName(string(model)) || (run.IsShortName(model.Name()) && !namesAreFree)
}

// expand writes out a short name. By itself that means the model on its maker's API, or on a cloud if only that is set up.
func (c chooser) expand(model run.Model, sources keyring.Sources) (run.Model, error) {
	if !hasShortName(model) {
		return model.WithProvider(), nil
	}
	if full, bare := catalog.Expand(string(model)); bare {
		for _, provider := range slices.Concat([]run.Provider{full.Provider()}, clouds) {
			if served, found := c.onProvider(sources.Configured(), provider, full); found {
				return served, nil
			}
		}
		return full, nil
	}
	full, _ := catalog.Expand(model.Name())
	return c.move(full, model.Provider(), sources)
}

// move returns the same model on another provider.
func (c chooser) move(model run.Model, provider run.Provider, sources keyring.Sources) (run.Model, error) {
	key, found := c.credentialFor(sources, provider)
	if !found && provider == run.Bedrock {
		return "", credential.Missing(run.ModelOf(provider, model.Plain().Name()))
	}
	moved, served := c.Catalog.On(provider, key.Region, model)
	if !served {
		return "", run.Invalidf("%s is not known on %s: write a model in full, as %s/NAME", model, provider, provider)
	}
	return moved, nil
}

// completeFallbacks writes each fallback out as [CREDENTIAL:]PROVIDER/NAME. One that cannot serve, or that the run already has,
// is refused if the request has listed it. If it comes from the agent or the space it is dropped, and only the first case needs a warning.
func (c chooser) completeFallbacks(ctx context.Context, r *run.Run, listed bool) error {
	written := r.Fallbacks
	r.Fallbacks = nil
	if len(written) == 0 || written[0].IsNone() {
		return nil
	}
	type target struct {
		model        run.Model
		credentialID string
	}
	ownKey, _ := c.credentialFor(c.sources, r.Model.Provider())
	seen := []target{{r.Model, ownKey.ID()}}

	c.use.Fallback = true
	for _, fallback := range written {
		name, model, key, err := c.readFallback(ctx, fallback, *r)
		if err == nil && key.Provider == "" && !listed {
			err = credential.Missing(model)
		}
		if run.IsInvalid(err) && !listed {
			r.Warnings = append(r.Warnings, fmt.Sprintf("The fallback %s, from the agent or the space, is left out: %v.", fallback, err))
			continue
		}
		if run.IsInvalid(err) {
			return run.Invalidf("the fallback %s: %v", fallback, err)
		}
		if err != nil {
			return err
		}
		// Without a key the run is refused later, with the remedy.
		repeats := key.Provider != "" && slices.Contains(seen, target{model, key.ID()})
		if repeats && listed {
			return run.Invalidf("the fallback %s is %s with a key that the run already uses: name another model or credential, or give the run another key with --credential", fallback, model)
		}
		if !repeats {
			seen = append(seen, target{model, key.ID()})
			r.Fallbacks = append(r.Fallbacks, run.FallbackOf(name, model))
		}
	}
	return nil
}

// readFallback returns the name of the stored credential that a fallback names, if any, its model, and the key that it would use.
func (c chooser) readFallback(ctx context.Context, fallback run.Fallback, r run.Run) (name string, model run.Model, key credential.Credential, err error) {
	name, model = fallback.Split()
	var provider run.Provider
	if fallback.IsWord() {
		stored, err := c.Keys.Stored(ctx, c.db)
		if err != nil {
			return "", "", key, err
		}
		name, provider, err = readFallbackWord(fallback, stored)
		if err != nil {
			return "", "", key, err
		}
	}

	if provider != "" && r.ModelUnconfirmed {
		return "", "", key, run.Invalidf("it means the run's own model, which the server at the base URL has yet to name: give --model")
	}

	ask := c.ask
	ask.Named = name
	ask.OnlyNamed = name != ""
	sources, err := c.Keys.Sources(ctx, c.db, ask)
	if err != nil {
		return "", "", key, err
	}
	if provider == "" {
		model, err = c.expand(model, sources)
	} else {
		model, err = c.move(r.Model, provider, sources)
	}
	key, _ = c.credentialFor(sources, model.Provider())
	return strings.ToLower(name), model, key, err
}
