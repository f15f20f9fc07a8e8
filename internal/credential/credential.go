// Package credential says how a provider is reached, and reads that from an environment.
package credential

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/run"
)

// Where a credential came from, as the run log names it.
const (
	FromCaller = "caller's environment"
	FromServer = "server's environment"
)

// Credential is one way to reach a provider.
type Credential struct {
	Provider run.Provider `json:"provider"`
	BaseURL  string       `json:"baseUrl,omitempty"`
	Key      string       `json:"key"`
	// Subscription marks an OAuth token, which only Claude Code may use.
	Subscription bool `json:"subscription,omitempty"`
}

// ID is the same for all runs that share a rate limit, and does not reveal the key.
func (c Credential) ID() string {
	sum := sha256.Sum256([]byte(string(c.Provider) + "\n" + c.BaseURL + "\n" + c.Key))
	return fmt.Sprintf("%x", sum[:8])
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
	return run.Invalidf("no API key for %s: set %s where you run `dispatch`, or where `dispatchd` runs "+
		"(for a local server, set %s and any key), or choose another provider with --model", model, known[i].key, known[i].baseURL)
}
