package tracing

import (
	"cmp"
	"crypto/sha256"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/dispatch/dispatch/internal/core/run"
)

// span is an operation that has ended. The functions in this file leave out all text of a user, a model or a tool,
// and also a space's name, which is made from its task. content.go adds such text where it is asked for.
type span struct {
	id trace.SpanID
	// parent is zero for the topmost span of a dispatch, whose parent is the caller's span, if there is one.
	parent     trace.SpanID
	name       string
	kind       trace.SpanKind
	start, end time.Time
	attributes []attribute.KeyValue
	// errorType is set if the operation failed. errorText may say why.
	errorType, errorText string
}

func (s *span) add(attributes ...attribute.KeyValue) {
	s.attributes = append(s.attributes, attributes...)
}

// addText adds an attribute, unless its value is empty.
func (s *span) addText(key, value string) {
	if value != "" {
		s.add(attribute.String(key, value))
	}
}

// addUsage adds the tokens and the cost. In the conventions, the input includes the cached tokens.
func (s *span) addUsage(usage run.Usage) {
	s.add(
		attribute.Int64("gen_ai.usage.input_tokens", usage.Input+usage.CacheRead+usage.CacheWrite),
		attribute.Int64("gen_ai.usage.output_tokens", usage.Output),
		attribute.Int64("dispatch.cost_micros", usage.CostMicros),
	)
	if usage.CacheRead > 0 {
		s.add(attribute.Int64("gen_ai.usage.cache_read.input_tokens", usage.CacheRead))
	}
	if usage.CacheWrite > 0 {
		s.add(attribute.Int64("gen_ai.usage.cache_write.input_tokens", usage.CacheWrite))
	}
	if usage.Estimated {
		s.add(attribute.Bool("dispatch.cost_estimated", true))
	}
}

// addOutcome says how a run ended. A run that was stopped is no error, and one that completed without delivering is.
func (s *span) addOutcome(r run.Run) {
	s.add(attribute.String("dispatch.outcome", r.Outcome()), attribute.Bool("dispatch.delivered", r.Delivered))
	s.addText("dispatch.error_code", r.ErrorCode)
	switch {
	case r.Delivered || r.StoppedBy != "":
	case r.Status == run.Errored:
		s.errorType = string(cmp.Or(r.ErrorFamily, run.Unknown))
	default:
		s.errorType = cmp.Or(r.ErrorCode, "notDelivered")
	}
}

// spanID derives a span's id from the record that it stands for. So any server can name a parent that has yet to be sent.
func spanID(parts ...string) trace.SpanID {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return trace.SpanID(sum[:8])
}

func chainSpanID(chainID string) trace.SpanID { return spanID("chain", chainID) }

func agentSpanID(runID string) trace.SpanID { return spanID("agent", runID) }

// providerNames has the conventions' name for each provider whose name is another there.
var providerNames = map[run.Provider]string{
	run.Gemini:  "gcp.gemini",
	run.Vertex:  "gcp.vertex_ai",
	run.Bedrock: "aws.bedrock",
	run.Azure:   "azure.ai.openai",
}

func providerName(model run.Model) string {
	return cmp.Or(providerNames[model.Provider()], string(model.Provider()))
}

// operationSpan begins a span of the GenAI conventions, which is named after its operation and what that acts on.
func operationSpan(r run.Run, operation, subject string) span {
	return span{
		parent: agentSpanID(r.ID),
		name:   strings.TrimSpace(operation + " " + subject),
		kind:   trace.SpanKindInternal,
		attributes: []attribute.KeyValue{
			attribute.String("gen_ai.operation.name", operation),
			attribute.String("gen_ai.conversation.id", r.SpaceID),
			attribute.String("dispatch.run.id", r.ID),
		},
	}
}

// chainSpan covers a run and all its recoveries.
func chainSpan(first, last run.Run) span {
	s := span{id: chainSpanID(first.ID), name: "dispatch", kind: trace.SpanKindConsumer, start: first.CreatedAt, end: last.EndedAt}
	if first.Subagent() {
		s.parent = agentSpanID(first.SpawnedBy)
		s.kind = trace.SpanKindInternal
	}

	s.add(
		attribute.String("dispatch.run.id", first.ID),
		attribute.String("dispatch.workspace.id", first.WorkspaceID),
		attribute.String("dispatch.wake_reason", string(first.WakeReason)),
		attribute.Int("dispatch.recoveries", last.Attempt-first.Attempt),
	)
	s.addText("dispatch.workflow.id", first.WorkflowID)
	s.addText("dispatch.pipeline_run.id", first.PipelineRunID)
	s.addText("dispatch.goal.id", first.GoalID)
	s.addText("dispatch.ticket.id", first.TicketID)
	s.addOutcome(last)
	return s
}

// agentSpan covers one closed run.
func agentSpan(r run.Run) span {
	s := operationSpan(r, "invoke_agent", r.AgentName)
	s.id = agentSpanID(r.ID)
	s.parent = chainSpanID(r.ChainID)
	s.start = r.CreatedAt
	s.end = r.EndedAt

	s.add(
		attribute.String("gen_ai.agent.id", r.AgentID),
		attribute.String("gen_ai.agent.name", r.AgentName),
		attribute.String("dispatch.mode", string(r.Mode)),
		attribute.Int("dispatch.attempt", r.Attempt),
	)
	s.addText("gen_ai.provider.name", providerName(r.Model))
	s.addText("gen_ai.request.model", r.Model.Name())
	s.addText("dispatch.adapter", string(r.Adapter))
	s.addText("dispatch.host", r.Host)
	s.addUsage(r.Usage)
	s.addOutcome(r)
	return s
}

// startSpan covers the time before a closed run's agent started: in the queue, and while its worktrees were prepared.
func startSpan(r run.Run) span {
	end := r.StartedAt
	if end.IsZero() {
		end = r.EndedAt
	}
	return span{
		id:         spanID("start", r.ID),
		parent:     agentSpanID(r.ID),
		name:       "queue and provision",
		kind:       trace.SpanKindInternal,
		start:      r.CreatedAt,
		end:        end,
		attributes: []attribute.KeyValue{attribute.String("dispatch.run.id", r.ID)},
	}
}

// chatSpan covers one request to a provider.
func chatSpan(r run.Run, call run.ModelCall) span {
	s := operationSpan(r, "chat", call.Model.Name())
	s.id = spanID("chat", r.ID, call.ID)
	s.kind = trace.SpanKindClient
	s.start = call.StartedAt
	s.end = call.UpdatedAt
	if s.start.IsZero() {
		// A host with an earlier release has made the call, and has kept no times.
		s.start = r.CreatedAt
	}

	s.addText("gen_ai.provider.name", providerName(call.Model))
	s.addText("gen_ai.request.model", call.Model.Name())
	s.addText("gen_ai.response.id", call.Reply.ID)
	s.addText("gen_ai.response.model", call.Reply.Model)
	s.addText("dispatch.in_place_of", string(call.InPlaceOf))
	if call.Reply.FinishReason != "" {
		s.add(attribute.StringSlice("gen_ai.response.finish_reasons", []string{call.Reply.FinishReason}))
	}
	if call.Refused {
		s.add(attribute.Bool("dispatch.refused", true))
	}

	switch {
	case call.Failure != nil:
		s.errorType = cmp.Or(run.Headline(call.Failure.Code, 100), string(call.Failure.Family))
	case !call.Finished:
		// The server died during the call.
		s.errorType = "interrupted"
		call.Usage.Estimated = true
	}
	if call.Usage.Tokens != (run.Tokens{}) {
		s.addUsage(call.Usage)
	}
	return s
}

// toolSpan covers one tool call, from its event to that of its result. That includes any wait for an approval.
func toolSpan(r run.Run, step int, call, result run.Event) span {
	s := operationSpan(r, "execute_tool", call.Name)
	s.id = spanID("tool", r.ID, strconv.FormatInt(call.Seq, 10))
	s.start = call.Time
	s.end = result.Time

	s.add(attribute.String("gen_ai.tool.type", "function"), attribute.Int("dispatch.step", step))
	s.addText("gen_ai.tool.name", call.Name)
	s.addText("gen_ai.tool.call.id", call.ID)
	if result.IsError {
		s.errorType = cmp.Or(result.Code, "tool_error")
	}
	return s
}
