package scripted

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// dialect reads and writes the wire format of one API.
type dialect interface {
	// parse reads a request. Even with an error, it returns as much of the conversation as it could read.
	parse(r *http.Request, body []byte) (*conversation, error)
	// whole returns the body of a reply that is not streamed.
	whole(reply) object
	// frames returns the events of a streamed reply.
	frames(reply) []frame
	// refusal returns the status and body of an HTTP error.
	refusal(problem) (status int, body object)
	// streamError returns the event that reports a failure in the middle of a stream.
	streamError(reply) frame
}

// problem describes an HTTP error in a form that is the same for all the APIs.
type problem struct {
	Fault
	model string
}

// Model is an http.Handler that follows a Script. Anthropic and Gemini clients take its URL as their base URL.
// OpenAI clients need /v1 added to it.
type Model struct {
	script Script
	mux    *http.ServeMux

	mu           sync.Mutex
	requests     []Request
	faultsServed map[stepID]int
	released     map[string]bool
	// changed is closed and replaced whenever the fields above change.
	changed chan struct{}
}

// stepID is a step's place in the script.
type stepID struct{ scene, step int }

// New makes a Model.
func New(script Script) *Model {
	m := &Model{
		script: script, mux: http.NewServeMux(),
		faultsServed: map[stepID]int{}, released: map[string]bool{}, changed: make(chan struct{}),
	}
	m.mux.Handle("POST /v1/messages", m.answer(Messages, anthropic{}))
	m.mux.Handle("POST /v1/messages/count_tokens", m.count(anthropic{}, "input_tokens"))
	m.mux.Handle("POST /v1/chat/completions", m.answer(Chat, chat{}))
	m.mux.Handle("POST /v1/responses", m.answer(Responses, responses{}))
	m.mux.HandleFunc("POST /v1beta/models/{call}", func(w http.ResponseWriter, r *http.Request) {
		switch _, method := geminiCall(r); method {
		case "generateContent", "streamGenerateContent":
			m.answer(Gemini, gemini{})(w, r)
		case "countTokens":
			m.count(gemini{}, "totalTokens")(w, r)
		default:
			http.NotFound(w, r)
		}
	})
	m.mux.HandleFunc("GET /v1/models", m.list)
	return m
}

// ServeHTTP implements http.Handler.
func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.mux.ServeHTTP(w, r) }

// Release lets every reply whose Step.Hold is name continue. Later replies with that name do not pause at all.
func (m *Model) Release(name string) { m.update(func() { m.released[name] = true }) }

// answer returns the handler that generates replies on one API.
func (m *Model) answer(api API, d dialect) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		c, err := d.parse(r, body)
		if err == nil {
			err = c.validate()
		}
		request := newRequest(api, r, body, c)
		var step Step
		var fault Fault
		switch {
		case !m.accepts(r):
			fault.Status = http.StatusUnauthorized
		case err != nil:
			fault = Fault{Status: http.StatusBadRequest, Message: err.Error()}
		case len(m.script.Models) > 0 && !slices.Contains(m.script.Models, c.model):
			fault.Status = http.StatusNotFound
		default:
			step, fault = m.choose(c, &request)
		}
		reply, err := newReply(step, c, len(body))
		if err != nil {
			fault = Fault{Status: http.StatusBadRequest, Message: err.Error()}
		}
		m.begin(w, request).serve(r.Context(), d, reply, fault, c.stream)
	}
}

// choose finds the step that answers a conversation, and records its place in request.
// If the step has a fault that has not been served yet, it returns that too and counts it as served.
func (m *Model) choose(c *conversation, request *Request) (Step, Fault) {
	if c.isSide() {
		request.Side = true
		if c.wantsJSON {
			return Step{Text: fmt.Sprintf(`{"summary":%q}`, SideText)}, Fault{}
		}
		return Step{Text: SideText}, Fault{}
	}
	request.Scene, request.Step = c.locate(m.script.Scenes)
	if request.Scene < 0 {
		return Step{Text: EndText}, Fault{}
	}
	scene := m.script.Scenes[request.Scene]
	index := scene.stepAt(request.Step)
	if index < 0 {
		return Step{Text: EndText}, Fault{}
	}
	step := scene.Steps[index]
	id := stepID{scene: request.Scene, step: index}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.faultsServed[id] == len(step.Faults) {
		return step, Fault{}
	}
	fault := step.Faults[m.faultsServed[id]]
	if !fault.Always {
		m.faultsServed[id]++
	}
	return step, fault
}

// count returns the handler that counts a request's tokens, and reports them in the named field.
func (m *Model) count(d dialect, field string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		size, err := io.Copy(io.Discard, r.Body)
		if err != nil {
			return
		}
		status, body := http.StatusOK, object{field: tokens(int(size))}
		if !m.accepts(r) {
			status, body = d.refusal(problem{Fault: Fault{Status: http.StatusUnauthorized}})
		}
		writeJSON(w, status, body)
	}
}

func (m *Model) list(w http.ResponseWriter, _ *http.Request) {
	models := []object{}
	for _, name := range m.script.Models {
		models = append(models, object{"id": name, "object": "model", "type": "model", "display_name": name})
	}
	writeJSON(w, http.StatusOK, object{"object": "list", "data": models, "has_more": false})
}

func (m *Model) accepts(r *http.Request) bool { return m.script.Key == "" || keyOf(r) == m.script.Key }

// keyOf returns the request's API key, from wherever its API puts it.
func keyOf(r *http.Request) string {
	bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	return cmp.Or(r.Header.Get("X-Api-Key"), bearer, r.Header.Get("X-Goog-Api-Key"), r.URL.Query().Get("key"))
}

// update makes a change under the lock, and wakes those who wait in await.
func (m *Model) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// await blocks until ready returns true. It calls ready under the lock, at once and after every update.
func (m *Model) await(ctx context.Context, ready func() bool) error {
	for {
		m.mu.Lock()
		done, changed := ready(), m.changed
		m.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
