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
	// Stream returns a whole reply, or an *Error.
	Stream(context.Context, Request) (Reply, error)
	// Adapt gives up whatever optional feature the API's complaint is about, for all later requests.
	// It says what changed, or returns "" if nothing can.
	Adapt(complaint string) string
}

// Request asks for the next reply.
type Request struct {
	System   string
	Tools    []chat.Tool
	Messages []chat.Message
	// Delta is given text and thinking as they arrive.
	Delta func(kind run.EventType, text string)
}

// Stop is why a reply ended.
type Stop int

// The ways for a reply to end.
const (
	Finished Stop = iota
	// Cut means that the reply ran out of tokens.
	Cut
	Refused
)

// Reply is a model's answer.
type Reply struct {
	chat.Message
	Stop Stop
	// Tokens is the size of the request and the reply together; zero if the API does not say.
	Tokens int
}

// imageOmitted stands in for a picture once the API has refused one.
const imageOmitted = "\n[The image is not shown: this model's API refused it.]"

// New returns the launch's model, reached through its gateway.
func New(launch adapter.Launch) (Provider, error) {
	// There is no timeout, as the gateway holds requests on purpose, and no
	// connection is reused, as it may have died with the server.
	client := &http.Client{Transport: classifier{&http.Transport{DisableKeepAlives: true}}}
	switch launch.Model.Provider() {
	case run.Anthropic:
		return newAnthropic(launch, client), nil
	case run.OpenAI:
		return newOpenAI(launch, client), nil
	default:
		return nil, fmt.Errorf("cannot run %q: choose anthropic/NAME or openai/NAME", launch.Model)
	}
}
