package server

import (
	"net/http"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/store"
)

// credentials never holds a secret: not even the owner can read one back.
func (s *server) credentials(r *http.Request) (credential.Set, error) {
	stored, err := s.Runs.Keys.Stored(r.Context(), s.DB.Reader)
	for i, c := range stored {
		stored[i] = c.Public()
	}
	return stored, err
}

func (s *server) putCredential(r *http.Request, c credential.Credential) (credential.Credential, error) {
	c.Name, c.Key = strings.ToLower(c.Name), strings.TrimSpace(c.Key)
	if err := checkCredential(c); err != nil {
		return credential.Credential{}, err
	}
	return c.Public(), s.Runs.Keys.Put(r.Context(), c)
}

func checkCredential(c credential.Credential) error {
	switch {
	case !directive.Mentionable(c.Name):
		return run.Invalidf("%q cannot be a credential's name: use letters, digits and dashes", c.Name)
	case !slices.Contains([]run.Provider{run.Anthropic, run.OpenAI, run.Gemini, credential.GitHub}, c.Provider):
		return run.Invalidf("unknown provider %q: give --provider anthropic, openai, gemini or github", c.Provider)
	case c.Key == "":
		return run.Invalidf("the secret is empty: pipe it to standard input")
	case c.AppID != "" && c.Provider != credential.GitHub:
		return run.Invalidf("only a GitHub App has an app id: give --provider github, or leave out --app-id")
	case c.Subscription && c.Provider != run.Anthropic:
		return run.Invalidf("only Claude has subscriptions: give --provider anthropic, or leave out --subscription")
	case c.Refresh != nil && (c.Provider == credential.GitHub || c.Refresh.Token == "" || !credential.IsWebURL(c.Refresh.URL)):
		return run.Invalidf("an OAuth credential needs a model provider, a refresh token, and a --token-url that starts with https://")
	case c.AppID == "" && strings.Contains(c.Key, " "):
		return run.Invalidf("the secret has a space in it: give the key alone, or --app-id with a GitHub App's PEM file")
	}
	if c.Provider == credential.GitHub {
		if _, err := forgeauth.NewBroker(credential.Set{c}); err != nil {
			return err
		}
	}
	return c.Check()
}

func (s *server) deleteCredential(r *http.Request) (existed bool, err error) {
	err = s.DB.Write(r.Context(), func(tx *store.Tx) error {
		if existed, err = tx.DeleteCredential(r.Context(), r.PathValue("name")); err == nil && !existed {
			return hidden("credential", r.PathValue("name"))
		}
		return err
	})
	return existed, err
}
