package models

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
)

// access is a credential, and the way in which a run would come to use it.
type access struct {
	key    credential.Credential
	source string
	// byName is set for a stored credential that a run only gets if it names it.
	byName bool
}

// List returns the models that a user can run, with their own keys and those of the server.
// With all, it adds the catalogue's models that there is no credential for.
func (s *Service) List(ctx context.Context, userID string, keys credential.Set, all bool) (catalog.Listing, error) {
	sources, err := s.Keys.Sources(ctx, s.DB.Reader, keyring.Ask{UserID: userID, Keys: keys})
	if err != nil {
		return catalog.Listing{}, err
	}
	var accesses []access
	for _, provider := range run.Providers {
		found := accessesTo(provider, sources, userID)
		if len(found) == 0 && all {
			found = []access{{key: credential.Credential{Provider: provider}}}
		}
		accesses = append(accesses, found...)
	}

	models := make([][]catalog.Listed, len(accesses))
	problems := make([]string, len(accesses))
	var asking sync.WaitGroup
	for i, one := range accesses {
		asking.Go(func() { models[i], problems[i] = s.modelsOf(ctx, one, userID) })
	}
	asking.Wait()
	return catalog.Listing{
		Source:   s.Catalog.Source,
		Date:     s.Catalog.Date,
		Models:   append([]catalog.Listed{}, slices.Concat(models...)...),
		Problems: slices.DeleteFunc(problems, func(problem string) bool { return problem == "" }),
	}, nil
}

// accessesTo returns the credential that a user's run on a provider gets, and then the stored ones that lead to other servers.
func accessesTo(provider run.Provider, sources keyring.Sources, userID string) []access {
	use := credential.Use{Provider: provider, Adapter: run.Claude, UserID: userID}
	var found []access
	for _, source := range sources {
		for _, key := range source.Set {
			sameServer := func(earlier access) bool {
				return earlier.key.BaseURL == key.BaseURL && earlier.key.Region == key.Region
			}
			reachable := len(found) == 0 || key.Name != ""
			if key.Serves(use) && reachable && !slices.ContainsFunc(found, sameServer) {
				found = append(found, access{key: key, source: source.Name, byName: len(found) > 0})
			}
		}
	}
	return found
}

// modelsOf lists the models behind one credential. A server of the user's choosing is asked, and any other is taken to serve
// the catalogue's. problem says why a server could not be asked.
func (s *Service) modelsOf(ctx context.Context, through access, userID string) (listed []catalog.Listed, problem string) {
	provider := through.key.Provider
	add := func(model run.Model, entry catalog.Entry) {
		entry.Efforts = entry.UsableEfforts(model)
		one := catalog.Listed{Model: model, ShortName: catalog.ShortName(model), Entry: entry}
		one.Key = strings.TrimSpace(through.source + " " + through.key.Name)
		if through.byName {
			one.Credential = through.key.Name
		}
		listed = append(listed, one)
	}

	if through.key.BaseURL != "" && !provider.IsCloud() {
		served, err := s.lists.Of(ctx, s.upstreamOf(through.key, through.source, userID))
		if err != nil {
			problem = fmt.Sprintf("The server for %s gave no list of its own models: %v.", provider, err)
		}
		for _, one := range served {
			add(one.Model, s.entryOf(one.Model, served))
		}
		// A proxy for Anthropic or Gemini serves that maker's models, even if it does not list them.
		if len(served) > 0 || provider == run.OpenAI {
			return listed, problem
		}
	}
	for _, model := range s.Catalog.Current(provider, through.key.Region, time.Now()) {
		add(model, s.Catalog.Lookup(model))
	}
	return listed, problem
}
