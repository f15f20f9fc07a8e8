package translate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// This file mends the replies of servers that imitate an API loosely, so that every agent can read what they plainly mean.
// Each function whose name ends in AsStream takes a whole reply that came in answer to a request for a stream.

// set returns a JSON object with the value at a path replaced. The paths are our own, so it cannot fail.
func set(object, path, rawValue string) string {
	changed, _ := sjson.SetRaw(object, path, rawValue)
	return changed
}

// MessagesAsStream returns the events of a whole reply of the Messages API.
func MessagesAsStream(reply gjson.Result) []byte {
	reply = reply.Get("@ugly")
	events := named("message_start", `,"message":`+set(set(reply.Raw, "content", "[]"), "stop_reason", "null"))
	for i, block := range reply.Get("content").Array() {
		start := block.Raw
		var deltas []byte
		switch block.Get("type").Str {
		case "text":
			start = set(start, "text", `""`)
			deltas = blockDelta(i, "text_delta", "text", block.Get("text").Str)
		case "thinking":
			start = set(set(start, "thinking", `""`), "signature", `""`)
			deltas = slices.Concat(
				blockDelta(i, "thinking_delta", "thinking", block.Get("thinking").Str),
				blockDelta(i, "signature_delta", "signature", block.Get("signature").Str))
		case "tool_use":
			start = set(start, "input", "{}")
			deltas = blockDelta(i, "input_json_delta", "partial_json", block.Get("input").Raw)
		}
		events = slices.Concat(events, blockStart(i, start), deltas, blockStop(i))
	}
	stopReason := cmp.Or(reply.Get("stop_reason").Str, "end_turn")
	return append(events, messageEnd(string(quote(stopReason)), cmp.Or(reply.Get("usage").Raw, "{}"))...)
}

// ChatAsStream returns the events of a whole reply of Chat Completions.
func ChatAsStream(reply gjson.Result) []byte {
	reply = reply.Get("@ugly")
	delta := cmp.Or(reply.Get("choices.0.message").Raw, "{}")
	for i := range gjson.Get(delta, "tool_calls").Array() {
		delta = set(delta, fmt.Sprintf("tool_calls.%d.index", i), fmt.Sprint(i))
	}
	finishReason := cmp.Or(reply.Get("choices.0.finish_reason").Str, "stop")
	chunk := set(reply.Raw, "choices", fmt.Sprintf(`[{"index":0,"delta":%s,"finish_reason":%s}]`, delta, quote(finishReason)))
	return append(data(set(chunk, "object", `"chat.completion.chunk"`)), data("[DONE]")...)
}

// ResponsesAsStream returns the events of a whole reply of the Responses API.
func ResponsesAsStream(reply gjson.Result) []byte {
	reply = reply.Get("@ugly")
	events := named("response.created", `,"response":`+set(reply.Raw, "output", "[]"))
	for i, item := range reply.Get("output").Array() {
		begun := item.Raw
		var deltas []byte
		if item.Get("type").Str == "message" {
			begun = set(begun, "content", "[]")
			for _, text := range item.Get("content.#.text").Array() {
				deltas = append(deltas, textDelta(i, item.Get("id").Str, text.Str)...)
			}
		}
		events = slices.Concat(events, itemEvent("added", i, begun), deltas, itemEvent("done", i, item.Raw))
	}
	return append(events, responseEnd(reply)...)
}

// GeminiAsStream returns the events of a whole reply of the Gemini API, or of a list of its chunks.
func GeminiAsStream(reply gjson.Result) []byte {
	var events []byte
	for _, chunk := range reply.Get("@ugly").Array() {
		events = append(events, data(chunk.Raw)...)
	}
	return events
}

// RepairChatChunk returns a chunk of Chat Completions whose content is a string and whose calls have their arguments as a
// string. Some servers send a list of parts, and an object. It returns nil for a chunk that needs no change.
func RepairChatChunk(chunk []byte) []byte {
	const deltaPath = "choices.0.delta"
	delta := gjson.GetBytes(chunk, deltaPath)
	repaired := delta.Raw

	if content := delta.Get("content"); content.IsArray() {
		var text, thinking string
		for _, part := range content.Array() {
			text += part.Str + part.Get("text").Str
			partThinking, _ := readContent(part.Get("thinking"))
			thinking += partThinking
		}
		repaired = set(repaired, "content", string(quote(text)))
		if thinking != "" {
			repaired = set(repaired, "reasoning_content", string(quote(thinking)))
		}
	}
	for i, call := range delta.Get("tool_calls").Array() {
		if arguments := call.Get("function.arguments"); arguments.IsObject() {
			repaired = set(repaired, fmt.Sprintf("tool_calls.%d.function.arguments", i), string(quote(arguments.Raw)))
		}
	}
	if repaired == delta.Raw {
		return nil
	}
	return []byte(gjson.Get(set(string(chunk), deltaPath, repaired), "@ugly").Raw)
}
