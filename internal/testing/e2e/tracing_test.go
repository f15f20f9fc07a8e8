package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/opentelemetry"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/otlptest"
	"github.com/dispatch/dispatch/starter"
)

const tracingScript = `
scenes:
  - when: private errand
    steps: [{calls: [{name: task, arguments: {prompt: private wait, write: true}}]}, {text: A private reply.}]
  - when: private wait
    steps: [{shell: '` + gate + `', timeoutSeconds: 600}, {text: A private report.}]
  - when: look around
    steps: [{shell: env}, {text: Done.}]
`

// tracingEnv has a server send its traces to a collector, and without much delay.
func tracingEnv(collector *otlptest.Collector) []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.HTTP, "OTEL_EXPORTER_OTLP_HEADERS=Authorization=marker-collector", "OTEL_BSP_SCHEDULE_DELAY=200"}
}

// awaitTrace waits until all the spans of a closed chain and its subagents have arrived. Each chain's last span is named "dispatch".
func (w *world) awaitTrace(l run.Log, chains int) {
	w.t.Helper()
	w.eventually("the trace", func() bool { return len(w.collector.Spans(l.TraceID, "dispatch")) >= chains })
}

func TestTracing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: tracingScript, serverKey: true, collector: otlptest.New(t)})
	traceFromHeader(w)
	traceFromPipeline(w)
}

// traceFromHeader starts a run over HTTP while the collector is down.
func traceFromHeader(w *world) {
	const traceID, parentID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	w.collector.SetAnswer(otlptest.Unavailable)
	address, header, err := w.api.Address("runs")
	w.check(err)
	body := fmt.Sprintf(`{"request": {"prompt": "look around", "repos": [%q]}}`, w.repo)
	request, err := http.NewRequestWithContext(w.context(), http.MethodPost, address, strings.NewReader(body))
	w.check(err)
	request.Header = header
	request.Header.Set("traceparent", "00-"+traceID+"-"+parentID+"-01")
	response, err := http.DefaultClient.Do(request)
	w.check(err)
	defer response.Body.Close()
	if response.StatusCode >= 300 {
		w.t.Fatalf("the request got %s", response.Status)
	}
	var accepted run.Log
	w.check(json.NewDecoder(response.Body).Decode(&accepted))

	l := w.wait(accepted.ID)
	seen := textOf(w.delivered(l), run.EventToolResult)
	if !strings.Contains(seen, "DISPATCH_RUN_ID") || strings.Contains(seen, "OTEL_") {
		w.t.Errorf("the sandbox has the variables %s", seen)
	}
	w.contains(w.dispatch("show", l.ID), traceID)
	w.eventually("the doctor to notice", func() bool { return strings.Contains(w.try("doctor").stdout, "start the collector") })

	w.collector.SetAnswer(otlptest.Accept)
	w.awaitTrace(l, 1)
	w.expectTrace(w.collector.Outline(traceID, parentID), l, `
dispatch
  invoke_agent AGENT
    queue and provision
    chat MODEL
    execute_tool bash
    chat MODEL`)
}

// traceFromPipeline runs a pipeline with Temporal's own interceptor, and restarts the server within a subagent's tool call.
func traceFromPipeline(w *world) {
	recorder := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("pipeline")
	tracing, err := opentelemetry.NewTracingInterceptor(opentelemetry.TracerOptions{Tracer: tracer})
	w.check(err)
	pipeline := func(ctx workflow.Context) error { return starter.Child(ctx, w.request("private errand")).Get(ctx, nil) }
	c := w.temporalClient()
	own := worker.New(c, "traced", worker.Options{Interceptors: []interceptor.WorkerInterceptor{tracing}})
	own.RegisterWorkflowWithOptions(pipeline, workflow.RegisterOptions{Name: "Pipeline"})
	w.check(own.Start())
	defer own.Stop()
	_, err = c.ExecuteWorkflow(w.context(), client.StartWorkflowOptions{TaskQueue: "traced"}, "Pipeline")
	w.check(err)

	// The first span to end is that in which the pipeline starts its child.
	w.eventually("the child's start", func() bool { return len(recorder.Ended()) > 0 })
	caller := recorder.Ended()[0].SpanContext()
	traceID := caller.TraceID().String()
	w.eventually("both agents' first model calls", func() bool { return len(w.collector.Spans(traceID, "chat")) == 2 })
	chats := w.collector.Spans(traceID, "chat")
	subagent := w.atGate(chats[1].Attributes["dispatch.run.id"])
	w.restart(syscall.SIGTERM)
	w.openGate(subagent)

	l := w.wait(subagent.SpawnedBy)
	w.delivered(l)
	w.awaitTrace(l, 2)
	w.replay("traced", l)
	if all := fmt.Sprint(w.collector.Spans(traceID, "")); strings.Contains(all, "private") {
		w.t.Errorf("the trace holds text: %s", all)
	}
	w.expectTrace(w.collector.Outline(traceID, caller.SpanID().String()), l, `
dispatch
  invoke_agent AGENT
    queue and provision
    chat MODEL
    execute_tool task
    dispatch
      invoke_agent AGENT
        queue and provision
        chat MODEL
        execute_tool bash
        chat MODEL
    chat MODEL`)
}

// expectTrace compares the outline of a run's trace. The names of its agent and its model are written AGENT and MODEL.
func (w *world) expectTrace(outline string, l run.Log, want string) {
	w.t.Helper()
	got := strings.NewReplacer(l.AgentName, "AGENT", l.Model.Name(), "MODEL").Replace(outline)
	if diff := cmp.Diff(strings.TrimSpace(want), strings.TrimSpace(got)); diff != "" {
		w.t.Errorf("the trace differs (-want +got):\n%s", diff)
	}
}

// traced checks that each of a run's model calls and tool calls has one span, and that none holds the run's text.
func (tr trial) traced(l run.Log, events []run.Event) {
	tr.t.Helper()
	tr.awaitTrace(l, 1)
	toolCalls := countEvents(events, func(e run.Event) bool { return e.Type == run.EventToolCall })
	if tools := tr.collector.Spans(l.TraceID, "execute_tool "); len(tools) != toolCalls {
		tr.t.Errorf("%d tool calls have the spans %+v", toolCalls, tools)
	}

	chats := tr.collector.Spans(l.TraceID, "chat ")
	if modelCalls := len(tr.exchanges(l.ID)); len(chats) != modelCalls {
		tr.t.Errorf("%d model calls have the spans %+v", modelCalls, chats)
	}
	for _, chat := range chats {
		if chat.Attributes["gen_ai.response.finish_reasons"] == "" || chat.Attributes["gen_ai.usage.input_tokens"] == "" {
			tr.t.Errorf("a model call has the attributes %v", chat.Attributes)
		}
	}

	all := fmt.Sprint(tr.collector.Spans(l.TraceID, ""))
	for _, text := range []string{"CASE-", "mkdir", "marmalade", "The work is done"} {
		if strings.Contains(all, text) {
			tr.t.Errorf("the trace holds %q", text)
		}
	}
}
