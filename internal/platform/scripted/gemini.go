package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// gemini is the dialect of the Gemini API.
type gemini struct{}

type geminiContent struct {
	Role  string
	Parts []struct {
		Text             string
		FunctionCall     *struct{ Name string }
		FunctionResponse *struct {
			Name     string
			Response struct{ Output, Error json.RawMessage }
		}
	}
}

// geminiCall splits the MODEL:METHOD at the end of the path.
func geminiCall(r *http.Request) (model, method string) {
	model, method, _ = strings.Cut(r.PathValue("call"), ":")
	return model, method
}

func (gemini) parse(r *http.Request, body []byte) (*conversation, error) {
	var request struct {
		SystemInstruction geminiContent
		Contents          []geminiContent
		GenerationConfig  struct{ ResponseMimeType string }
		Tools             []struct {
			FunctionDeclarations []struct {
				Name                             string
				Parameters, ParametersJSONSchema *schema
			}
		}
	}
	err := json.Unmarshal(body, &request)
	model, method := geminiCall(r)
	c := &conversation{
		model: model, stream: method == "streamGenerateContent",
		wantsJSON: request.GenerationConfig.ResponseMimeType == "application/json",
	}
	if err != nil {
		return c, err
	}
	for _, part := range request.SystemInstruction.Parts {
		c.system = append(c.system, part.Text)
	}
	for _, group := range request.Tools {
		for _, f := range group.FunctionDeclarations {
			c.tools = append(c.tools, tool{name: f.Name, schema: *cmp.Or(f.ParametersJSONSchema, f.Parameters, &schema{})})
		}
	}
	for i, message := range request.Contents {
		if len(message.Parts) == 0 {
			return c, fmt.Errorf("GenerateContentRequest.contents[%d].parts: contents.parts must not be empty", i)
		}
		t := c.currentTurn(message.Role == "model")
		for _, part := range message.Parts {
			switch {
			case part.FunctionCall != nil:
				t.calls = append(t.calls, part.FunctionCall.Name)
			case part.FunctionResponse != nil:
				response := part.FunctionResponse.Response
				text := unquoted(response.Output) + unquoted(response.Error)
				t.results = append(t.results, ToolResult{ID: part.FunctionResponse.Name, Text: text, IsError: response.Error != nil})
			case part.Text != "":
				t.texts = append(t.texts, part.Text)
			}
		}
	}
	return c, nil
}

// unquoted returns the text of a JSON string, and any other JSON value as it is written.
func unquoted(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// envelope wraps parts in a response. Only the last one of a stream has the finish reason and the full usage.
func (gemini) envelope(r reply, parts []object, last bool) object {
	candidate := object{"index": 0, "content": object{"role": "model", "parts": parts}}
	body := object{"candidates": []object{candidate}, "modelVersion": r.model, "responseId": r.id}
	u := r.Usage
	input := u.Input + u.CacheRead
	usage := object{"promptTokenCount": input, "totalTokenCount": input}
	if last {
		candidate["finishReason"] = "STOP"
		if r.Refuse {
			candidate["finishReason"] = "SAFETY"
		}
		usage["cachedContentTokenCount"] = u.CacheRead
		usage["candidatesTokenCount"] = u.Output
		usage["thoughtsTokenCount"] = u.Reasoning
		usage["totalTokenCount"] = input + u.Output + u.Reasoning
	}
	if !u.Omit {
		body["usageMetadata"] = usage
	}
	return body
}

func (gemini) calls(r reply) []object {
	var parts []object
	for _, call := range r.calls {
		parts = append(parts, object{
			"functionCall": object{"id": call.id, "name": call.name, "args": call.arguments}, "thoughtSignature": signature,
		})
	}
	return parts
}

func (d gemini) whole(r reply) object {
	var parts []object
	if r.Thinking != "" {
		parts = append(parts, object{"text": r.Thinking, "thought": true})
	}
	if r.Text != "" || len(r.calls) == 0 {
		parts = append(parts, object{"text": r.Text})
	}
	return d.envelope(r, append(parts, d.calls(r)...), true)
}

func (d gemini) frames(r reply) []frame {
	// A reply that has only tool calls would be a single frame. An opening frame lets Step.Hold and Fault.Cut act before its end.
	opening := object{"text": ""}
	if r.Thinking != "" {
		opening = object{"text": r.Thinking, "thought": true}
	}
	var frames []frame
	if r.Thinking != "" || r.Text == "" {
		frames = append(frames, frame{data: d.envelope(r, []object{opening}, false)})
	}
	for _, word := range words(r.Text) {
		frames = append(frames, frame{data: d.envelope(r, []object{{"text": word}}, false), text: true})
	}
	last := d.calls(r)
	if len(last) == 0 {
		last = []object{{"text": ""}}
	}
	return append(frames, frame{data: d.envelope(r, last, true)})
}

func (gemini) refusal(p problem) (int, object) {
	status, kind, message := p.Status, "INTERNAL", "An internal error has occurred."
	details := []object{}
	switch p.Status {
	case http.StatusBadRequest:
		kind, message = "INVALID_ARGUMENT", "Request contains an invalid argument."
	case http.StatusUnauthorized:
		status, kind, message = http.StatusBadRequest, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."
		details = append(details, object{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"})
	case http.StatusForbidden:
		kind, message = "PERMISSION_DENIED", "The caller does not have permission."
	case http.StatusNotFound:
		kind, message = "NOT_FOUND", fmt.Sprintf("models/%s is not found for API version v1beta.", p.model)
	case http.StatusTooManyRequests:
		kind, message = "RESOURCE_EXHAUSTED", "You exceeded your current quota, please check your plan and billing details."
	case http.StatusServiceUnavailable:
		kind, message = "UNAVAILABLE", "The model is overloaded. Please try again later."
	}
	if p.Overflow {
		message = "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576)."
	}
	if p.RetryAfter > 0 {
		details = append(details, object{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": p.retrySeconds() + "s"})
	}
	return status, object{"error": object{
		"code": status, "status": cmp.Or(p.Code, kind), "message": cmp.Or(p.Message, message), "details": details,
	}}
}

func (d gemini) streamError(reply) frame {
	_, body := d.refusal(problem{Fault: Fault{Status: http.StatusServiceUnavailable}})
	return frame{data: body}
}
