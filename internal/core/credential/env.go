package credential

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// WorkspaceVariable names the Anthropic workspace of a key that is not scoped to one.
const WorkspaceVariable = "ANTHROPIC_WORKSPACE_ID"

// variables names the environment variables that hold one kind of credential.
type variables struct {
	key, baseURL string
	kind         Credential
}

// known lists the kinds of credential. For each provider, its usual API key comes first. Vertex has no key.
var known = []variables{
	{"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", Credential{Provider: run.Anthropic}},
	{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", Credential{Provider: run.Anthropic, Bearer: true}},
	{"CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", Credential{Provider: run.Anthropic, Subscription: true}},
	{"OPENAI_API_KEY", "OPENAI_BASE_URL", Credential{Provider: run.OpenAI}},
	{"GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", Credential{Provider: run.Gemini}},
	{"AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL", Credential{Provider: run.Bedrock}},
	{"", "ANTHROPIC_VERTEX_BASE_URL", Credential{Provider: run.Vertex}},
	{"AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", Credential{Provider: run.Azure}},
}

// read returns the credential of this kind that an environment describes. It may have no key.
func (v variables) read(getenv func(string) string) Credential {
	get := func(name string) string { return strings.TrimSpace(getenv(name)) }
	c := v.kind
	c.Key = get(v.key)
	c.BaseURL = get(v.baseURL)
	switch c.Provider {
	case run.Anthropic:
		if !c.Subscription {
			c.Workspace = get(WorkspaceVariable)
		}
	case run.Bedrock:
		c.Region = cmp.Or(get("AWS_REGION"), get("AWS_DEFAULT_REGION"))
		c.BaseURL = cmp.Or(c.BaseURL, get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME"))
	case run.Vertex:
		c.Project = cmp.Or(get("ANTHROPIC_VERTEX_PROJECT_ID"), get("GOOGLE_CLOUD_PROJECT"))
		c.Region = cmp.Or(get("CLOUD_ML_REGION"), get("GOOGLE_CLOUD_LOCATION"))
	}
	return c
}

// FromEnv reads the providers' usual environment variables. A base URL is used only with a key from the
// same environment, so that nobody can have someone else's key sent to a host of their choice.
func FromEnv(getenv func(string) string) Set {
	var set Set
	for _, v := range known {
		if c := v.read(getenv); c.Key != "" {
			set = append(set, c)
		}
	}
	return set
}

// AmbientFromEnv returns a credential for each cloud whose region, project or endpoint the server's environment names.
// Those sign in with the cloud's own chain of credentials. Such variables are often set for other reasons,
// so these credentials serve only the owner, and only a run that names the cloud.
func AmbientFromEnv(getenv func(string) string) Set {
	var set Set
	for _, v := range known {
		c := v.read(getenv)
		if c.Provider.IsCloud() && c.Key == "" && c.checkLocation() == nil {
			c.Ambient = true
			set = append(set, c)
		}
	}
	return set
}

// IsVariable reports whether the named variable holds a provider's key or its address, and so must not reach an agent.
func IsVariable(name string) bool {
	if name == WorkspaceVariable {
		return true
	}
	return slices.ContainsFunc(known, func(v variables) bool { return name == v.key || name == v.baseURL })
}

// Settings returns the names of the places where a user sets the credential's key and its base URL, for use in messages.
func (c Credential) Settings() (key, baseURL string) {
	if c.Name != "" {
		return fmt.Sprintf("the credential %q", c.Name), fmt.Sprintf("the --base-url of the credential %q", c.Name)
	}
	kind := Credential{Provider: c.Provider, Subscription: c.Subscription, Bearer: c.Bearer}
	if i := slices.IndexFunc(known, func(v variables) bool { return v.kind == kind }); i >= 0 {
		return cmp.Or(known[i].key, "the server's sign-in"), known[i].baseURL
	}
	return "the key", "the base URL"
}

// cloudSetup is the command that sets each cloud up.
var cloudSetup = map[run.Provider]string{
	run.Bedrock: "dispatch credentials set bedrock --region REGION",
	run.Vertex:  "dispatch credentials set vertex --project PROJECT",
	run.Azure:   "dispatch credentials set azure --base-url https://RESOURCE.openai.azure.com",
}

// Missing returns the error for a model that there is no credential for.
func Missing(model run.Model) error {
	if model.Provider().IsCloud() {
		return run.KeyMissingf("no credential for %s: have the server's owner run `%s`", model, cloudSetup[model.Provider()])
	}
	key, baseURL := Credential{Provider: model.Provider()}.Settings()
	return run.KeyMissingf("no API key for %s: set %s where you run `dispatch`, or store one with `dispatch credentials set` "+
		"(for a local server, set %s and any key), or choose another provider with --model", model, key, baseURL)
}
