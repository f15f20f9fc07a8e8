package scripted

import (
	"context"
	"net/http"
	"slices"
	"strings"
)

// API names one of the provider APIs that a Model serves.
type API string

// These are the APIs that a Model serves.
const (
	Messages  API = "messages"
	Chat      API = "chat"
	Responses API = "responses"
	Gemini    API = "gemini"
)

// Request records one request for a reply, and how far the response has got.
// Requests to count tokens or to list models are not recorded.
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

	// Side is set for a request that is not a turn of the task, such as one for a title or a summary.
	// Such a request offers no tools, or forbids their use.
	Side bool
	// Scene indexes Script.Scenes, or is -1. Step counts the assistant turns taken in it, repeats included.
	Scene, Step int

	// Status is the HTTP status of the response.
	Status int
	// Error is the body of an HTTP error.
	Error string
	// Usage is what the reply reports if it is written to its end.
	Usage Usage
	// Held is set once the reply has paused at its step's Hold. Ended is set once the response is over, complete or not.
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

func newRequest(api API, r *http.Request, body []byte, conv *conversation) Request {
	request := Request{
		API: api, Key: keyOf(r), Header: r.Header.Clone(), Body: body,
		Model: conv.model, Stream: conv.stream, System: strings.Join(conv.system, "\n"), Scene: -1,
	}
	for _, turn := range conv.turns {
		if !turn.assistant {
			request.UserTexts = append(request.UserTexts, turn.texts...)
			request.ToolResults = append(request.ToolResults, turn.results...)
		}
	}
	for _, tool := range conv.tools {
		request.Tools = append(request.Tools, tool.name)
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
