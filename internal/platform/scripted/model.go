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

// dialect is one API's wire format.
type dialect interface {
	parse(r *http.Request, body []byte) (*conversation, error)
	whole(reply) object
	frames(reply) []frame
	// refusal is the body of an HTTP error.
	refusal(problem) (status int, body object)
	streamError(reply) frame
}

// problem is an HTTP error, before it is put in an API's words.
type problem struct {
	Fault
	model string
}

// Model is an http.Handler that follows a Script. Its URL is the base URL for Anthropic and Gemini; OpenAI's adds /v1.
type Model struct {
	script Script
	mux    *http.ServeMux

	mu       sync.Mutex
	requests []Request
	faulted  map[[2]int]int
	released map[string]bool
	// changed is closed and replaced whenever the fields above change.
	changed chan struct{}
}

// New makes a Model.
func New(script Script) *Model {
	m := &Model{
		script: script, mux: http.NewServeMux(),
		faulted: map[[2]int]int{}, released: map[string]bool{}, changed: make(chan struct{}),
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

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.mux.ServeHTTP(w, r) }

// Release lets the replies held under this name go on, now and from now on.
func (m *Model) Release(name string) { m.update(func() { m.released[name] = true }) }

func (m *Model) answer(api API, d dialect) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		c, err := d.parse(r, body)
		if err == nil {
			err = c.check()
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

// choose picks the step, notes it in the request, and uses up the step's next fault.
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
	step, key := scene.Steps[index], [2]int{request.Scene, index}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.faulted[key] == len(step.Faults) {
		return step, Fault{}
	}
	fault := step.Faults[m.faulted[key]]
	if !fault.Always {
		m.faulted[key]++
	}
	return step, fault
}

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

func keyOf(r *http.Request) string {
	bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	return cmp.Or(r.Header.Get("X-Api-Key"), bearer, r.Header.Get("X-Goog-Api-Key"), r.URL.Query().Get("key"))
}

func (m *Model) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// await returns once ready, which runs under the lock, is true.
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
