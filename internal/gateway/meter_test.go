package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

func TestRepliesAreMetered(t *testing.T) {
	eachWire(t, func(t *testing.T, w wire) {
		usage := scripted.Usage{Input: 1, Output: 1, Reasoning: 1, CacheRead: 3, CacheWrite: 4, CacheWriteHour: 5}
		r := open(t, w.provider, playing(scripted.Step{Thinking: "let me see", Text: "all is well", Shell: "ls", Usage: usage}))
		if got := r.ask(w); got.err != nil || got.status != http.StatusOK || !strings.Contains(got.body, "well") {
			t.Fatalf("got %+v", got)
		}
		want := run.Usage{Tokens: run.Tokens{Input: 1, Output: 2, CacheRead: 3}, CostMicros: 321}
		if w.provider == run.Anthropic {
			want.CacheWrite, want.CostMicros = 9, 54321
		}
		if call := r.calls(1)[0]; call.Usage != want || call.Failure != nil || call.Model != run.Model(w.provider+"/m") {
			t.Errorf("got %+v, want %+v", call, want)
		}
		if first := r.entries[0]; first.Finished || first.Usage.Input == 0 {
			t.Errorf("the start was recorded as %+v", first)
		}
	})
}

func TestMissingUsageIsEstimated(t *testing.T) {
	eachWire(t, func(t *testing.T, w wire) {
		r := open(t, w.provider, playing(scripted.Step{Text: strings.Repeat("abc ", 100), Usage: scripted.Usage{Omit: true}}))
		must(t, r.ask(w).err)
		call := r.calls(1)[0]
		if u := call.Usage; !u.Estimated || u.Output != 100 || u.Input < int64(len(w.body)/4) || call.Failure != nil {
			t.Errorf("got %+v", call)
		}
	})
}

func TestNoReplyEndsUnbilled(t *testing.T) {
	eachWire(t, func(t *testing.T, w wire) {
		r := open(t, w.provider, playing(scripted.Step{Text: "all is well"}))
		r.record = func(call run.ModelCall) error {
			if call.Finished {
				return errors.New("the server is dying")
			}
			return nil
		}
		if got := r.ask(w); got.err == nil || strings.Contains(got.body, w.ending) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestBrokenRepliesAreTransient(t *testing.T) {
	eachWire(t, func(t *testing.T, w wire) {
		r := open(t, w.provider, playing(scripted.Step{Text: strings.Repeat("abc ", 100), Faults: []scripted.Fault{{Cut: true}}}))
		if got := r.ask(w); got.err == nil && got.status != http.StatusBadGateway {
			t.Errorf("the cut was hidden: %+v", got)
		}
		must(t, r.ask(w).err)
		calls := r.calls(2)
		if cut := calls[0]; cut.Failure == nil || cut.Failure.Family != run.TransientUpstream || !cut.Usage.Estimated || cut.Usage.Output < 40 {
			t.Errorf("got %+v", cut)
		}
		if calls[1].Failure != nil {
			t.Errorf("the retry failed: %v", calls[1].Failure)
		}
	})
}

func TestErrorEventsReachTheAgentAndTheLedger(t *testing.T) {
	eachStream(t, func(t *testing.T, w wire) {
		r := open(t, w.provider, playing(scripted.Step{Text: "a b c d", Faults: []scripted.Fault{{StreamError: true}}}))
		if got := r.ask(w); got.err != nil || !strings.Contains(got.body, `"error":{`) {
			t.Errorf("got %+v", got)
		}
		if c := r.calls(1)[0]; c.Failure == nil || c.Failure.Family != run.TransientUpstream || c.Failure.Code == "broken_stream" || c.Usage.Input == 0 {
			t.Errorf("got %+v, %+v", c, c.Failure)
		}
	})
}

func TestAStreamThatEndsCleanlyButEarlyIsCut(t *testing.T) {
	eachStream(t, func(t *testing.T, w wire) {
		r := open(t, w.provider, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
			_, _ = io.WriteString(w, "data: {}\r\n\r\n")
		}))
		if got, call := r.ask(w), r.calls(1)[0]; got.err == nil || call.Failure == nil || call.Failure.Code != "broken_stream" {
			t.Errorf("got %+v and %+v", got, call)
		}
	})
}

func TestAnAbandonedStreamIsBilledAndIsNoFailure(t *testing.T) {
	for _, by := range []string{"hang-up", "Close"} {
		t.Run(by, func(t *testing.T) {
			eachStream(t, func(t *testing.T, w wire) {
				model := playing(scripted.Step{Text: "supercalifragilistic and more", Hold: "for ever"})
				r := open(t, w.provider, model)
				response, err := r.client.Do(r.request(http.MethodPost, w.path, w.body))
				must(t, err)
				defer response.Body.Close()
				for lines := bufio.NewScanner(response.Body); lines.Scan() && !strings.Contains(lines.Text(), "supercali"); {
					continue
				}
				if by == "hang-up" {
					must(t, response.Body.Close())
					_, err := model.Wait(t.Context(), func(r scripted.Request) bool { return r.Ended })
					must(t, err)
				}
				if call := r.calls(1)[0]; call.Failure != nil || !call.Usage.Estimated || call.Usage.Output != 6 {
					t.Errorf("got %+v", call)
				}
			})
		})
	}
}

func TestAGrowingReplyIsRecordedAgain(t *testing.T) {
	r := open(t, run.OpenAI, http.NotFoundHandler())
	c := newCall(t.Context(), &exchange{Gateway: r.gateway, target: r.gateway.targets[0], model: "openai/m"}, modelRequest{})
	must(t, c.recordProgress(false))
	c.outputBytes, c.recordedAt = 400, c.recordedAt.Add(-recordInterval)
	must(t, c.recordProgress(false))
	if len(r.entries) != 2 || r.entries[1].Usage.Output != 100 {
		t.Errorf("got %+v", r.entries)
	}
}

func TestARequestAbandonedWhileItWaitsIsNeverSent(t *testing.T) {
	model := playing(scripted.Step{})
	r := open(t, run.Anthropic, model)
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	noticed := make(chan struct{})
	r.admit = func(ctx context.Context) error {
		hangUp()
		<-ctx.Done()
		close(noticed)
		return nil
	}
	r.do(r.request(http.MethodPost, wires[0].path, wires[0].body).WithContext(ctx))
	<-noticed
	r.calls(0)
	if len(model.Requests()) != 0 {
		t.Error("the request was sent")
	}
}

func TestImagesDoNotInflateTheEstimate(t *testing.T) {
	if got := estimatePrompt([]byte(`{"data":"` + strings.Repeat("iVBO+/", 1<<20) + `"}`)); got < 1000 || got > 2000 {
		t.Errorf("got %d tokens", got)
	}
}

func TestRefusalsAreRecorded(t *testing.T) {
	eachWire(t, func(t *testing.T, w wire) {
		for _, refuse := range []bool{false, true} {
			r := open(t, w.provider, playing(scripted.Step{Thinking: "let me see", Text: "a refusal it is", Refuse: refuse}))
			must(t, r.ask(w).err)
			if call := r.calls(1)[0]; call.Refused != refuse || call.Failure != nil {
				t.Errorf("got %+v for a reply whose refusal is %t", call, refuse)
			}
		}
	})
}
