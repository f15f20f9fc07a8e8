package e2e

import (
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"time"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/dispatch/dispatch/internal/core/run"
)

// limitScenes continues recoveryScript.
const limitScenes = `
  - when: be quick
    steps: [{text: Quick.}]
  - when: hit a short limit
    steps: [{text: Past the limit., faults: [{status: 429, retryAfter: 10s}]}]
  - when: hit a near limit
    steps: [{faults: [{status: 429, retryAfter: 9m}]}]
  - when: hit a far limit
    steps: [{faults: [{status: 429, retryAfter: 5h}]}]
  - when: hit limit after limit
    steps:
      - text: Past them all.
        faults: [&l {status: 429, retryAfter: 1s}, *l, *l, *l, *l, *l, *l, *l, *l, *l, *l, *l, *l, *l, *l, *l]
`

// account returns the world as seen by a caller with a credential of their own.
func (w *world) account() *world {
	model := httptest.NewServer(w.model)
	w.t.Cleanup(func() { model.CloseClientConnections(); model.Close() })
	own := w.in(w.t)
	own.modelURL = model.URL
	own.env = slices.Concat(w.env, own.keyEnv(w.provider))
	return own
}

// limited waits until a run says that it waits for a rate limit, and returns the reset time, to the second.
func (w *world) limited(id string) time.Time {
	w.t.Helper()
	l := w.until(id, "a wait for the rate limit", func(l run.Log) bool { return strings.Contains(l.WaitingFor, "rate limit") })
	reset, err := time.Parse(time.RFC3339, l.WaitingFor[strings.LastIndex(l.WaitingFor, " ")+1:])
	w.check(err)
	return reset
}

func (w *world) submitTen() (ids []string) {
	for range 10 {
		ids = append(ids, w.submit("be quick"))
	}
	return ids
}

func limitPasses(w *world) {
	w = w.account()
	first := w.submit("hit a short limit", "--silence", "8s")
	reset := w.limited(first)
	for _, id := range append(w.submitTen(), first) {
		l := w.wait(id)
		if w.delivered(l); l.ID != id || l.EndedAt.Before(reset) || (id != first && l.StartedAt.Before(reset)) {
			w.t.Errorf("with a reset at %s, run %s ended as %+v", reset, id, l)
		}
	}
}

func limitsUseUpNoAttempt(w *world) {
	w = w.account()
	last := w.run("hit limit after limit")
	if w.delivered(last); last.Attempt <= run.MaxRecoveries {
		w.t.Errorf("the chain ended in attempt %d, which proves nothing", last.Attempt)
	}
	w.replay("rate-limited", last)
}

// limitsOutlastRestart has one agent wait in place, and one whose limit is too far off give way to a timer.
func limitsOutlastRestart(w *world) {
	near, far := w.account(), w.account()
	held, parked := near.submit("hit a near limit"), far.submit("hit a far limit")
	reset := w.limited(held)
	ended := w.until(parked, "the run to give way", run.Log.Closed)
	w.expect(ended, run.Errored, run.Failed, run.TransientUpstream)
	waiting := append(near.submitTen(), ended.NextRunID)
	for _, id := range waiting {
		w.limited(id)
	}
	pid := w.log(held).PID

	w.restart(syscall.SIGKILL)
	w.delivered(w.run("be quick"))
	if l := w.log(held); !w.limited(held).Equal(reset) || l.PID != pid || l.Status != run.Running {
		w.t.Errorf("after the restart the held run is %+v", l)
	}
	w.contains(w.dispatch("ls", "--status", "pending"), "waits for the provider's")
	for _, id := range waiting {
		w.limited(id)
		w.eventually("a durable timer", func() bool {
			events := w.history(w.log(id).WorkflowID).GetEvents()
			return events[len(events)-1].GetEventType() == enumspb.EVENT_TYPE_TIMER_STARTED
		})
		w.dispatch("stop", id)
		if w.expectStopped(id, "ada"); !w.log(id).StartedAt.IsZero() {
			w.t.Errorf("run %s launched an agent", id)
		}
	}
	w.dispatch("stop", held)
	w.expectStopped(held, "ada")
	w.replay("stopped-on-a-timer", w.log(waiting[0]))
}
