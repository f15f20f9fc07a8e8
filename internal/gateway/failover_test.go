package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// named returns a model that knows only one name.
func named(name string, steps ...scripted.Step) *scripted.Model {
	return scripted.New(scripted.Script{Key: realKey, Models: []string{name}, Scenes: []scripted.Scene{{Steps: steps}}})
}

// asking returns the request for another model than m.
func (w wire) asking(name string) wire {
	w.body = strings.Replace(w.body, `"model":"m"`, fmt.Sprintf(`"model":%q`, name), 1)
	w.path = strings.Replace(w.path, "/m:", "/"+name+":", 1)
	return w
}

// spare adds a fallback whose model costs 7 micro-dollars a token.
func spare(t *testing.T, name run.Model, model http.Handler) func(*Config) {
	target := targetAt(t, name, model)
	target.Entry.Price = &catalog.Rate{Input: 7, Output: 7}
	target.Source = "the spare"
	return func(c *Config) { c.Targets = append(c.Targets, target) }
}

func answering(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func failing(fault scripted.Fault) *scripted.Model {
	fault.Always = true
	return playing(scripted.Step{Text: "From its own.", Faults: []scripted.Fault{fault}})
}

func (r *rig) positions() (positions []int) {
	for _, failover := range r.failovers {
		positions = append(positions, failover.Position)
	}
	return positions
}

var fromTheSpare = scripted.Step{Text: "From the spare.", Usage: scripted.Usage{Input: 10, Output: 5}}

func TestAFallbackTakesTheSameRequest(t *testing.T) {
	for cause, own := range map[string]func() http.Handler{
		"a rate limit":      func() http.Handler { return failing(scripted.Fault{Status: 429, RetryAfter: time.Hour}) },
		"a bare rate limit": func() http.Handler { return failing(scripted.Fault{Status: 429}) },
		"an outage":         func() http.Handler { return failing(scripted.Fault{Status: 503}) },
		"an empty account": func() http.Handler {
			return answering(429, "application/json", `{"error":{"code":"credit_balance_exhausted"}}`)
		},
		"an error after a 200": func() http.Handler {
			return answering(200, "text/event-stream", "data: {\"error\":{\"type\":\"overloaded_error\"}}\n\n")
		},
		"an empty stream": func() http.Handler { return answering(200, "text/event-stream", "") },
		"a dropped connection": func() http.Handler {
			return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		},
	} {
		t.Run(cause, func(t *testing.T) {
			eachStream(t, func(t *testing.T, w wire) {
				other := run.ModelOf(w.provider, "other")
				r := open(t, w.provider, own(), spare(t, other, named("other", fromTheSpare)))
				for range 2 {
					if got := r.ask(w); got.status != http.StatusOK || !strings.Contains(got.body, "spare.") {
						t.Fatalf("got %+v", got)
					}
				}
				// The second request does not try the run's own model again.
				calls := r.calls(3)
				served := calls[1]
				if calls[0].Failure == nil || served.Model != other || served.Asked() != run.ModelOf(w.provider, "m") ||
					served.Credential != "the spare" || served.Usage.CostMicros != 7*15 {
					t.Errorf("got the calls %+v", calls)
				}
				if len(r.failovers) != 1 || r.failovers[0].Model != other || r.failovers[0].Reason == "" {
					t.Errorf("got the failovers %+v", r.failovers)
				}
			})
		})
	}
}

func TestCallsReturnOnceTheRateLimitIsOver(t *testing.T) {
	own := playing(scripted.Step{Text: "From its own.", Faults: []scripted.Fault{{Status: 429, RetryAfter: time.Hour}}})
	r := open(t, run.Anthropic, own, spare(t, "anthropic/m", playing(fromTheSpare)))
	r.ask(wires[0])
	r.locked(func() { clear(r.limits) })
	if got := r.ask(wires[0]); !strings.Contains(got.body, "own.") {
		t.Errorf("got %+v", got)
	}
	if diff := cmp.Diff([]int{1, 0}, r.positions()); diff != "" {
		t.Errorf("the failovers (-want +got):\n%s", diff)
	}
}

func TestCallsReturnAfterACoolDown(t *testing.T) {
	own := playing(scripted.Step{Text: "From its own.", Faults: []scripted.Fault{{Status: 500}}})
	r := open(t, run.Anthropic, own, spare(t, "anthropic/m", playing(fromTheSpare)))
	for !strings.Contains(r.ask(wires[0]).body, "own.") {
		time.Sleep(100 * time.Millisecond)
	}
	if diff := cmp.Diff([]int{1, 0}, r.positions()); diff != "" {
		t.Errorf("the failovers (-want +got):\n%s", diff)
	}
}

func TestAfterABrokenReplyTheRetryFallsBack(t *testing.T) {
	r := open(t, run.Anthropic, playing(scripted.Step{Text: "One two three four five six.", Faults: []scripted.Fault{{Cut: true, Always: true}}}),
		spare(t, "anthropic/m", playing(fromTheSpare)))
	if got := r.ask(wires[0]); got.err == nil {
		t.Fatalf("got %+v, want a broken reply", got)
	}
	if got := r.ask(wires[0]); !strings.Contains(got.body, "spare.") {
		t.Errorf("got %+v", got)
	}
}

func TestWhatIsNoReasonToFallBack(t *testing.T) {
	for cause, own := range map[string]http.Handler{
		"a wrong key":   failing(scripted.Fault{Status: 401}),
		"a wrong model": failing(scripted.Fault{Status: 404}),
		"an overflow":   failing(scripted.Fault{Overflow: true}),
		"a refusal":     playing(scripted.Step{Refuse: true}),
		"a policy":      answering(200, "text/event-stream", "data: {\"type\":\"error\",\"error\":{\"code\":\"cyber_policy\"}}\n\n"),
	} {
		t.Run(cause, func(t *testing.T) {
			fallback := playing(fromTheSpare)
			r := open(t, run.Anthropic, own, spare(t, "anthropic/m", fallback))
			r.ask(wires[0])
			if r.calls(1); len(fallback.Requests())+len(r.failovers) > 0 {
				t.Errorf("the fallback was used: %+v", r.failovers)
			}
		})
	}
}

func TestABrokenFallbackIsSkipped(t *testing.T) {
	r := open(t, run.Anthropic, failing(scripted.Fault{Status: 503}),
		spare(t, "anthropic/m", failing(scripted.Fault{Status: 401})),
		spare(t, "openai/missing", named("another")),
		spare(t, "gemini/m", answering(400, "application/json", `{"error":{"message":"API key not valid"}}`)),
		spare(t, "anthropic/m", answering(400, "application/json", `{"message":"The provided model identifier is invalid"}`)),
		spare(t, "anthropic/m", playing(fromTheSpare)))
	if got := r.ask(wires[0]); !strings.Contains(got.body, "spare.") {
		t.Errorf("got %+v", got)
	}
	if diff := cmp.Diff([]int{5}, r.positions()); diff != "" {
		t.Errorf("the failovers (-want +got):\n%s", diff)
	}
	if len(r.notes) != 4 || !strings.Contains(r.notes[0], "is skipped") {
		t.Errorf("got the notes %q", r.notes)
	}
}

func TestWhenNothingServesTheCauseThatMayPassCounts(t *testing.T) {
	r := open(t, run.Anthropic, failing(scripted.Fault{Status: 503}), spare(t, "anthropic/m", failing(scripted.Fault{Status: 401})))
	got := r.ask(wires[0])
	last := r.calls(2)[1].Failure
	if got.status != http.StatusServiceUnavailable || last.Family != run.TransientUpstream ||
		!strings.Contains(last.Message, "overloaded") || !strings.Contains(last.Message, "rejected the key") {
		t.Errorf("got %+v and %+v", got, last)
	}
}

func TestOneFailureOfAFallbackDoesNotWaitForALongRateLimit(t *testing.T) {
	own := failing(scripted.Fault{Status: 429, RetryAfter: time.Hour})
	flaky := fromTheSpare
	flaky.Faults = []scripted.Fault{{Status: 500}}
	r := open(t, run.Anthropic, own, spare(t, "anthropic/m", playing(flaky)))
	first, second := r.ask(wires[0]), r.ask(wires[0])
	if first.status != http.StatusInternalServerError || !strings.Contains(second.body, "spare.") || len(own.Requests()) != 1 {
		t.Errorf("got %+v, and then %+v", first, second)
	}
}

func TestAFallbackThatRefusesTheRequestGetsATranslation(t *testing.T) {
	model := named("older", fromTheSpare)
	var refused atomic.Int32
	picky := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("beta") {
			refused.Add(1)
			answering(400, "application/json", `{"error":{"message":"context_management: Extra inputs are not permitted"}}`)(w, r)
			return
		}
		model.ServeHTTP(w, r)
	})
	r := open(t, run.Anthropic, failing(scripted.Fault{Status: 429, RetryAfter: time.Hour}), spare(t, "anthropic/older", picky))
	w := wires[0]
	w.body = strings.Replace(w.body, `"name":"bash"`, `"name":"bash","input_schema":{}`, 1)
	for range 2 {
		if got := r.ask(w); !strings.Contains(got.body, "spare.") {
			t.Fatalf("got %+v", got)
		}
	}
	if refused.Load() != 1 {
		t.Errorf("the request was refused %d times, want once", refused.Load())
	}
}
