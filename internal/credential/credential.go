// Package credential says how a provider is reached, and reads that from an environment.
package credential

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/run"
)

// Where a credential came from, as the run log names it.
const (
	FromOverride = "adapter's override"
	FromCaller   = "caller's environment"
	FromStore    = "stored credential"
	FromServer   = "server's environment"
)

// GitHub is the Provider of the forge's credentials, which reach no model.
const GitHub run.Provider = "github"

// Credential is one way to reach a provider.
type Credential struct {
	Provider run.Provider `json:"provider"`
	BaseURL  string       `json:"baseUrl,omitempty"`
	Key      string       `json:"key,omitempty"`
	// Subscription marks a Claude subscription's token, which only Claude Code may use.
	Subscription bool `json:"subscription,omitempty"`

	// The rest is for stored credentials. With an AppID, Key is a GitHub App's private key.
	Name    string   `json:"name,omitempty"`
	Refresh *Refresh `json:"refresh,omitempty"`
	AppID   string   `json:"appId,omitempty"`
}

// Refresh is how to replace an OAuth access token.
type Refresh struct {
	Token     string    `json:"token,omitempty"`
	URL       string    `json:"url"`
	ClientID  string    `json:"clientId,omitempty"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// ID is the same for all runs that share a rate limit, and does not reveal the key.
func (c Credential) ID() string {
	if c.Refresh != nil {
		c.Key = c.Name // which stays when the token is replaced
	}
	sum := sha256.Sum256([]byte(string(c.Provider) + "\n" + c.BaseURL + "\n" + c.Key))
	return fmt.Sprintf("%x", sum[:8])
}

// Public is the credential without its secrets.
func (c Credential) Public() Credential {
	if c.Key = ""; c.Refresh != nil {
		c.Refresh = &Refresh{URL: c.Refresh.URL, ClientID: c.Refresh.ClientID, ExpiresAt: c.Refresh.ExpiresAt}
	}
	if u, err := url.Parse(c.BaseURL); err == nil {
		u.User = nil
		c.BaseURL = u.String()
	}
	return c
}

type variables struct {
	provider     run.Provider
	key, baseURL string
	subscription bool
}

var known = []variables{
	{provider: run.Anthropic, key: "ANTHROPIC_API_KEY", baseURL: "ANTHROPIC_BASE_URL"},
	{provider: run.Anthropic, key: "CLAUDE_CODE_OAUTH_TOKEN", baseURL: "ANTHROPIC_BASE_URL", subscription: true},
	{provider: run.OpenAI, key: "OPENAI_API_KEY", baseURL: "OPENAI_BASE_URL"},
	{provider: run.Gemini, key: "GEMINI_API_KEY", baseURL: "GOOGLE_GEMINI_BASE_URL"},
}

// Set is the credentials of one environment.
type Set []Credential

// FromEnv reads the providers' usual variables. A base URL counts only together with its own key,
// so that nobody can send another's key to a host of their choice.
func FromEnv(getenv func(string) string) Set {
	var set Set
	for _, v := range known {
		if key := strings.TrimSpace(getenv(v.key)); key != "" {
			set = append(set, Credential{Provider: v.provider, Key: key, BaseURL: strings.TrimSpace(getenv(v.baseURL)), Subscription: v.subscription})
		}
	}
	return set
}

// Plain drops what only a stored credential may have, so that a caller cannot pass one of theirs off as that.
func (s Set) Plain() Set {
	plain := make(Set, len(s))
	for i, c := range s {
		plain[i] = Credential{Provider: c.Provider, BaseURL: c.BaseURL, Key: c.Key, Subscription: c.Subscription}
	}
	return plain
}

// IsVariable reports whether FromEnv reads the named variable.
func IsVariable(name string) bool {
	return slices.ContainsFunc(known, func(v variables) bool { return name == v.key || name == v.baseURL })
}

// For returns the first credential with which the choice can reach its model.
func (s Set) For(choice run.Choice) (Credential, bool) {
	for _, c := range s {
		if c.Key != "" && c.Provider == choice.Model.Provider() && (!c.Subscription || choice.Adapter == run.Claude) {
			return c, true
		}
	}
	return Credential{}, false
}

// Missing is the error for a model that no credential reaches.
func Missing(model run.Model) error {
	i := slices.IndexFunc(known, func(v variables) bool { return v.provider == model.Provider() })
	return run.Invalidf("no API key for %s: set %s where you run `dispatch`, or store one with `dispatch credentials set` "+
		"(for a local server, set %s and any key), or choose another provider with --model", model, known[i].key, known[i].baseURL)
}
