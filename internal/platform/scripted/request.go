package scripted

import (
	"context"
	"net/http"
	"slices"
	"strings"
)

// API names a wire format.
type API string

// The APIs.
const (
	Messages  API = "messages"
	Chat      API = "chat"
	Responses API = "responses"
	Gemini    API = "gemini"
)

// Request is what the Model was asked, and how far its answer has come. Token counts and model lists are left out.
type Request struct {
	API    API
	Key    string
	Header http.Header
	Body   []byte
	Model  string
	Stream bool
	System string
	// UserTexts and ToolResults cover the whole conversation, oldest first.
	UserTexts   []string
	ToolResults []ToolResult
	Tools       []string

	// Side is set for a request that offers or allows no tools.
	Side bool
	// Scene indexes Script.Scenes, or is -1. Step counts the assistant turns taken in it, repeats included.
	Scene, Step int

	Status int
	// Error is the body of an HTTP error.
	Error string
	// Usage is what the reply reports if it is written to its end.
	Usage Usage
	// Held is set once the reply has reached its Hold, and Ended once it is over in any way.
	Held, Ended bool
	// Complete is set once a successful reply was written to its end.
	Complete bool
}

// ToolResult is the answer to a tool call. On Gemini, which pairs them by name, ID is the tool's name.
type ToolResult struct {
	ID      string
	Text    string
	IsError bool
}

func newRequest(api API, r *http.Request, body []byte, c *conversation) Request {
	request := Request{
		API: api, Key: keyOf(r), Header: r.Header.Clone(), Body: body,
		Model: c.model, Stream: c.stream, System: strings.Join(c.system, "\n"), Scene: -1,
	}
	for _, t := range c.turns {
		if !t.assistant {
			request.UserTexts = append(request.UserTexts, t.texts...)
			request.ToolResults = append(request.ToolResults, t.results...)
		}
	}
	for _, t := range c.tools {
		request.Tools = append(request.Tools, t.name)
	}
	return request
}

// Requests returns the requests so far, in order of arrival.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Wait returns the first request, past or future, that matches. match must not call the Model.
func (m *Model) Wait(ctx context.Context, match func(Request) bool) (Request, error) {
	var found Request
	err := m.await(ctx, func() bool {
		i := slices.IndexFunc(m.requests, match)
		if i >= 0 {
			found = m.requests[i]
		}
		return i >= 0
	})
	return found, err
}
