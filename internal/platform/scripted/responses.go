package scripted

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"time"
)

// responses is the dialect of the OpenAI Responses API.
type responses struct{ openAIErrors }

type responsesTool struct {
	Type, Name string
	Parameters schema
	// Tools are the members of a namespace.
	Tools []responsesTool
}

type responsesItem struct {
	Type, Role      string
	Content, Output content
	CallID          string `json:"call_id"`
	Tools           []responsesTool
}

// responsesInput is a request's input. In JSON it is either a list of items or one user text.
type responsesInput []responsesItem

func (in *responsesInput) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*[]responsesItem)(in))
	}
	*in = responsesInput{{Role: "user", Content: content{{Text: text}}}}
	return nil
}

func (responses) parse(_ *http.Request, body []byte) (*conversation, error) {
	var request struct {
		Model, Instructions string
		Stream              bool
		Input               responsesInput
		Tools               []responsesTool
	}
	err := json.Unmarshal(body, &request)
	c := &conversation{model: request.Model, stream: request.Stream, system: content{{Text: request.Instructions}}.texts()}
	for _, item := range request.Input {
		request.Tools = append(request.Tools, item.Tools...)
		switch {
		case item.Role == "system" || item.Role == "developer":
			c.system = append(c.system, item.Content.texts()...)
		case item.Role != "":
			t := c.currentTurn(item.Role == "assistant")
			t.texts = append(t.texts, item.Content.texts()...)
		case item.Type == "function_call" || item.Type == "custom_tool_call":
			t := c.currentTurn(true)
			t.calls = append(t.calls, item.CallID)
		case item.Type == "function_call_output" || item.Type == "custom_tool_call_output":
			t := c.currentTurn(false)
			t.results = append(t.results, ToolResult{ID: item.CallID, Text: item.Output.String()})
		}
	}
	for _, t := range request.Tools {
		if t.Type != "namespace" {
			c.tools = append(c.tools, tool{name: cmp.Or(t.Name, t.Type), schema: t.Parameters})
		}
		for _, member := range t.Tools {
			c.tools = append(c.tools, tool{name: member.Name, namespace: t.Name, schema: member.Parameters})
		}
	}
	return c, err
}

// envelope wraps output items in a response object.
func (responses) envelope(r reply, status string, output []object) object {
	return object{
		"id": "resp_" + r.id, "object": "response", "created_at": time.Now().Unix(), "model": r.model,
		"status": status, "output": append([]object{}, output...), "error": nil, "usage": nil,
	}
}

func (d responses) whole(r reply) object {
	output, _ := d.items(r)
	body := d.envelope(r, "completed", output)
	if u := r.Usage; !u.Omit {
		input, output := u.Input+u.CacheRead, u.Output+u.Reasoning
		body["usage"] = object{
			"input_tokens": input, "output_tokens": output, "total_tokens": input + output,
			"input_tokens_details":  object{"cached_tokens": u.CacheRead},
			"output_tokens_details": object{"reasoning_tokens": u.Reasoning},
		}
	}
	return body
}

// items returns the reply's output items, and the frames that stream them.
func (responses) items(r reply) (output []object, frames []frame) {
	var item object // the item that is being streamed
	emit := func(event string, data object) {
		data["output_index"] = len(output)
		data["item_id"] = item["id"]
		f := typed("response."+event, data)
		f.text = event == "output_text.delta" || event == "refusal.delta"
		frames = append(frames, f)
	}
	// open announces an item, with the field that is about to be streamed still empty.
	open := func(whole object, field string, empty any) {
		item = whole
		started := maps.Clone(whole)
		started[field] = empty
		started["status"] = "in_progress"
		emit("output_item.added", object{"item": started})
	}
	finish := func() {
		emit("output_item.done", object{"item": item})
		output = append(output, item)
	}
	// streamPart streams the item's only part a word at a time, and finishes the item.
	streamPart := func(part object, partEvent, textEvent, index, field, text string) {
		emit(partEvent+".added", object{index: 0, "part": object{"type": part["type"], field: ""}})
		for _, word := range words(text) {
			emit(textEvent+".delta", object{index: 0, "delta": word})
		}
		emit(textEvent+".done", object{index: 0, field: text})
		emit(partEvent+".done", object{index: 0, "part": part})
		finish()
	}
	if r.Thinking != "" {
		part := object{"type": "summary_text", "text": r.Thinking}
		open(object{"id": "rs_" + r.id, "type": "reasoning", "summary": []object{part}, "encrypted_content": signature}, "summary", []object{})
		streamPart(part, "reasoning_summary_part", "reasoning_summary_text", "summary_index", "text", r.Thinking)
	}
	if r.Text != "" || r.Refuse {
		kind, field, text := "output_text", "text", cmp.Or(r.Text, refusalText)
		if r.Refuse {
			kind, field = "refusal", "refusal"
		}
		part := object{"type": kind, field: text, "annotations": []object{}}
		open(object{"id": "msg_" + r.id, "type": "message", "role": "assistant", "status": "completed", "content": []object{part}},
			"content", []object{})
		streamPart(part, "content_part", kind, "content_index", field, text)
	}
	for _, call := range r.calls {
		whole := object{
			"id": "fc_" + call.id, "type": "function_call", "status": "completed",
			"call_id": "call_" + call.id, "name": call.name, "arguments": string(call.arguments),
		}
		if call.namespace != "" {
			whole["namespace"] = call.namespace
		}
		open(whole, "arguments", "")
		for _, half := range halves(call.arguments) {
			emit("function_call_arguments.delta", object{"delta": half})
		}
		emit("function_call_arguments.done", object{"arguments": string(call.arguments)})
		finish()
	}
	return output, frames
}

func (d responses) frames(r reply) []frame {
	_, items := d.items(r)
	frames := append([]frame{typed("response.created", object{"response": d.envelope(r, "in_progress", nil)})}, items...)
	frames = append(frames, typed("response.completed", object{"response": d.whole(r)}))
	for i, f := range frames {
		f.data["sequence_number"] = i
	}
	return frames
}

func (d responses) streamError(r reply) frame {
	failed := d.envelope(r, "failed", nil)
	failed["error"] = object{"code": "server_error", "message": "The server had an error while processing your request."}
	return typed("response.failed", object{"response": failed})
}
