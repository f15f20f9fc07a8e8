package gateway

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

func (r *rig) wantFailure(got answer, family run.Family, words string) {
	r.t.Helper()
	call := r.calls(1)[0]
	if call.Failure == nil || call.Failure.Family != family || !strings.Contains(call.Failure.Message, words) || call.Usage != (run.Usage{}) {
		r.t.Fatalf("got %+v, want %s with %q", call, family, words)
	}
	final := got.header.Get(providererr.ShouldRetryHeader) == "false"
	if got.status < 400 || gjson.Get(got.body, "error.message").Str == "" || final != (family == run.Unknown) {
		r.t.Errorf("got %+v", got)
	}
}

func TestProviderErrorsNameCauseAndRemedy(t *testing.T) {
	eachStream(t, func(t *testing.T, w wire) {
		for _, c := range []struct {
			fault  scripted.Fault
			family run.Family
			words  string
		}{
			{scripted.Fault{Status: 401}, run.Unknown, "_API_KEY to a valid key"},
			{scripted.Fault{Status: 404}, run.Unknown, `does not know the model "m"`},
			{scripted.Fault{Status: 429, Code: "insufficient_quota", RetryAfter: time.Hour}, run.Unknown, "no credit"},
			{scripted.Fault{Status: 400, Message: "Your credit balance is too low"}, run.Unknown, "no credit"},
			{scripted.Fault{Status: 429, RetryAfter: time.Hour, Message: "Request too large for m in organization o on tokens per min (TPM)"}, run.Unknown, "limits"},
			{scripted.Fault{Status: 429, RetryAfter: time.Hour, Message: "Quota exceeded for metric: requests, limit: 0, model: m"}, run.Unknown, "limits"},
			{scripted.Fault{Status: 429, Message: "Quota exceeded for metric: requests, limit: 10, model: m"}, run.TransientUpstream, "limiting the rate"},
			{scripted.Fault{Overflow: true}, run.Unknown, "token"},
			{scripted.Fault{Status: 429}, run.TransientUpstream, "limiting the rate"},
			{scripted.Fault{Status: 500, RetryAfter: time.Hour}, run.TransientUpstream, "retry later"},
		} {
			r := open(t, w.provider, playing(scripted.Step{Faults: []scripted.Fault{c.fault}}))
			r.wantFailure(r.ask(w), c.family, c.words)
		}
	})
}

func TestARejectedStoredKeyIsNamed(t *testing.T) {
	r := open(t, run.OpenAI, playing(scripted.Step{}), func(c *Config) { c.Targets[0].Upstream.Name, c.Targets[0].Upstream.Key = "router", "wrong" })
	r.wantFailure(r.ask(wires[1]), run.Unknown, `set the credential "router" to a valid key`)
}

func TestWrongBaseURLs(t *testing.T) {
	for _, c := range []struct {
		handler http.HandlerFunc
		family  run.Family
		words   string
	}{
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, run.TransientUpstream, "cannot reach http://127.0.0.1"},
		{func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/moved", http.StatusFound) }, run.Unknown, "never followed"},
		{func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }, run.Unknown, "set OPENAI_BASE_URL"},
	} {
		r := open(t, run.OpenAI, c.handler)
		r.wantFailure(r.ask(wires[1]), c.family, c.words)
	}
}

func TestRateLimitsAreWaitedOut(t *testing.T) {
	eachStream(t, func(t *testing.T, w wire) {
		faults := []scripted.Fault{{Status: 429, RetryAfter: time.Hour}, {Status: 503, RetryAfter: 2 * time.Hour}}
		r := open(t, w.provider, playing(scripted.Step{Text: "at last", Faults: faults}))
		got, calls := r.ask(w), r.calls(3)
		if steps := strings.Join(r.steps, ", "); got.status != http.StatusOK || calls[2].Failure != nil || steps != "admit, wait 1, admit, wait 2, admit" {
			t.Errorf("got %+v after %s", got, steps)
		}
	})
}

func TestResendsAreBounded(t *testing.T) {
	r := open(t, run.Anthropic, playing(scripted.Step{Faults: []scripted.Fault{{Status: 429, RetryAfter: time.Hour, Always: true}}}))
	got, last := r.ask(wires[0]), r.calls(4)[3]
	if got.status != http.StatusTooManyRequests || got.header.Get(providererr.ShouldRetryHeader) != "false" || last.Failure.RetryAt.IsZero() {
		t.Errorf("got %+v and %+v", got, last.Failure)
	}
}

func TestTheLedgerCanRefuse(t *testing.T) {
	eachStream(t, func(t *testing.T, w wire) {
		for status, failure := range map[int]*run.Failure{
			402: run.Failf(run.BudgetExceeded, `over the "ceiling"`),
			429: {Family: run.TransientUpstream, Message: "limited", RetryAt: time.Now().Add(time.Hour)},
			400: run.Failf(run.Unknown, "stopped"),
		} {
			model := playing(scripted.Step{})
			r := open(t, w.provider, model)
			r.admit = func(context.Context) error { return failure }
			got := r.ask(w)
			if got.status != status || got.header.Get(providererr.ShouldRetryHeader) != "false" || gjson.Get(got.body, "error.message").Str != failure.Message {
				t.Errorf("got %+v, want %d", got, status)
			}
			if r.calls(0); len(model.Requests()) != 0 {
				t.Error("the request was sent")
			}
		}
	})
}
