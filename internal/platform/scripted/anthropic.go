package scripted

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// signature stands in for the opaque signature that providers attach to thinking.
const signature = "c2NyaXB0ZWQ="

// statusOverloaded is the HTTP status with which Anthropic reports an overload.
const statusOverloaded = 529

// anthropic is the dialect of the Anthropic Messages API. It rejects malformed conversations with that API's messages.
type anthropic struct{}

func (anthropic) parse(_ *http.Request, body []byte) (*conversation, error) {
	var request struct {
		Model     string
		MaxTokens int `json:"max_tokens"`
		Stream    bool
		System    content
		Messages  []struct {
			Role    string
			Content content
		}
		Tools []struct {
			Name   string
			Schema schema `json:"input_schema"`
		}
		ToolChoice struct{ Type string } `json:"tool_choice"`
	}
	err := json.Unmarshal(body, &request)
	c := &conversation{model: request.Model, stream: request.Stream, system: request.System.texts()}
	if err != nil {
		return c, err
	}
	if request.MaxTokens < 1 {
		return c, errors.New("max_tokens: Field required")
	}
	for _, t := range request.Tools {
		if request.ToolChoice.Type != "none" {
			c.tools = append(c.tools, tool{name: t.Name, schema: t.Schema})
		}
	}
	for i, message := range request.Messages {
		assistant := message.Role == "assistant"
		mayBeEmpty := message.Role == "system" || (assistant && i == len(request.Messages)-1)
		if len(message.Content) == 0 && !mayBeEmpty {
			return c, fmt.Errorf("messages.%d: all messages must have non-empty content except for the optional final assistant message", i)
		}
		t := c.currentTurn(assistant)
		for _, b := range message.Content {
			if err := t.addBlock(b); err != nil {
				return c, fmt.Errorf("messages.%d: %w", i, err)
			}
		}
	}
	return c, nil
}

// addBlock adds an Anthropic content block to the turn, or rejects it as the real API would.
func (t *turn) addBlock(b block) error {
	switch b.Type {
	case "text":
		if strings.TrimSpace(b.Text) == "" {
			return errors.New("text content blocks must contain non-whitespace text")
		}
		t.texts = append(t.texts, b.Text)
	case "thinking":
		if b.Signature == "" {
			return errors.New("invalid `signature` in `thinking` block")
		}
	case "tool_use":
		t.calls = append(t.calls, b.ID)
	case "tool_result":
		if len(t.texts) > 0 {
			return errors.New("`tool_use` ids were found without `tool_result` blocks immediately after")
		}
		t.results = append(t.results, ToolResult{ID: b.ToolUseID, Text: b.Content.String(), IsError: b.IsError})
	}
	return nil
}

func (a anthropic) whole(r reply) object {
	blocks := []object{}
	if r.Thinking != "" {
		blocks = append(blocks, object{"type": "thinking", "thinking": r.Thinking, "signature": signature})
	}
	if r.Text != "" {
		blocks = append(blocks, object{"type": "text", "text": r.Text})
	}
	for _, call := range r.calls {
		blocks = append(blocks, object{"type": "tool_use", "id": "toolu_" + call.id, "name": call.name, "input": call.arguments})
	}
	stop := "end_turn"
	switch {
	case r.Refuse:
		stop = "refusal"
	case len(r.calls) > 0:
		stop = "tool_use"
	}
	return object{
		"id": "msg_" + r.id, "type": "message", "role": "assistant", "model": r.model, "content": blocks,
		"stop_reason": stop, "stop_sequence": nil, "usage": a.usage(r.Usage, r.Usage.Output+r.Usage.Reasoning),
	}
}

func (anthropic) usage(u Usage, output int64) object {
	if u.Omit {
		return nil
	}
	return object{
		"input_tokens": u.Input, "output_tokens": output,
		"cache_read_input_tokens": u.CacheRead, "cache_creation_input_tokens": u.CacheWrite + u.CacheWriteHour,
		"cache_creation": object{"ephemeral_5m_input_tokens": u.CacheWrite, "ephemeral_1h_input_tokens": u.CacheWriteHour},
	}
}

func (a anthropic) frames(r reply) []frame {
	message := a.whole(r)
	output := r.Usage.Output + r.Usage.Reasoning
	end := object{"delta": object{"stop_reason": message["stop_reason"], "stop_sequence": nil}}
	if !r.Usage.Omit {
		end["usage"] = object{"output_tokens": output}
	}
	// The stream opens with the message as it is before any output.
	message["content"] = []object{}
	message["stop_reason"] = nil
	message["usage"] = a.usage(r.Usage, min(output, 1))
	frames := []frame{typed("message_start", object{"message": message})}

	index := 0
	// add streams one content block: its start, a delta of the given kind for each chunk, any last deltas, and its stop.
	add := func(start object, kind, field string, chunks []string, last ...object) {
		frames = append(frames, typed("content_block_start", object{"index": index, "content_block": start}))
		for _, chunk := range chunks {
			f := typed("content_block_delta", object{"index": index, "delta": object{"type": kind, field: chunk}})
			f.text = field == "text"
			frames = append(frames, f)
		}
		for _, delta := range last {
			frames = append(frames, typed("content_block_delta", object{"index": index, "delta": delta}))
		}
		frames = append(frames, typed("content_block_stop", object{"index": index}))
		index++
	}
	if r.Thinking != "" {
		add(object{"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", words(r.Thinking),
			object{"type": "signature_delta", "signature": signature})
	}
	if r.Text != "" {
		add(object{"type": "text", "text": ""}, "text_delta", "text", words(r.Text))
	}
	for _, call := range r.calls {
		add(object{"type": "tool_use", "id": "toolu_" + call.id, "name": call.name, "input": object{}},
			"input_json_delta", "partial_json", halves(call.arguments))
	}
	return append(frames, typed("message_delta", end), typed("message_stop", object{}))
}

func (anthropic) refusal(p problem) (int, object) {
	kind, message := "api_error", "Internal server error"
	switch p.Status {
	case http.StatusBadRequest:
		kind, message = "invalid_request_error", "Invalid request"
	case http.StatusUnauthorized:
		kind, message = "authentication_error", "invalid x-api-key"
	case http.StatusPaymentRequired:
		kind, message = "billing_error", "Your credit balance is too low to access the Anthropic API."
	case http.StatusForbidden:
		kind, message = "permission_error", "Your API key does not have permission to use the specified resource."
	case http.StatusNotFound:
		kind, message = "not_found_error", "model: "+p.model
	case http.StatusRequestEntityTooLarge:
		kind, message = "request_too_large", "Request exceeds the maximum allowed number of bytes."
	case http.StatusTooManyRequests:
		kind, message = "rate_limit_error", "This request would exceed your organization's rate limit."
	case statusOverloaded:
		kind, message = "overloaded_error", "Overloaded"
	}
	if p.Overflow {
		message = "prompt is too long: 210000 tokens > 200000 maximum"
	}
	return p.Status, object{"type": "error", "error": object{"type": cmp.Or(p.Code, kind), "message": cmp.Or(p.Message, message)}}
}

func (a anthropic) streamError(reply) frame {
	_, body := a.refusal(problem{Fault: Fault{Status: statusOverloaded}})
	return typed("error", body)
}
