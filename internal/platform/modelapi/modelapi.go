// Package modelapi streams one model reply from Anthropic's Messages API, an OpenAI-compatible Chat Completions or Responses API,
// or the Gemini API. It never retries. The harness uses it, and so does the gateway when it translates for a fallback.
package modelapi

import (
	"context"
	"fmt"
	"net/http"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Provider is one model behind one API.
type Provider interface {
	// Stream sends one request and returns the complete reply. Every error is an *Error.
	Stream(context.Context, Request) (Reply, error)
	// Adapt turns off the optional feature that an error message from the API is about, for all later
	// requests. It returns a description of the change, or "" if there is nothing left to turn off.
	Adapt(complaint string) string
}

// Request asks for the next reply.
type Request struct {
	System   string
	Tools    []chat.Tool
	Messages []chat.Message
	// Delta is called with each piece of text or thinking as it arrives. A piece may be empty.
	Delta func(kind run.EventType, text string)
}

// Stop is why a reply ended.
type Stop int

// The ways for a reply to end.
const (
	// Finished means that the model ended the reply itself.
	Finished Stop = iota
	// Cut means that the reply reached the output limit or filled the context window.
	Cut
	// Refused means that the model, or a content filter, declined to answer.
	Refused
)

// Reply is a model's answer.
type Reply struct {
	chat.Message
	Stop Stop
	// Tokens is the size of the request and the reply together. It is zero if the API does not say.
	Tokens int
}

// Config says which model to call, and how to reach it.
type Config struct {
	Model  run.Model
	Traits chat.Traits
	// Gateway is the URL under which /anthropic, /openai/v1 and /gemini are served, and Token is the key to present there.
	Gateway, Token string
	// CacheKey sends the requests of one conversation to the same prompt cache.
	CacheKey  string
	Transport http.RoundTripper
}

// client has no timeout, because the gateway holds requests while a run is paused or rate-limited.
func (c Config) client() *http.Client { return &http.Client{Transport: errorTransport{c.Transport}} }

// New returns a Provider for a model. It is not safe for concurrent use.
func New(config Config) (Provider, error) {
	switch config.Model.Provider() {
	case run.Anthropic:
		return newAnthropic(config), nil
	case run.OpenAI:
		return newOpenAI(config), nil
	case run.Gemini:
		return &geminiModel{config: config}, nil
	default:
		return nil, fmt.Errorf("cannot run %q: choose anthropic/NAME, openai/NAME or gemini/NAME", config.Model)
	}
}
