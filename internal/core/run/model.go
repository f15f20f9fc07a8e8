package run

import (
	"slices"
	"strings"
	"time"
)

// Provider names a model API.
type Provider string

// The providers. OpenAI stands for every compatible API too.
const (
	Anthropic Provider = "anthropic"
	OpenAI    Provider = "openai"
	Gemini    Provider = "gemini"
)

// Model is written PROVIDER/NAME. The name may hold slashes of its own.
type Model string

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

// Validate checks the provider, and the form of the name. Only the provider knows which names exist.
func (m Model) Validate() error {
	knownProvider := slices.Contains([]Provider{Anthropic, OpenAI, Gemini}, m.Provider())
	wellFormed := m.Name() != "" && !strings.ContainsAny(m.Name(), " \t\r\n\x00")
	if !knownProvider || !wellFormed {
		return Invalidf("unknown model %q: write anthropic/NAME, openai/NAME (also for OpenRouter, Ollama and vLLM) or gemini/NAME", m)
	}
	return nil
}

// ModelCall is one request to a provider, as the gateway saw it.
type ModelCall struct {
	ID    string `json:"id"`
	Model Model  `json:"model"`
	// Usage is the call's total so far, and not the increase since it was last recorded.
	Usage Usage `json:"usage"`
	// Finished is false while the reply streams, and stays so if the server dies meanwhile.
	Finished bool     `json:"finished"`
	Failure  *Failure `json:"failure,omitempty"`
	// Refused is set when the model, or the provider's filter, declined to answer.
	Refused bool `json:"refused,omitempty"`
}

// Event returns the usage event for the call.
func (c ModelCall) Event() Event {
	return Event{Type: EventUsage, ID: c.ID, Name: string(c.Model), Usage: &c.Usage}
}

// RateLimitWait returns the text for Log.WaitingFor of a run that waits for a provider's rate limit to reset.
func RateLimitWait(until time.Time) string {
	return "the provider's rate limit to reset at " + until.UTC().Format(time.RFC3339)
}
