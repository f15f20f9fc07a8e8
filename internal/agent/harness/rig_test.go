package harness_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// There is a model for each API: Messages, Chat Completions, Responses and Gemini.
const (
	claude run.Model = "anthropic/claude-sonnet-5-5"
	local  run.Model = "openai/qwen3-coder"
	gpt    run.Model = "openai/gpt-6-sol"
	gemini run.Model = "gemini/gemini-3.8-flash"
)

const (
	token = "run-token"
	// useResponses is how OpenAI refuses tools for its newer models.
	useResponses = "Function tools with reasoning_effort are not supported for gpt-6-sol in /v1/chat/completions. " +
		"To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)

func onEachAPI(t *testing.T, test func(*testing.T, run.Model)) {
	for _, model := range []run.Model{claude, local, gpt, gemini} {
		t.Run(model.Name(), func(t *testing.T) {
			t.Parallel()
			test(t, model)
		})
	}
}

func script(steps ...scripted.Step) *scripted.Model {
	return scripted.New(scripted.Script{Key: token, Scenes: []scripted.Scene{{Steps: steps}}})
}

// newLaunch puts a model, and optionally an MCP server, where the gateway would.
func newLaunch(t *testing.T, name run.Model, model, tools http.Handler) adapter.Launch {
	mux := http.NewServeMux()
	mux.Handle("/anthropic/", http.StripPrefix("/anthropic", model))
	mux.Handle("/openai/", http.StripPrefix("/openai", model))
	mux.Handle("/gemini/", http.StripPrefix("/gemini", model))
	if name == gpt {
		mux.HandleFunc("/openai/v1/chat/completions", func(w http.ResponseWriter, _ *http.Request) { reject(w, useResponses) })
	}
	if tools != nil {
		mux.Handle("/mcp", tools)
	}
	gateway := httptest.NewServer(mux)
	t.Cleanup(gateway.Close)
	dir := t.TempDir()
	return adapter.Launch{Dir: dir, Roots: []string{dir}, Home: t.TempDir(), Model: name, System: "Be brief.", Gateway: gateway.URL, Token: token}
}

func reject(w http.ResponseWriter, message string) {
	http.Error(w, fmt.Sprintf(`{"error":{"message":%q}}`, message), http.StatusBadRequest)
}

// driver plays the driver's part against a harness.
type driver struct {
	t       *testing.T
	in      *os.File
	out     *json.Decoder
	stop    func() error
	session string
	seen    []adapter.Signal
	// deny, if set, is the reason with which every gate is refused.
	deny string
}

func start(t *testing.T, launch adapter.Launch) *driver {
	stdin, in, err := os.Pipe()
	must(t, err)
	out, stdout := io.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() {
		served <- harness.Harness{Backoff: time.Millisecond}.Serve(ctx, stdin, stdout)
		close(served)
		_ = stdout.Close()
	}()
	d := &driver{t: t, in: in, out: json.NewDecoder(out), stop: func() error {
		cancel()
		_, _ = io.Copy(io.Discard, out)
		return <-served
	}}
	t.Cleanup(func() {
		must(t, d.stop())
		_, _ = in.Close(), stdin.Close()
	})
	must(t, json.NewEncoder(in).Encode(launch))
	if first := d.until(func(s adapter.Signal) bool { return s.Event == nil }); first.Ready != nil {
		d.session = first.Ready.Session
	}
	return d
}

func (d *driver) say(id, text string) {
	must(d.t, json.NewEncoder(d.in).Encode(adapter.Command{Message: &adapter.Message{ID: id, Text: text}}))
}

func (d *driver) answer(gate *adapter.Gate) {
	must(d.t, json.NewEncoder(d.in).Encode(adapter.Command{Answer: &adapter.Answer{GateID: gate.ID, Allow: d.deny == "", Reason: d.deny}}))
}

// until reads up to a matching signal, and answers the gates before it.
func (d *driver) until(match func(adapter.Signal) bool) adapter.Signal {
	for {
		var signal adapter.Signal
		must(d.t, d.out.Decode(&signal))
		if d.seen = append(d.seen, signal); match(signal) {
			return signal
		} else if signal.Gate != nil {
			d.answer(signal.Gate)
		}
	}
}

func (d *driver) idle() adapter.Idle {
	return *d.until(func(s adapter.Signal) bool { return s.Idle != nil }).Idle
}

func (d *driver) ask(text string) adapter.Idle {
	d.say(rand.Text(), text)
	return d.idle()
}

func (d *driver) succeed(text string) {
	d.t.Helper()
	if idle := d.ask(text); idle != (adapter.Idle{}) {
		d.t.Fatalf("the turn ended with %+v, %v", idle, idle.Failure)
	}
}

func (d *driver) events(kind run.EventType, code string) []run.Event {
	var events []run.Event
	for _, s := range d.seen {
		if e := s.Event; e != nil && e.Type == kind && !e.Partial && (code == "" || e.Code == code) {
			events = append(events, *e)
		}
	}
	return events
}

// text joins the deltas of the replies that were not voided.
func (d *driver) text(kind run.EventType) string {
	var text strings.Builder
	for _, e := range d.events(kind, "") {
		if !slices.ContainsFunc(d.events(run.EventDebug, ""), func(v run.Event) bool { return v.Voids == e.Reply }) {
			text.WriteString(e.Text)
		}
	}
	return text.String()
}

// outline names the signals so far, without deltas and debug notes.
func (d *driver) outline() string {
	var names []string
	for _, s := range d.seen {
		switch e := s.Event; {
		case s.Taken != "":
			names = append(names, "taken")
		case s.Gate != nil:
			names = append(names, "gate")
		case s.Idle != nil:
			names = append(names, "idle")
		case e != nil && !e.Partial && e.Reply == "" && e.Type != run.EventDebug:
			names = append(names, string(e.Type))
		}
	}
	return strings.Join(names, " ")
}

func last(model *scripted.Model) scripted.Request {
	requests := model.Requests()
	return requests[len(requests)-1]
}

func transcript(launch adapter.Launch, session string) string {
	return filepath.Join(launch.Home, ".dispatch-agent", "sessions", session+".jsonl")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %.3000q", part, text)
		}
	}
}
