// Package models joins what three sources know of a model: the catalogue, the credentials, and the endpoint itself.
// It builds the targets of a run's gateway (models.go), and lists the models that a user can run (list.go).
package models

import (
	"context"
	"log/slog"
	"path"
	"slices"
	"sync"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway"
	"github.com/dispatch/dispatch/internal/gateway/upstream"
	"github.com/dispatch/dispatch/internal/store"
)

// Service is one host's. It is safe for concurrent use.
type Service struct {
	DB      *store.Store
	Keys    *keyring.Keyring
	Runs    *runs.Service
	Catalog *catalog.Catalog

	signIns upstream.SignIns
	lists   upstream.Lists
}

// Plan is how a run reaches its models.
type Plan struct {
	// Targets are the run's own model and then its fallbacks.
	Targets []gateway.Target
	// ContextTokens is the size of the own model's context, if the user's file or the endpoint states it.
	ContextTokens int
}

// UsesCloud reports whether a cloud may serve any of the run's calls.
func (p Plan) UsesCloud() bool {
	return slices.ContainsFunc(p.Targets, func(target gateway.Target) bool { return target.Model.Provider().IsCloud() })
}

// PlanFor resolves a run's credentials, and finds out what it can about its models. If the run had only a default model,
// that may change, so it returns the run too. The error is a *run.InvalidError if a credential is missing.
func (s *Service) PlanFor(ctx context.Context, r run.Run) (Plan, run.Run, error) {
	resolved, err := s.Keys.Resolve(ctx, s.DB.Reader, r)
	if err != nil {
		return Plan{}, r, err
	}
	served := make([][]upstream.Served, len(resolved))
	targets := make([]gateway.Target, len(resolved))
	var asking sync.WaitGroup
	for i, one := range resolved {
		targets[i] = gateway.Target{Upstream: s.upstreamOf(one.Credential, one.Source, r.ActingUserID), Source: one.Source}
		if s.worthAsking(one) && !r.OnlyReplays() {
			asking.Go(func() { served[i] = s.servedBy(ctx, targets[i].Upstream) })
		}
	}
	asking.Wait()

	if r.ModelUnconfirmed {
		model, why := pick(r.Model, served[0])
		if r, err = s.Runs.ConfirmModel(ctx, r, model, why); err != nil {
			return Plan{}, r, err
		}
		resolved[0].Model = model
	}
	for i, one := range resolved {
		targets[i].Model = one.Model
		targets[i].LimitID = one.LimitID()
		targets[i].Entry = s.entryOf(one.Model, served[i])
	}
	return Plan{Targets: targets, ContextTokens: s.statedEntry(r.Model, served[0]).Context}, r, nil
}

// servedBy returns the models that an endpoint lists. Many list none, which is no error.
func (s *Service) servedBy(ctx context.Context, endpoint upstream.Config) []upstream.Served {
	served, err := s.lists.Of(ctx, endpoint)
	if err != nil {
		slog.Debug("an endpoint does not list its models", "error", err)
	}
	return served
}

// worthAsking reports whether a target's endpoint may know more about its model than the catalogue does.
func (s *Service) worthAsking(target keyring.Resolved) bool {
	if target.Model.Provider() == run.OpenAI {
		// OpenAI's own list has no limits. Any other server may run a known model with a smaller context.
		return target.BaseURL != ""
	}
	return s.Catalog.Lookup(target.Model).Context == 0 && !target.Model.Provider().IsCloud()
}

// entryOf returns all that is known of a model: what is stated of it, completed by the catalogue.
func (s *Service) entryOf(model run.Model, served []upstream.Served) catalog.Entry {
	return s.statedEntry(model, served).Or(s.Catalog.BuiltInEntry(model))
}

// statedEntry returns what the user's file says of a model, completed by what its endpoint says.
func (s *Service) statedEntry(model run.Model, served []upstream.Served) catalog.Entry {
	entry := s.Catalog.UserEntry(model)
	if i := slices.IndexFunc(served, func(one upstream.Served) bool { return one.Model == model }); i >= 0 {
		return entry.Or(served[i].Entry)
	}
	if len(served) == 1 {
		// A server with one model, such as llama.cpp, answers to any name.
		return entry.Or(catalog.Entry{Traits: served[0].Traits})
	}
	return entry
}

// pick returns the default model if an endpoint serves it, under any name, and otherwise the first that it lists.
func pick(usual run.Model, served []upstream.Served) (model run.Model, why string) {
	for _, one := range served {
		if path.Base(one.Model.Name()) == usual.Name() {
			return one.Model, "the default"
		}
	}
	switch len(served) {
	case 0:
		return usual, "the default, since the endpoint lists no models"
	case 1:
		return served[0].Model, "which is what the endpoint serves"
	default:
		return served[0].Model, "the first that the endpoint lists; `dispatch models` has the others"
	}
}

// upstreamOf says how a user's requests are sent with a credential from a source.
func (s *Service) upstreamOf(key credential.Credential, source, userID string) upstream.Config {
	config := upstream.Config{Credential: key, SignIns: &s.signIns}
	if key.Refresh != nil {
		config.Renew = func(ctx context.Context) (string, error) { return s.Keys.Current(ctx, key) }
	}
	// A base URL that a member sent with their own key must not lead into the server's private network.
	// The owner's may, also in a run with a member's rights, such as a later round of the owner's pull request.
	fromMember := source == credential.FromCaller && userID != run.Owner && key.SuppliedBy != run.Owner
	config.PublicOnly = fromMember && key.BaseURL != ""
	return config
}
