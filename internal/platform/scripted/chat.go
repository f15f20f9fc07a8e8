package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// refusalText is what a refusal says if its step has no text.
const refusalText = "I can't help with that."

// chat is the dialect of the OpenAI Chat Completions API.
type chat struct{ openAIErrors }

func (chat) parse(_ *http.Request, body []byte) (*conversation, error) {
	var request struct {
		Model         string
		Stream        bool
		StreamOptions struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
		Messages []struct {
			Role, Refusal string
			Content       *content
			ToolCalls     []struct{ ID string } `json:"tool_calls"`
			ToolCallID    string                `json:"tool_call_id"`
		}
		Tools []struct {
			Function struct {
				Name       string
				Parameters schema
			}
		}
		ToolChoice json.RawMessage `json:"tool_choice"`
	}
	err := json.Unmarshal(body, &request)
	c := &conversation{model: request.Model, stream: request.Stream, omitUsage: request.Stream && !request.StreamOptions.IncludeUsage}
	if err != nil {
		return c, err
	}
	for _, t := range request.Tools {
		if string(request.ToolChoice) != `"none"` {
			c.tools = append(c.tools, tool{name: t.Function.Name, schema: t.Function.Parameters})
		}
	}
	for i, message := range request.Messages {
		if message.Content == nil && len(message.ToolCalls) == 0 && message.Refusal == "" {
			return c, fmt.Errorf("invalid value for 'messages[%d].content': expected a string, got null", i)
		}
		var said content
		if message.Content != nil {
			said = *message.Content
		}
		switch message.Role {
		case "system", "developer":
			c.system = append(c.system, said.texts()...)
		case "tool":
			t := c.currentTurn(false)
			if len(t.texts) > 0 {
				return c, fmt.Errorf("messages[%d]: messages with role 'tool' must be a response to a preceding message with 'tool_calls'", i)
			}
			t.results = append(t.results, ToolResult{ID: message.ToolCallID, Text: said.String()})
		default:
			t := c.currentTurn(message.Role == "assistant")
			t.texts = append(t.texts, said.texts()...)
			for _, call := range message.ToolCalls {
				t.calls = append(t.calls, call.ID)
			}
		}
	}
	return c, nil
}

// envelope wraps choices in the fields that every completion and every chunk has.
func (chat) envelope(r reply, kind string, choices ...object) object {
	return object{
		"id": "chatcmpl-" + r.id, "object": kind, "created": time.Now().Unix(), "model": r.model,
		"choices": append([]object{}, choices...),
	}
}

func (chat) finishReason(r reply) string {
	if len(r.calls) > 0 {
		return "tool_calls"
	}
	return "stop"
}

func (chat) usage(u Usage) object {
	input, output := u.Input+u.CacheRead, u.Output+u.Reasoning
	return object{
		"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output,
		"prompt_tokens_details":     object{"cached_tokens": u.CacheRead},
		"completion_tokens_details": object{"reasoning_tokens": u.Reasoning},
	}
}

func (d chat) whole(r reply) object {
	message := object{"role": "assistant", "content": r.Text, "refusal": nil}
	if r.Refuse {
		message["content"] = nil
		message["refusal"] = cmp.Or(r.Text, refusalText)
	}
	if r.Thinking != "" {
		message["reasoning_content"] = r.Thinking
	}
	var calls []object
	for _, call := range r.calls {
		calls = append(calls, object{
			"id": "call_" + call.id, "type": "function", "function": object{"name": call.name, "arguments": string(call.arguments)},
		})
		message["tool_calls"] = calls
	}
	body := d.envelope(r, "chat.completion", object{"index": 0, "message": message, "finish_reason": d.finishReason(r)})
	if !r.Usage.Omit {
		body["usage"] = d.usage(r.Usage)
	}
	return body
}

func (d chat) frames(r reply) []frame {
	const kind = "chat.completion.chunk"
	var frames []frame
	add := func(delta object, text bool) {
		frames = append(frames, frame{data: d.envelope(r, kind, object{"index": 0, "delta": delta, "finish_reason": nil}), text: text})
	}
	add(object{"role": "assistant", "content": ""}, false)
	for _, word := range words(r.Thinking) {
		add(object{"reasoning_content": word}, false)
	}
	field, text := "content", r.Text
	if r.Refuse {
		field, text = "refusal", cmp.Or(r.Text, refusalText)
	}
	for _, word := range words(text) {
		add(object{field: word}, true)
	}
	for i, call := range r.calls {
		add(object{"tool_calls": []object{{
			"index": i, "id": "call_" + call.id, "type": "function", "function": object{"name": call.name, "arguments": ""},
		}}}, false)
		for _, half := range halves(call.arguments) {
			add(object{"tool_calls": []object{{"index": i, "function": object{"arguments": half}}}}, false)
		}
	}
	frames = append(frames, frame{data: d.envelope(r, kind, object{"index": 0, "delta": object{}, "finish_reason": d.finishReason(r)})})
	if !r.Usage.Omit {
		last := d.envelope(r, kind)
		last["usage"] = d.usage(r.Usage)
		frames = append(frames, frame{data: last})
	}
	return append(frames, frame{})
}

func (d chat) streamError(reply) frame {
	_, body := d.refusal(problem{Fault: Fault{Status: http.StatusInternalServerError}})
	return frame{data: body}
}

// openAIErrors formats HTTP errors, which are the same on both OpenAI APIs.
type openAIErrors struct{}

func (openAIErrors) refusal(p problem) (int, object) {
	kind, code, message := "invalid_request_error", "", "Invalid request."
	switch {
	case p.Overflow:
		code, message = "context_length_exceeded", "This model's maximum context length is 128000 tokens. However, your messages resulted in 130000 tokens."
	case p.Code == "insufficient_quota":
		kind, message = p.Code, "You exceeded your current quota, please check your plan and billing details."
	case p.Status == http.StatusUnauthorized:
		code, message = "invalid_api_key", "Incorrect API key provided."
	case p.Status == http.StatusNotFound:
		code, message = "model_not_found", fmt.Sprintf("The model `%s` does not exist or you do not have access to it.", p.model)
	case p.Status == http.StatusTooManyRequests:
		kind, code, message = "requests", "rate_limit_exceeded", "Rate limit reached for requests."
	case p.Status >= http.StatusInternalServerError:
		kind, message = "server_error", "The server had an error while processing your request."
	}
	detail := object{"message": cmp.Or(p.Message, message), "type": kind, "param": nil, "code": nil}
	code = cmp.Or(p.Code, code)
	if code != "" {
		detail["code"] = code
	}
	return p.Status, object{"error": detail}
}
