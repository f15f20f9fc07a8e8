package credential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// variables names the environment variables that hold one kind of credential.
type variables struct {
	key, baseURL string
	kind         Credential
}

// known lists the kinds of credential. For each provider, its usual API key comes first.
var known = []variables{
	{"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", Credential{Provider: run.Anthropic}},
	{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", Credential{Provider: run.Anthropic, Bearer: true}},
	{"CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", Credential{Provider: run.Anthropic, Subscription: true}},
	{"OPENAI_API_KEY", "OPENAI_BASE_URL", Credential{Provider: run.OpenAI}},
	{"GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", Credential{Provider: run.Gemini}},
}

// FromEnv reads the providers' usual environment variables. A base URL is used only with a key from the
// same environment, so that nobody can have someone else's key sent to a host of their choice.
func FromEnv(getenv func(string) string) Set {
	var set Set
	for _, v := range known {
		c := v.kind
		c.Key = strings.TrimSpace(getenv(v.key))
		c.BaseURL = strings.TrimSpace(getenv(v.baseURL))
		if c.Key != "" {
			set = append(set, c)
		}
	}
	return set
}

// IsVariable reports whether FromEnv reads the named variable.
func IsVariable(name string) bool {
	return slices.ContainsFunc(known, func(v variables) bool { return name == v.key || name == v.baseURL })
}

// Settings returns the names of the places where a user sets the credential's key and its base URL, for use in messages.
func (c Credential) Settings() (key, baseURL string) {
	if c.Name != "" {
		return fmt.Sprintf("the credential %q", c.Name), fmt.Sprintf("the --base-url of the credential %q", c.Name)
	}
	// Without its values, the credential equals the entry for its kind.
	c.Key = ""
	c.BaseURL = ""
	if i := slices.IndexFunc(known, func(v variables) bool { return v.kind == c }); i >= 0 {
		return known[i].key, known[i].baseURL
	}
	return "the key", "the base URL"
}

// Missing returns the error for a model that there is no credential for.
func Missing(model run.Model) error {
	key, baseURL := Credential{Provider: model.Provider()}.Settings()
	return run.Invalidf("no API key for %s: set %s where you run `dispatch`, or store one with `dispatch credentials set` "+
		"(for a local server, set %s and any key), or choose another provider with --model", model, key, baseURL)
}
