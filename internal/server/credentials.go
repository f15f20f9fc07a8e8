package server

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/credential"
	"github.com/dispatch/dispatch/internal/directive"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/run"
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
	case c.BaseURL != "" && !isWebURL(c.BaseURL):
		return run.Invalidf("the base URL must start with https:// or http://")
	case c.Provider == credential.GitHub && c.Refresh == nil:
		_, err := forge.NewBroker(credential.Set{c})
		return err
	case c.AppID != "" || c.Provider == credential.GitHub || strings.ContainsAny(c.Key, " \r\n"):
		return run.Invalidf("a key is one word; only a GitHub App has an app id and a PEM file, and only a model provider's token can be refreshed")
	case c.Refresh != nil && (c.Refresh.Token == "" || !isWebURL(c.Refresh.URL)):
		return run.Invalidf("an OAuth credential needs a refresh token, and --token-url")
	}
	return c.CheckKey()
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http")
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
