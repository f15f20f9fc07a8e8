package gateway

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/upstream"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/platform/unixsock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	token   = "token-of-this-run"
	realKey = "sk-real/0123456789abcdefghij"
)

// wire is how an agent speaks one API.
type wire struct {
	name     string
	provider run.Provider
	// path and body are those of a stream; ending is in the first event that tells of the reply's end.
	path, body, ending string
}

var wires = []wire{
	{"messages", run.Anthropic, "/anthropic/v1/messages?beta=true",
		`{"model":"m","stream":true,"max_tokens":9,"tools":[{"name":"bash"}],"messages":[{"role":"user","content":"go"}]}`, "message_delta"},
	{"chat", run.OpenAI, "/openai/v1/chat/completions",
		`{"model":"m","stream":true,"stream_options":null,"tools":[{"function":{"name":"bash"}}],"messages":[{"role":"user","content":"go"}]}`, `"finish_reason":"`},
	{"responses", run.OpenAI, "/openai/v1/responses",
		`{"model":"m","stream":true,"tools":[{"name":"bash"}],"input":"go"}`, "response.completed"},
	{"gemini", run.Gemini, "/gemini/v1beta/models/m:streamGenerateContent?alt=sse",
		`{"tools":[{"functionDeclarations":[{"name":"bash"}]}],"contents":[{"role":"user","parts":[{"text":"go"}]}]}`, "finishReason"},
}

func (w wire) unstreamed() wire {
	w.name += " unstreamed"
	w.path = strings.Replace(w.path, "streamGenerateContent?alt=sse", "generateContent", 1)
	w.body = strings.Replace(w.body, `"stream":true,`, "", 1)
	return w
}

func eachStream(t *testing.T, test func(*testing.T, wire)) {
	for _, w := range wires {
		t.Run(w.name, func(t *testing.T) { test(t, w) })
	}
}

func eachWire(t *testing.T, test func(*testing.T, wire)) {
	eachStream(t, test)
	for _, w := range wires {
		t.Run(w.unstreamed().name, func(t *testing.T) { test(t, w.unstreamed()) })
	}
}

// ledger keeps what it is told, and the gateway's log. Its hooks are set before the first request.
type ledger struct {
	admit  func(context.Context) error
	record func(run.ModelCall) error

	mu        sync.Mutex
	entries   []run.ModelCall
	steps     []string
	limits    map[string]time.Time
	failovers []run.Failover
	notes     []string
	log       bytes.Buffer
}

func (l *ledger) locked(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// Admit passes over the targets that are rate-limited. It does not wait: if all are, and it may, it chooses the first.
func (l *ledger) Admit(ctx context.Context, limitIDs []string, wait bool) (chosen int, err error) {
	l.locked(func() {
		l.steps = append(l.steps, "admit")
		chosen = slices.IndexFunc(limitIDs, func(id string) bool { return !l.limits[id].After(time.Now()) })
	})
	if wait {
		chosen = max(chosen, 0)
	}
	return chosen, l.admit(ctx)
}

func (l *ledger) FailedOver(_ context.Context, failover run.Failover) error {
	l.locked(func() { l.failovers = append(l.failovers, failover) })
	return nil
}

func (l *ledger) Note(_ context.Context, event run.Event) error {
	l.locked(func() { l.notes = append(l.notes, event.Text) })
	return nil
}

func (l *ledger) Record(ctx context.Context, call run.ModelCall) error {
	if err := l.record(call); err != nil {
		return err
	}
	if ctx.Err() == nil {
		l.locked(func() { l.entries = append(l.entries, call) })
	}
	return ctx.Err()
}

func (l *ledger) Limited(_ context.Context, limitID string, until time.Time) error {
	l.locked(func() { l.limits[limitID] = until })
	l.locked(func() { l.steps = append(l.steps, fmt.Sprint("wait ", time.Until(until).Round(time.Hour).Hours())) })
	return nil
}

func (l *ledger) Write(line []byte) (n int, err error) {
	l.locked(func() { n, err = l.log.Write(line) })
	return n, err
}

type rig struct {
	*ledger
	t       *testing.T
	gateway *Gateway
	client  *http.Client
}

// targetAt starts a loopback server, and returns a target that leads there.
func targetAt(t *testing.T, model run.Model, handler http.Handler) Target {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	key := credential.Credential{Provider: model.Provider(), BaseURL: server.URL + "/", Key: realKey}
	if model.Provider() == run.OpenAI {
		key.BaseURL += "v1"
	}
	return Target{Upstream: upstream.Config{Credential: key}, Model: model, Source: "a test", LimitID: server.URL}
}

// open starts a gateway in front of a loopback server. Model m costs 1, 10, 100, 1000 and 10000 micro-dollars a token.
func open(t *testing.T, provider run.Provider, handler http.Handler, changes ...func(*Config)) *rig {
	t.Helper()
	prices, err := catalog.Load("prices.yaml", []byte("models: {m: {input: 1, output: 10, cacheRead: 100, cacheWrite: 1000, cacheWriteHour: 10000}}"))
	must(t, err)
	l := &ledger{limits: map[string]time.Time{}, admit: func(context.Context) error { return nil }, record: func(run.ModelCall) error { return nil }}
	config := Config{
		Socket: filepath.Join(t.TempDir(), "gateway"), Token: token, Catalog: prices, Ledger: l,
		Targets: []Target{targetAt(t, run.ModelOf(provider, "m"), handler)},
		Log:     slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	for _, change := range changes {
		change(&config)
	}
	for i, target := range config.Targets {
		config.Targets[i].Entry = target.Entry.Or(prices.Lookup(target.Model))
	}
	g, err := Open(config)
	must(t, err)
	t.Cleanup(func() { must(t, g.Close()) })
	dial := func(context.Context, string, string) (net.Conn, error) { return unixsock.Dial(config.Socket) }
	return &rig{l, t, g, &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
}

func playing(step scripted.Step) *scripted.Model {
	return scripted.New(scripted.Script{Key: realKey, Models: []string{"m"}, Scenes: []scripted.Scene{{Steps: []scripted.Step{step}}}})
}

func (r *rig) request(method, path, body string) *http.Request {
	request, err := http.NewRequestWithContext(r.t.Context(), method, "http://gateway"+path, strings.NewReader(body))
	must(r.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	return request
}

type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

func (r *rig) do(request *http.Request) answer {
	response, err := r.client.Do(request)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(body), err}
}

func (r *rig) ask(w wire) answer { return r.do(r.request(http.MethodPost, w.path, w.body)) }

// calls closes the gateway and returns the last entry of each call, which must be its only finished one.
func (r *rig) calls(want int) []run.ModelCall {
	r.t.Helper()
	must(r.t, r.gateway.Close())
	var calls []run.ModelCall
	for i, entry := range r.entries {
		last := !slices.ContainsFunc(r.entries[i+1:], func(later run.ModelCall) bool { return later.ID == entry.ID })
		if entry.Finished != last {
			r.t.Fatalf("entry %d of %+v has the wrong Finished", i, r.entries)
		}
		if last {
			calls = append(calls, entry)
		}
	}
	if len(calls) != want {
		r.t.Fatalf("got calls %+v, want %d", calls, want)
	}
	return calls
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
