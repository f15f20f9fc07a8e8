package credential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// variables are where an environment holds one kind of credential.
type variables struct {
	key, baseURL string
	kind         Credential
}

// known has each provider's usual key first.
var known = []variables{
	{"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", Credential{Provider: run.Anthropic}},
	{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", Credential{Provider: run.Anthropic, Bearer: true}},
	{"CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", Credential{Provider: run.Anthropic, Subscription: true}},
	{"OPENAI_API_KEY", "OPENAI_BASE_URL", Credential{Provider: run.OpenAI}},
	{"GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", Credential{Provider: run.Gemini}},
}

// FromEnv reads the providers' usual variables. A base URL counts only together with its own key,
// so that nobody can send another's key to a host of their choice.
func FromEnv(getenv func(string) string) Set {
	var set Set
	for _, v := range known {
		c := v.kind
		if c.Key, c.BaseURL = strings.TrimSpace(getenv(v.key)), strings.TrimSpace(getenv(v.baseURL)); c.Key != "" {
			set = append(set, c)
		}
	}
	return set
}

// IsVariable reports whether FromEnv reads the named variable.
func IsVariable(name string) bool {
	return slices.ContainsFunc(known, func(v variables) bool { return name == v.key || name == v.baseURL })
}

// Settings names, for messages, where a user sets the credential's key and its base URL.
func (c Credential) Settings() (key, baseURL string) {
	if c.Name != "" {
		return fmt.Sprintf("the credential %q", c.Name), fmt.Sprintf("the --base-url of the credential %q", c.Name)
	}
	c.Key, c.BaseURL = "", ""
	if i := slices.IndexFunc(known, func(v variables) bool { return v.kind == c }); i >= 0 {
		return known[i].key, known[i].baseURL
	}
	return "the key", "the base URL"
}

// Missing is the error for a model that no credential reaches.
func Missing(model run.Model) error {
	key, baseURL := Credential{Provider: model.Provider()}.Settings()
	return run.Invalidf("no API key for %s: set %s where you run `dispatch`, or store one with `dispatch credentials set` "+
		"(for a local server, set %s and any key), or choose another provider with --model", model, key, baseURL)
}
