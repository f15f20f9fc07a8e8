package runs

import (
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/teamfile"
)

// CheckFallbacks refuses a team file in which an agent's fallback names nothing that exists.
// Otherwise the mistake would show only as a warning on each run, and the agent would have no fallback in an outage.
func (s *Service) CheckFallbacks(ctx context.Context, wanted teamfile.Team) error {
	for _, workspace := range wanted {
		for _, agent := range workspace.Agents {
			for _, fallback := range agent.Fallbacks {
				err := s.checkFallback(ctx, fallback)
				if run.IsInvalid(err) {
					return run.Invalidf("the fallback %s of the agent %s: %v", fallback, agent.Name, err)
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *Service) checkFallback(ctx context.Context, fallback run.Fallback) error {
	if fallback.IsNone() {
		return nil
	}
	stored, err := s.Keys.Stored(ctx, s.DB.Reader)
	if err != nil {
		return err
	}
	if fallback.IsWord() {
		_, _, err := readFallbackWord(fallback, stored)
		return err
	}
	name, _ := fallback.Split()
	isNamed := func(candidate credential.Credential) bool { return strings.EqualFold(candidate.Name, name) }
	if name != "" && !slices.ContainsFunc(stored, isNamed) {
		return run.Invalidf("there is no stored credential %q: store it first with `dispatch credentials set`", name)
	}
	return nil
}

// readFallbackWord says what a fallback of one word means. For a stored credential it returns its name and its provider,
// for a provider only that, and for a model's short name neither.
func readFallbackWord(fallback run.Fallback, stored credential.Set) (name string, provider run.Provider, err error) {
	word := strings.ToLower(string(fallback))
	i := slices.IndexFunc(stored, func(candidate credential.Credential) bool { return candidate.Name == word })
	switch {
	case i >= 0 && slices.Contains(run.Providers, stored[i].Provider):
		return word, stored[i].Provider, nil
	case run.IsShortName(word):
		return "", "", nil
	case slices.Contains(run.Providers, run.Provider(word)):
		return "", run.Provider(word), nil
	}
	return "", "", run.Invalidf("it is no stored credential, provider or short name: write PROVIDER/NAME, or see `dispatch credentials ls`")
}
