package tracing

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/testing/otlptest"
)

const (
	callerTrace = "0af7651916cd43dd8448eb211c80319c"
	callerSpan  = "b7ad6b7169203331"
	// secret is one that the runs of a rig have been given.
	secret = "marker-vault-93ab02"
)

var sampledCaller = run.TraceParent{Parent: "00-" + callerTrace + "-" + callerSpan + "-01", State: "shop=7"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a database with runs, and a collector. The test stores what a run's gateway and driver would.
type rig struct {
	t         *testing.T
	db        *store.Store
	runs      *runs.Service
	collector *otlptest.Collector
	service   *Service
}

func openSQLite(t *testing.T) *store.Store {
	t.Helper()
	db, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "dispatch.db"))
	must(t, err)
	return db
}

// newRig sets the given variables in the test's own environment, since the SDK reads some of them from there.
func newRig(t *testing.T, db *store.Store, collector *otlptest.Collector, env ...string) *rig {
	t.Helper()
	t.Cleanup(func() { must(t, db.Close()) })
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	env = append([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.HTTP}, env...)
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}

	keys, err := keyring.New(db, func(string) string { return "" }, "secret")
	must(t, err)
	known, err := catalog.Load("prices.yaml", nil)
	must(t, err)
	r := &rig{t: t, db: db, collector: collector}
	r.runs = control.Connect(&runs.Service{DB: db, Keys: keys, Catalog: known, Host: "here"}).Runs

	settings, err := settingsOf(env...)
	must(t, err)
	r.service = r.server("here", settings)
	r.runs.Traces = r.service
	return r
}

// server returns the service of a newly started server.
func (r *rig) server(host string, settings Settings) *Service {
	r.t.Helper()
	fingerprints := func(string) (string, error) { return mask.Fingerprint(secret), nil }
	service, err := Open(r.t.Context(), settings, Config{DB: r.db, Host: host, Fingerprints: fingerprints})
	must(r.t, err)
	r.t.Cleanup(func() { _ = service.exporter.Shutdown(r.t.Context()) })
	return service
}

// start makes a run that is working on the host "here".
func (r *rig) start(prompt string, parent run.TraceParent) run.Run {
	r.t.Helper()
	request := run.Request{Prompt: prompt, Choice: run.Choice{Model: "anthropic/claude-sonnet-5-5"}}
	accepted, err := r.runs.Accept(r.t.Context(), request, runs.Caller{Name: "ada", UserID: run.Owner, Unattended: true, TraceParent: parent})
	must(r.t, err)
	started, err := r.db.UpdateRun(r.t.Context(), accepted.ID, func(r *run.Run) {
		r.Host = "here"
		r.StartedAt = time.Now()
	})
	must(r.t, err)
	return started
}

// modelCall stores a call, and gives it an id and its times.
func (r *rig) modelCall(of run.Run, call run.ModelCall) {
	r.t.Helper()
	call.ID = uuid.NewString()
	call.Model = "bedrock/claude"
	call.StartedAt = time.Now()
	call.UpdatedAt = call.StartedAt.Add(time.Second)
	must(r.t, r.db.Write(r.t.Context(), func(tx *store.Tx) error { return ledger.RecordCall(r.t.Context(), tx, of.ID, call) }))
}

func (r *rig) events(of run.Run, events ...run.Event) {
	r.t.Helper()
	must(r.t, r.db.Write(r.t.Context(), func(tx *store.Tx) error { return tx.Append(r.t.Context(), of.ID, events...) }))
}

func toolCall(id, name string) run.Event {
	return run.Event{Type: run.EventToolCall, ID: id, Name: name, Arguments: json.RawMessage(`{"command":"private arguments"}`)}
}

func toolResult(id string) run.Event {
	return run.Event{Type: run.EventToolResult, ID: id, Text: "private result"}
}

// finalize closes a run, and returns the last attempt of its chain.
func (r *rig) finalize(of run.Run, ending run.Ending) run.Run {
	r.t.Helper()
	last, err := r.runs.Finalize(r.t.Context(), runs.Closure{RunID: of.ID, Ending: ending, Execution: run.Execution{First: of.ID, Current: of.ID}})
	must(r.t, err)
	return last
}

func (r *rig) send() {
	r.t.Helper()
	must(r.t, r.service.sendAll(r.t.Context()))
}

// expectOutline compares the spans below the caller's. The agent's name is written AGENT.
func (r *rig) expectOutline(of run.Run, want string) {
	r.t.Helper()
	got := strings.ReplaceAll(r.collector.Outline(of.TraceID, callerSpan), of.AgentName, "AGENT")
	if diff := cmp.Diff(strings.TrimSpace(want), strings.TrimSpace(got)); diff != "" {
		r.t.Errorf("the trace differs (-want +got):\n%s", diff)
	}
}

// only returns the one span of a run's trace whose name starts with prefix.
func (r *rig) only(of run.Run, prefix string) otlptest.Span {
	r.t.Helper()
	spans := r.collector.Spans(of.TraceID, prefix)
	if len(spans) != 1 {
		r.t.Fatalf("%d spans are named %s", len(spans), prefix)
	}
	return spans[0]
}

func (r *rig) expectNothingLeft() {
	r.t.Helper()
	left, err := r.db.TraceExports(r.t.Context())
	must(r.t, err)
	if len(left) > 0 {
		r.t.Errorf("these are still to be sent: %+v", left)
	}
}
