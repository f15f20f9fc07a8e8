package modelapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// streamCompletion streams a reply from Chat Completions.
func (o *openAIModel) streamCompletion(ctx context.Context, req Request) (Reply, error) {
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
		return Reply{}, eventError(string(event.Event.Data))
	}
	if err := stream.Err(); err != nil {
		return Reply{}, streamError(err)
	}
	switch {
	case finish == "error" || (finish == "" && len(partial.blocks()) == 0):
		// Some servers never give a reason. The gateway only lets such a stream end well if it ended with [DONE].
		return Reply{}, streamError(nil)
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
	// reasoningField is the name under which this server sends reasoning.
	reasoningField string
	details        []reasoningDetail
	calls          []*completionCall
	refused        bool
}

// completionCall is a tool call that is still arriving.
type completionCall struct {
	index     int64
	id, name  string
	arguments strings.Builder
	// extra is the call's extra_content, in which Gemini's compatible API puts a signature that it needs back.
	extra string
}

const (
	extraContent     = "extra_content"
	reasoningContent = "reasoning_content"
)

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

// add merges one chunk into the reply, and reports its text and thinking to the caller.
func (c *completion) add(req Request, delta openai.ChatCompletionChunkChoiceDelta) {
	// Some servers send the same reasoning under both names, so only the first is taken.
	for _, name := range []string{reasoningContent, "reasoning"} {
		if text := extraField[string](delta, name); text != "" {
			c.reasoningField = name
			c.reasoning.WriteString(text)
			req.Delta(run.EventThinking, text)
			break
		}
	}
	// DeepSeek needs its reasoning back even if that is empty.
	if c.reasoningField == "" && extraField[*string](delta, reasoningContent) != nil {
		c.reasoningField = reasoningContent
	}
	for _, detail := range extraField[[]reasoningDetail](delta, "reasoning_details") {
		c.addDetail(detail)
	}
	if delta.Refusal != "" {
		c.refused = true
	}
	c.text.WriteString(delta.Content + delta.Refusal)
	req.Delta(run.EventText, delta.Content+delta.Refusal)
	for _, part := range delta.ToolCalls {
		call := c.callFor(part)
		call.id = cmp.Or(call.id, part.ID)
		call.name = cmp.Or(call.name, part.Function.Name)
		call.arguments.WriteString(part.Function.Arguments)
		if extra := part.JSON.ExtraFields[extraContent].Raw(); strings.HasPrefix(extra, "{") {
			call.extra = extra
		}
	}
}

// extraField decodes a field that the SDK does not know. It returns the zero value if the field is missing or has another type.
func extraField[T any](delta openai.ChatCompletionChunkChoiceDelta, name string) T {
	var value T
	if err := json.Unmarshal([]byte(delta.JSON.ExtraFields[name].Raw()), &value); err != nil {
		var zero T
		return zero
	}
	return value
}

// addDetail appends a piece of reasoning to the detail that it continues, or starts a new one.
// Encrypted data always arrives whole, so it never continues anything.
func (c *completion) addDetail(detail reasoningDetail) {
	if len(c.details) > 0 && detail.Data == "" {
		last := &c.details[len(c.details)-1]
		if last.Type == detail.Type && last.Index == detail.Index {
			last.Text += detail.Text
			last.Summary += detail.Summary
			last.Signature = cmp.Or(detail.Signature, last.Signature)
			return
		}
	}
	c.details = append(c.details, detail)
}

// callFor returns the tool call that a part continues, or starts a new one.
func (c *completion) callFor(part openai.ChatCompletionChunkChoiceDeltaToolCall) *completionCall {
	for _, call := range slices.Backward(c.calls) {
		if call.index != part.Index {
			continue
		}
		if call.continuedBy(part) {
			return call
		}
		break
	}
	call := &completionCall{index: part.Index}
	c.calls = append(c.calls, call)
	return call
}

// continuedBy reports whether a part with the same index belongs to this call. Some servers give every call
// index 0, so a part with a name starts a new call if it has another ID, or if it brings arguments when
// this call's are already complete.
func (c *completionCall) continuedBy(part openai.ChatCompletionChunkChoiceDeltaToolCall) bool {
	if part.Function.Name == "" {
		return true
	}
	otherID := part.ID != "" && c.id != "" && part.ID != c.id
	otherArguments := part.Function.Arguments != "" && json.Valid([]byte(c.arguments.String()))
	return !otherID && !otherArguments
}

// blocks returns the finished reply: its thinking, its text, and then its tool calls.
func (c *completion) blocks() []chat.Block {
	var blocks []chat.Block
	if c.reasoningField != "" || len(c.details) > 0 {
		thinking := &chat.Thinking{Format: c.reasoningField, Text: c.reasoning.String()}
		if len(c.details) > 0 {
			details, _ := json.Marshal(c.details) // Strings and numbers always encode.
			thinking.Signature = string(details)
		}
		blocks = append(blocks, chat.Block{Thinking: thinking})
	}
	if c.text.Len() > 0 {
		blocks = append(blocks, chat.Block{Text: c.text.String()})
	}
	for _, call := range c.calls {
		blocks = append(blocks, chat.Block{Call: &chat.Call{ID: call.id, Name: call.name, Arguments: call.arguments.String(), Signature: call.extra}})
	}
	return blocks
}
