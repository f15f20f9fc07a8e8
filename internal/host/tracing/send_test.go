package tracing

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/testing/otlptest"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

var delivers = run.Ending{Spoke: true}

func TestEachSpanIsSentOnce(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) { eachSpanIsSentOnce(t, openSQLite(t)) })
	t.Run("postgres", func(t *testing.T) {
		db, err := store.OpenPostgres(t.Context(), testenv.Postgres(t).NewDatabase(t))
		must(t, err)
		eachSpanIsSentOnce(t, db)
	})
}

func eachSpanIsSentOnce(t *testing.T, db *store.Store) {
	r := newRig(t, db, otlptest.New(t))
	first := r.start("Work.", sampledCaller)
	r.modelCall(first, run.ModelCall{Finished: true, Failure: &run.Failure{Family: run.TransientUpstream, Code: "overloaded_error"}})
	r.events(first, toolCall("1", "bash"), toolCall("2", "read"), run.Event{Type: run.EventToolResult, ID: "1", Partial: true}, toolResult("2"))
	r.modelCall(first, run.ModelCall{})
	r.send()
	if live := r.collector.Spans(callerTrace, ""); len(live) != 2 {
		t.Errorf("while the run works, it has sent %+v", live)
	}

	// The server is restarted within a tool call, and the collector is then away until the chain has ended.
	r.service = r.server("here", r.service.settings)
	r.collector.SetAnswer(otlptest.Unavailable)
	r.events(first, toolResult("1"), toolCall("1", "edit"))
	recovery := r.finalize(first, run.Ending{Failure: run.Failf(run.ProcessLost, "gone")})
	r.modelCall(recovery, run.ModelCall{Finished: true})
	r.finalize(recovery, delivers)
	if err := r.service.sendAll(t.Context()); err == nil {
		t.Error("the collector's refusal was not noticed")
	}
	if _, err := r.service.Describe(); err == nil || !strings.Contains(err.Error(), r.collector.HTTP) {
		t.Errorf("the doctor is told %v", err)
	}

	r.collector.SetAnswer(otlptest.Accept)
	r.send()
	r.send()
	r.expectOutline(first, `
dispatch
  invoke_agent AGENT failed: processLost
    queue and provision
    chat claude failed: overloaded_error
    execute_tool bash
    execute_tool read
    chat claude failed: interrupted
    execute_tool edit failed: interrupted
  invoke_agent AGENT
    queue and provision
    chat claude`)
	r.expectNothingLeft()
	if _, err := r.service.Describe(); err != nil {
		t.Errorf("the doctor is still told %v", err)
	}
}

func TestALongBacklogIsSentInBatches(t *testing.T) {
	r := newRig(t, openSQLite(t), otlptest.New(t))
	long := r.start("Work.", run.TraceParent{})
	const modelCalls, toolCalls = maxBatchSpans + 10, 3 * maxBatchSpans
	for range modelCalls {
		r.modelCall(long, run.ModelCall{Finished: true})
	}
	var events []run.Event
	for i := range toolCalls {
		events = append(events, toolCall(strconv.Itoa(i), "bash"), toolResult(strconv.Itoa(i)))
	}
	r.events(long, events...)
	r.finalize(long, delivers)
	r.send()

	spans := r.collector.Spans(long.TraceID, "")
	ids := map[string]bool{}
	for _, s := range spans {
		ids[s.ID] = true
	}
	if want := modelCalls + toolCalls + 3; len(spans) != want || len(ids) != want || r.collector.Requests() != 5 {
		t.Errorf("got %d spans with %d ids in %d requests, want %d in 5", len(spans), len(ids), r.collector.Requests(), want)
	}
	if top := r.only(long, "dispatch"); top.ParentID != "" {
		t.Errorf("a run without a caller's trace has the parent %s", top.ParentID)
	}
	r.expectNothingLeft()
}

func TestAttributesOverBothProtocols(t *testing.T) {
	collector := otlptest.New(t)
	for protocol, endpoint := range map[string]string{httpProtobuf: collector.HTTP + "/v1/traces", grpcProtocol: collector.GRPC} {
		t.Run(protocol, func(t *testing.T) {
			r := newRig(t, openSQLite(t), collector,
				"OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+endpoint,
				"OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20pass", "OTEL_SERVICE_NAME=agents", "OTEL_RESOURCE_ATTRIBUTES=team=shop")
			traced := r.start("Work.", run.TraceParent{})
			r.modelCall(traced, run.ModelCall{
				Finished: true,
				Usage:    run.Usage{Tokens: run.Tokens{Input: 1, Output: 20, CacheRead: 300, CacheWrite: 4000}, CostMicros: 5},
				Reply:    run.ReplyFacts{ID: "msg_1", Model: "claude-2026", FinishReason: "tool_use"},
			})

			// A batch that the collector has taken with a warning is not sent again.
			collector.SetAnswer(otlptest.Warn)
			r.send()
			r.send()

			chat := r.only(traced, "chat")
			want := map[string]string{
				"gen_ai.operation.name": "chat", "gen_ai.provider.name": "aws.bedrock", "gen_ai.conversation.id": traced.SpaceID,
				"gen_ai.request.model": "claude", "gen_ai.response.model": "claude-2026", "gen_ai.response.id": "msg_1",
				"gen_ai.response.finish_reasons": "[tool_use]", "gen_ai.usage.input_tokens": "4301", "gen_ai.usage.output_tokens": "20",
				"gen_ai.usage.cache_read.input_tokens": "300", "gen_ai.usage.cache_write.input_tokens": "4000",
				"dispatch.cost_micros": "5", "dispatch.run.id": traced.ID,
			}
			if diff := cmp.Diff(want, chat.Attributes); diff != "" {
				t.Errorf("the attributes differ (-want +got):\n%s", diff)
			}
			if chat.Authorization != "Bearer pass" || chat.Resource["service.name"] != "agents" || chat.Resource["team"] != "shop" || chat.End.Sub(chat.Start) != time.Second {
				t.Errorf("got %+v", chat)
			}
		})
	}
}

// talk makes a run that fails, with the word "private" in all its texts.
func (r *rig) talk() run.Run {
	talker := r.start("Use the private key "+secret, sampledCaller)
	r.modelCall(talker, run.ModelCall{Finished: true, Failure: run.Failf(run.Unknown, "private provider's message")})
	long := toolResult("1")
	long.Text += strings.Repeat(".", 2*maxTextBytes)
	r.events(talker, toolCall("1", "bash"), long, run.Event{Type: run.EventText, Reply: "a", Text: "private reply"})
	r.finalize(talker, run.Ending{Failure: run.Failf(run.Unknown, "private stderr")})
	r.send()
	return talker
}

func TestNoTextIsSentUnasked(t *testing.T) {
	r := newRig(t, openSQLite(t), otlptest.New(t))
	spans := r.collector.Spans(r.talk().TraceID, "")
	if all := fmt.Sprintf("%+v", spans); len(spans) != 5 || strings.Contains(all, "private") {
		t.Errorf("got %s", all)
	}
}

func TestTextIsSentMaskedWhenAskedFor(t *testing.T) {
	r := newRig(t, openSQLite(t), otlptest.New(t), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true")
	talker := r.talk()
	agent, tool, chat := r.only(talker, "invoke_agent"), r.only(talker, "execute_tool"), r.only(talker, "chat")

	got := []string{
		agent.Attributes["gen_ai.input.messages"], agent.Attributes["gen_ai.output.messages"], agent.StatusText,
		tool.Attributes["gen_ai.tool.call.arguments"], chat.StatusText, chat.TraceState,
	}
	want := []string{
		`[{"role":"user","parts":[{"type":"text","content":"Use the private key [masked]"}]}]`,
		`[{"role":"assistant","parts":[{"type":"text","content":"private reply"}],"finish_reason":"error"}]`,
		"private stderr", `{"command":"private arguments"}`, "private provider's message", sampledCaller.State,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the texts differ (-want +got):\n%s", diff)
	}
	if result := tool.Attributes["gen_ai.tool.call.result"]; !strings.HasPrefix(result, "private result") || len(result) > maxTextBytes+100 {
		t.Errorf("the result has %d bytes: %.40s", len(result), result)
	}
}

func TestARunThatIsNotSampledSendsNothing(t *testing.T) {
	r := newRig(t, openSQLite(t), otlptest.New(t), "OTEL_TRACES_SAMPLER=always_off")
	if talker := r.talk(); talker.TraceID != "" || r.collector.Requests() > 0 {
		t.Errorf("the run has the trace %q, and %d requests were made", talker.TraceID, r.collector.Requests())
	}
}

// age moves the end of a closed run into the past.
func (r *rig) age(closed run.Run, by time.Duration) {
	closed.EndedAt = time.Now().Add(-by)
	must(r.t, r.db.Write(r.t.Context(), func(tx *store.Tx) error { return tx.PutRun(r.t.Context(), closed) }))
}

func TestAnotherHostSendsOnlyWhatWasLeft(t *testing.T) {
	r := newRig(t, openSQLite(t), otlptest.New(t), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true")
	other := r.server("there", r.service.settings)
	left := r.finalize(r.start("Work.", run.TraceParent{}), delivers)
	must(t, other.sendAll(t.Context()))
	if r.collector.Requests() > 0 {
		t.Fatal("the run's own host was not given its turn")
	}

	r.age(left, 2*lease)
	r.collector.SetAnswer(otlptest.Unavailable)
	if other.sendAll(t.Context()) == nil {
		t.Fatal("the other host did not try")
	}
	r.collector.SetAnswer(otlptest.Accept)
	r.send()
	if r.collector.Requests() != 1 {
		t.Fatal("a batch that one host has claimed was sent by another")
	}

	must(t, other.sendAll(t.Context()))
	if task := r.only(left, "invoke_agent").Attributes["gen_ai.input.messages"]; task != "" {
		t.Errorf("a host that cannot mask the task has sent it: %s", task)
	}
	r.expectNothingLeft()
}

func TestSpansAreDroppedAfterAWeek(t *testing.T) {
	r := newRig(t, openSQLite(t), otlptest.New(t))
	r.age(r.finalize(r.start("Work.", sampledCaller), delivers), keepTrying+time.Hour)
	r.collector.SetAnswer(otlptest.Unavailable)
	if r.service.sendAll(t.Context()) == nil {
		t.Error("the drop was reported as a success")
	}
	r.expectNothingLeft()
}

func TestAServerThatStopsSendsWhatIsReady(t *testing.T) {
	r := newRig(t, openSQLite(t), otlptest.New(t))
	stopped := r.finalize(r.start("Work.", sampledCaller), run.Ending{StoppedBy: "ada"})
	ctx, stop := context.WithCancel(t.Context())
	stop()
	r.service.Run(ctx)
	r.expectOutline(stopped, "dispatch\n  invoke_agent AGENT\n    queue and provision")
}
