package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// complete streams a reply from Chat Completions.
func (o *openAIModel) complete(ctx context.Context, req Request) (Reply, error) {
	stream := o.completions.NewStreaming(ctx, o.completionParams(req))
	defer stream.Close()
	var (
		partial completion
		finish  string
		reply   = Reply{Message: chat.Message{Model: o.model}}
	)
	for stream.Next() {
		chunk := stream.Current()
		reply.Tokens = max(reply.Tokens, int(chunk.Usage.PromptTokens+chunk.Usage.CompletionTokens))
		for _, choice := range chunk.Choices {
			partial.add(req, choice.Delta)
			finish = cmp.Or(choice.FinishReason, finish)
		}
	}
	if event, ok := errors.AsType[*ssestream.StreamError](stream.Err()); ok {
		return Reply{}, inStream(string(event.Event.Data))
	}
	switch {
	case stream.Err() != nil || finish == "" || finish == "error":
		return Reply{}, broken(cmp.Or(stream.Err(), errUnfinished))
	case finish == "content_filter" || partial.refused:
		reply.Stop = Refused
	case finish == "length":
		reply.Stop = Cut
	}
	reply.Blocks = partial.blocks()
	return reply, nil
}

// completion is a reply that is still arriving.
type completion struct {
	text, reasoning strings.Builder
	// field is the name under which this server sends reasoning.
	field   string
	details []reasoningDetail
	calls   []*completionCall
	refused bool
}

type completionCall struct {
	index     int64
	id, name  string
	arguments strings.Builder
	// extra is where Gemini's compatible API signs a call.
	extra string
}

const extraContent = "extra_content"

// reasoningDetail is how OpenRouter carries signed or encrypted reasoning.
type reasoningDetail struct {
	Type      string `json:"type"`
	ID        string `json:"id,omitempty"`
	Format    string `json:"format,omitempty"`
	Index     int    `json:"index"`
	Text      string `json:"text,omitempty"`
	Summary   string `json:"summary,omitempty"`
	Data      string `json:"data,omitempty"`
	Signature string `json:"signature,omitempty"`
}

func (r *completion) add(req Request, delta openai.ChatCompletionChunkChoiceDelta) {
	extra := func(field string, into any) bool {
		return json.Unmarshal([]byte(delta.JSON.ExtraFields[field].Raw()), into) == nil
	}
	// Some servers send the same reasoning under both names.
	for _, field := range []string{"reasoning_content", "reasoning"} {
		if text := ""; extra(field, &text) && text != "" {
			r.field = field
			r.reasoning.WriteString(text)
			req.Delta(run.EventThinking, text)
			break
		}
	}
	if details := []reasoningDetail(nil); extra("reasoning_details", &details) {
		for _, detail := range details {
			r.addDetail(detail)
		}
	}
	r.refused = r.refused || delta.Refusal != ""
	r.text.WriteString(delta.Content + delta.Refusal)
	req.Delta(run.EventText, delta.Content+delta.Refusal)
	for _, part := range delta.ToolCalls {
		call := r.callFor(part)
		call.id, call.name = cmp.Or(call.id, part.ID), cmp.Or(call.name, part.Function.Name)
		call.arguments.WriteString(part.Function.Arguments)
		if extra := part.JSON.ExtraFields[extraContent].Raw(); strings.HasPrefix(extra, "{") {
			call.extra = extra
		}
	}
}

func (r *completion) addDetail(d reasoningDetail) {
	if n := len(r.details); n > 0 && d.Data == "" && r.details[n-1].Type == d.Type && r.details[n-1].Index == d.Index {
		last := &r.details[n-1]
		last.Text, last.Summary, last.Signature = last.Text+d.Text, last.Summary+d.Summary, cmp.Or(d.Signature, last.Signature)
		return
	}
	r.details = append(r.details, d)
}

// callFor finds the call that a part continues. Some servers give every call
// index 0, so a part with a name starts a new call if it has another id or follows whole arguments.
func (r *completion) callFor(part openai.ChatCompletionChunkChoiceDeltaToolCall) *completionCall {
	for i := len(r.calls) - 1; i >= 0; i-- {
		call := r.calls[i]
		if call.index != part.Index {
			continue
		}
		another := part.Function.Name != "" && (part.ID != "" && call.id != "" && part.ID != call.id ||
			part.Function.Arguments != "" && json.Valid([]byte(call.arguments.String())))
		if !another {
			return call
		}
		break
	}
	call := &completionCall{index: part.Index}
	r.calls = append(r.calls, call)
	return call
}

func (r *completion) blocks() []chat.Block {
	var blocks []chat.Block
	if r.field != "" || len(r.details) > 0 {
		thinking := &chat.Thinking{Format: r.field, Text: r.reasoning.String()}
		if len(r.details) > 0 {
			details, _ := json.Marshal(r.details) // strings and numbers always encode
			thinking.Signature = string(details)
		}
		blocks = append(blocks, chat.Block{Thinking: thinking})
	}
	if r.text.Len() > 0 {
		blocks = append(blocks, chat.Block{Text: r.text.String()})
	}
	for _, call := range r.calls {
		blocks = append(blocks, chat.Block{Call: &chat.Call{ID: call.id, Name: call.name, Arguments: call.arguments.String(), Signature: call.extra}})
	}
	return blocks
}
