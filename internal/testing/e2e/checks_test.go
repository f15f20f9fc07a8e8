package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// together runs subtests side by side in one world, without taking slots from other tests: they mostly wait.
func together(w *world, cases map[string]func(*world)) {
	var group sync.WaitGroup
	for name, check := range cases {
		group.Go(func() { w.t.Run(name, func(t *testing.T) { check(w.in(t)) }) })
	}
	group.Wait()
}

// exchanges lists the model's requests that came from a run, or from one that resumed its session.
func (w *world) exchanges(id string) []scripted.Request {
	return slices.DeleteFunc(w.model.Requests(), func(r scripted.Request) bool { return !strings.Contains(string(r.Body), "Run: "+id) })
}

func (w *world) lastExchange(id string) scripted.Request {
	w.t.Helper()
	turns := slices.DeleteFunc(w.exchanges(id), func(r scripted.Request) bool { return r.Side })
	if len(turns) == 0 {
		w.t.Fatalf("run %s never called the model", id)
	}
	return turns[len(turns)-1]
}

// mentions checks that a text holds each of the parts.
func (w *world) mentions(what, text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Errorf("%s lacks %q:\n%s", what, part, run.Clip(text, 3000))
		}
	}
}

func (w *world) contains(text, want string) {
	w.t.Helper()
	w.mentions("the text", text, want)
}

// wrote reports whether a run's worktree has a file.
func (w *world) wrote(id, file string) bool {
	_, err := os.Stat(filepath.Join(w.treeOf(id), file))
	return err == nil
}

func withCode(events []run.Event, code string) []run.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e run.Event) bool { return e.Code != code })
}

// grant waits until a run asks a human about a subject, and says yes.
func (w *world) grant(id, subject string, answer ...string) {
	w.t.Helper()
	w.until(id, "a request about "+subject, func(l run.Log) bool { return l.Liveness == run.Blocked && strings.Contains(l.WaitingFor, subject) })
	w.dispatch(append([]string{"approve", id}, answer...)...)
}
