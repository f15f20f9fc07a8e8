package engine

import (
	"context"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/goleak"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	// lumberjack never stops the goroutine that deletes old logs.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("gopkg.in/natefinch/lumberjack%2ev2.(*Logger).millRun"))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(startTimeout); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func bundled(t testing.TB) Config {
	return Config{
		Program:          testenv.Program(t, "dispatch-temporal"),
		Dir:              filepath.Join(t.TempDir(), "odd ?#%20 name"),
		SearchAttributes: []string{"Agent"},
		Log:              slog.New(slog.DiscardHandler),
	}
}

// outside treats a bundled server as someone else's cluster.
func outside(e *Engine) Config {
	p := e.bundled.latest()
	return Config{Address: p.Address, APIKey: p.Key, Log: e.cfg.Log}
}

func open(t testing.TB, cfg Config) *Engine {
	t.Helper()
	e, err := Open(t.Context(), cfg)
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	return e
}

// work serves Echo, which returns the text of its first signal after a durable timer and an activity.
func work(t testing.TB, e *Engine) {
	w := worker.New(e.Client(), "test", worker.Options{})
	w.RegisterActivity(repeat)
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context, delay time.Duration) (text string, err error) {
		workflow.GetSignalChannel(ctx, "text").Receive(ctx, &text)
		if err := workflow.Sleep(ctx, delay); err != nil {
			return "", err
		}
		err = workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, 5*time.Second), repeat, text).Get(ctx, &text)
		return text, err
	}, workflow.RegisterOptions{Name: "Echo"})
	check(t, w.Start())
	t.Cleanup(w.Stop)
}

func repeat(_ context.Context, text string) (string, error) { return text, nil }

// start sets each of the engine's search attributes on the workflow.
func start(t testing.TB, e *Engine, id string, delay time.Duration) client.WorkflowRun {
	t.Helper()
	var attributes []temporal.SearchAttributeUpdate
	for _, name := range e.cfg.SearchAttributes {
		attributes = append(attributes, temporal.NewSearchAttributeKeyKeyword(name).ValueSet("ada"))
	}
	options := client.StartWorkflowOptions{ID: id, TaskQueue: "test", TypedSearchAttributes: temporal.NewSearchAttributes(attributes...)}
	run, err := e.Client().ExecuteWorkflow(t.Context(), options, "Echo", delay)
	check(t, err)
	return run
}

func finish(t testing.TB, e *Engine, id string) {
	t.Helper()
	check(t, e.Client().SignalWorkflow(t.Context(), id, "", "text", "hello"))
	var text string
	if err := e.Client().GetWorkflow(t.Context(), id, "").Get(t.Context(), &text); err != nil || text != "hello" {
		t.Fatalf("workflow %s: %q, %v", id, text, err)
	}
}

// cli runs the official CLI with nothing in its environment but the exports.
func cli(t *testing.T, e *Engine, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "temporal"), args...)
	cmd.Env = append(e.Exports(), "HOME="+t.TempDir())
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("temporal %v: %v\n%s", args, err, out)
	}
	return string(out)
}
