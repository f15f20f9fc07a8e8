package run

import (
	"regexp"
	"slices"
	"strings"
)

// Provider names who serves a model.
type Provider string

// The providers. The first three are also the APIs that agents speak, and OpenAI stands for every compatible server too.
// The others are clouds, each of which serves one or two of those APIs behind its own sign-in.
const (
	Anthropic Provider = "anthropic"
	OpenAI    Provider = "openai"
	Gemini    Provider = "gemini"

	Bedrock Provider = "bedrock"
	Vertex  Provider = "vertex"
	Azure   Provider = "azure"
)

// Providers lists the providers of models, in the order in which a default is looked for.
var Providers = []Provider{Anthropic, OpenAI, Gemini, Bedrock, Vertex, Azure}

// IsCloud reports whether the provider is Amazon Bedrock, Google Vertex or Azure.
func (p Provider) IsCloud() bool { return p == Bedrock || p == Vertex || p == Azure }

// Model is written PROVIDER/NAME. The name may hold slashes of its own.
// In a request it may also be a short name, such as "sonnet", which is expanded when the run is accepted.
type Model string

// ModelOf joins a provider and a name.
func ModelOf(provider Provider, name string) Model { return Model(string(provider) + "/" + name) }

// Provider returns the part before the first slash.
func (m Model) Provider() Provider {
	provider, _, _ := strings.Cut(string(m), "/")
	return Provider(provider)
}

// Name returns what the provider calls the model.
func (m Model) Name() string {
	_, name, _ := strings.Cut(string(m), "/")
	return name
}

// makersName matches the names that a provider gives to its own models. The group that matches is named after the provider.
var makersName = regexp.MustCompile(`^(?:(?P<anthropic>claude-)|(?P<openai>(?:gpt|chatgpt|codex)-|o\d(?:-|$))|(?P<gemini>gemini-))[^/]*$`)

// WithProvider puts the provider before a name that lacks one, such as "claude-opus-4-5", if the name tells who makes the model.
func (m Model) WithProvider() Model {
	for i, group := range makersName.FindStringSubmatch(string(m)) {
		if i > 0 && group != "" {
			return ModelOf(Provider(makersName.SubexpNames()[i]), string(m))
		}
	}
	return m
}

// API returns the API in which the model is spoken to: Anthropic, OpenAI or Gemini.
func (m Model) API() Provider {
	provider := m.Provider()
	switch {
	case !provider.IsCloud():
		return provider
	case provider == Bedrock || strings.Contains(strings.ToLower(m.Name()), "claude"):
		return Anthropic
	case provider == Vertex:
		return Gemini
	default:
		return OpenAI
	}
}

// cloudClaudeName matches a cloud's name for a Claude model, such as "us.anthropic.claude-haiku-4-5-20251001-v1:0"
// or "claude-haiku-4-5@20251001". Its groups are Anthropic's own name, and the date if Vertex has split that off.
var cloudClaudeName = regexp.MustCompile(`(claude-[a-z0-9-]+?)(?:-v\d+(?::\d+)?)?(?:@(\d{8})|@default)?$`)

// Plain returns the model as its maker's own API names it. An agent is only ever told that name, and the gateway
// puts the cloud's name in its place.
func (m Model) Plain() Model {
	if !m.Provider().IsCloud() {
		return m
	}
	name := m.Name()
	if groups := cloudClaudeName.FindStringSubmatch(name); groups != nil {
		name = strings.TrimSuffix(groups[1]+"-"+groups[2], "-")
	}
	return ModelOf(m.API(), name)
}

// shortNames are the words that stand for the newest model of a family. The catalogue says which model that is.
var shortNames = []string{"sonnet", "opus", "haiku", "fable", "gpt", "gemini", "flash"}

// IsShortName reports whether text is a short name for a model, in any letter case.
func IsShortName(text string) bool { return slices.Contains(shortNames, strings.ToLower(text)) }

// Validate checks the provider, and the form of the name. Only the provider knows which names exist.
func (m Model) Validate() error {
	if IsShortName(string(m)) {
		return nil
	}
	knownProvider := slices.Contains(Providers, m.Provider())
	wellFormed := m.Name() != "" && !strings.ContainsAny(m.Name(), " \t\r\n\x00")
	if !knownProvider || !wellFormed {
		return Invalidf("unknown model %q: write anthropic/NAME, openai/NAME (also for OpenRouter, Ollama and vLLM), gemini/NAME, "+
			"bedrock/NAME, vertex/NAME or azure/NAME, or one of %s; `dispatch models` lists them", m, strings.Join(shortNames, ", "))
	}
	return nil
}
