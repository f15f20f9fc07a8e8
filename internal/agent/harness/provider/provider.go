// Package provider streams one model reply from Anthropic's Messages API, or from
// an OpenAI-compatible Chat Completions or Responses API. It never retries.
package provider

import (
	"context"
	"fmt"
	"net/http"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/chat"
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

// imageOmitted replaces the images in tool results once the API has refused one.
const imageOmitted = "\n[The image is not shown: this model's API refused it.]"

// New returns a Provider for the launch's model, which it reaches through the run's gateway.
func New(launch adapter.Launch) (Provider, error) {
	// The client has no timeout, because the gateway holds requests while a run is paused or rate-limited.
	// It reuses no connection, because the server may have restarted since the last request.
	client := &http.Client{Transport: errorTransport{&http.Transport{DisableKeepAlives: true}}}
	switch launch.Model.Provider() {
	case run.Anthropic:
		return newAnthropic(launch, client), nil
	case run.OpenAI:
		return newOpenAI(launch, client), nil
	default:
		return nil, fmt.Errorf("cannot run %q: choose anthropic/NAME or openai/NAME", launch.Model)
	}
}
