package e2e

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	temporal "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// submit starts a run in the sample repo, and returns its id.
func (w *world) submit(prompt string, flags ...string) string {
	w.t.Helper()
	cmd := w.command("dispatch", slices.Concat([]string{"run", "--detach"}, flags, []string{"-"})...)
	cmd.Stdin = strings.NewReader(prompt)
	return w.must(cmd)
}

// wait returns the log of the last attempt of a run's chain, once that has closed.
func (w *world) wait(id string) run.Log {
	w.t.Helper()
	last, err := w.api.Result(w.context(), id, func() {})
	w.check(err)
	return last
}

// run is submit and wait.
func (w *world) run(prompt string, flags ...string) run.Log {
	w.t.Helper()
	return w.wait(w.submit(prompt, flags...))
}

func get[T any](w *world, route ...string) T {
	w.t.Helper()
	value, err := client.Get[T](w.context(), w.api, client.Route(nil, route...))
	w.check(err)
	return value
}

func (w *world) log(id string) run.Log {
	w.t.Helper()
	return get[run.Log](w, "runs", id)
}

// until returns a run's log once it meets a condition, and fails if the run closes first.
func (w *world) until(id, what string, met func(run.Log) bool) (l run.Log) {
	w.t.Helper()
	w.eventually(what, func() bool {
		if l = w.log(id); !met(l) && l.Closed() {
			w.t.Fatalf("the run ended before %s: %s: %s", what, l.Outcome(), l.Summary)
		}
		return met(l)
	})
	return l
}

// events returns what a run has stored so far.
func (w *world) events(id string) (events []run.Event) {
	w.t.Helper()
	w.check(w.api.Events(w.context(), client.Stream{RunID: id, Away: func() {}}, func(e run.Event) { events = append(events, e) }))
	return events
}

// untilEvent waits for an event of a type whose text holds the given one.
func (w *world) untilEvent(id string, kind run.EventType, text string) {
	w.t.Helper()
	w.until(id, fmt.Sprintf("a %s event with %q", kind, text), func(run.Log) bool { return strings.Contains(textOf(w.events(id), kind), text) })
}

// held waits until the model holds a reply to a conversation that has the given text.
func (w *world) held(text string) {
	w.t.Helper()
	_, err := w.model.Wait(w.context(), func(r scripted.Request) bool {
		return r.Held && strings.Contains(strings.Join(r.UserTexts, "\n"), text)
	})
	w.check(err)
}

// textOf joins the text of the events of one type, the void ones left out.
func textOf(events []run.Event, kind run.EventType) string {
	var text strings.Builder
	for _, e := range events {
		if e.Type == kind && !e.Void {
			text.WriteString(e.Text)
		}
	}
	return text.String()
}

// expect checks a closed run's verdict, and all that must hold of any closed run. It returns the events.
func (w *world) expect(l run.Log, status run.Status, liveness run.Liveness, family run.Family) []run.Event {
	w.t.Helper()
	want := run.Verdict{Status: status, Liveness: liveness, ErrorFamily: family, Delivered: liveness == run.Finished}
	events := w.events(l.ID)
	if l.Verdict != want {
		w.t.Fatalf("the run ended as %+v, want %+v: %s\n%s", l.Verdict, want, l.Summary, run.Clip(w.dispatch("events", l.ID), 6000))
	}
	for _, violation := range violations(l, events) {
		w.t.Error(violation)
	}
	if left := processesOf(l.ID); len(left) > 0 {
		w.t.Errorf("processes of the run are left: %v", left)
	}
	return events
}

func (w *world) delivered(l run.Log) []run.Event {
	w.t.Helper()
	return w.expect(l, run.Completed, run.Finished, "")
}

// violations lists what is wrong with a closed run's events.
func violations(l run.Log, events []run.Event) (found []string) {
	note := func(format string, args ...any) { found = append(found, "run "+l.ID+": "+fmt.Sprintf(format, args...)) }
	var cost int64
	results := map[string]int{}
	for i, e := range events {
		if e.Seq != int64(i+1) || e.RunID != l.ID || e.Time.IsZero() {
			note("event %d is %+v", i+1, e)
		}
		if (e.Type == run.EventDone) != (i == len(events)-1) {
			note("done must be the last event and no other, and event %d of %d is %s", i+1, len(events), e.Type)
		}
		switch {
		case e.Type == run.EventUsage:
			cost += e.CostMicros
		case e.Type == run.EventToolCall:
			results[e.ID] += 0
		case e.Type == run.EventToolResult && !e.Partial:
			results[e.ID]++
		}
	}
	for id, n := range results {
		if n != 1 {
			note("the tool call %s has %d results", id, n)
		}
	}
	if len(events) == 0 || cost != l.CostMicros-l.SubagentCostMicros {
		note("%d events add up to %d micro-dollars, and the log says %d", len(events), cost, l.CostMicros)
	}
	return found
}

// processesOf finds a run's agent and all that it started, by the run's id in their environment.
func processesOf(runID string) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, file := range files {
		if environment, _ := os.ReadFile(file); strings.Contains(string(environment), "DISPATCH_RUN_ID="+runID) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// killAgents ends the agents that this world's server left, through their own shims.
func (w *world) killAgents() {
	dirs, _ := filepath.Glob(w.home.Path("runs/*/shim"))
	for _, dir := range dirs {
		if conn, err := shim.Attach(dir); err == nil {
			_ = conn.Stop(0)
			_ = conn.Close()
		}
	}
}

// exports are the variables that point a Temporal client at this world.
func (w *world) exports() map[string]string {
	exports := map[string]string{}
	for _, pair := range get[[]string](w, "env") {
		name, value, _ := strings.Cut(pair, "=")
		exports[name] = value
	}
	return exports
}

// temporalClient connects as a pipeline would.
func (w *world) temporalClient() temporal.Client {
	w.t.Helper()
	exports := w.exports()
	c, err := temporal.DialContext(w.context(), temporal.Options{
		HostPort: exports["TEMPORAL_ADDRESS"], Namespace: exports["TEMPORAL_NAMESPACE"], Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		Credentials: temporal.NewAPIKeyStaticCredentials(exports["TEMPORAL_API_KEY"]), ConnectionOptions: temporal.ConnectionOptions{TLSDisabled: true},
	})
	w.check(err)
	w.t.Cleanup(c.Close)
	return c
}

// temporalCLI runs the official CLI in a shell that has evaluated `dispatch env`.
func (w *world) temporalCLI(args ...string) outcome {
	w.t.Helper()
	shell := []string{"-c", `eval "$(dispatch env)" && exec "$@"`, "sh", testenv.Tool(w.t, "temporal")}
	return w.launch(w.command("sh", append(shell, args...)...))()
}
