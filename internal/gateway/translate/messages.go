package translate

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
)

// Messages is the Dialect of Anthropic's Messages API.
func Messages(request gjson.Result, model string) (modelapi.Request, Writer) {
	var c conversation
	c.addSystem(readText(request.Get("system")))
	for _, tool := range request.Get("tools").Array() {
		// A tool without a schema is one that Anthropic runs itself.
		if schema := tool.Get("input_schema"); schema.Exists() {
			c.addTool(tool.Get("name").Str, tool.Get("description").Str, schema)
		}
	}
	for _, message := range request.Get("messages").Array() {
		fromModel := message.Get("role").Str == "assistant"
		content := message.Get("content")
		if !content.IsArray() {
			c.addText(fromModel, content.Str)
			continue
		}
		for _, block := range content.Array() {
			c.addMessagesBlock(fromModel, block)
		}
	}
	return c.Request, &messagesWriter{id: "msg_" + rand.Text(), model: model}
}

func (c *conversation) addMessagesBlock(fromModel bool, block gjson.Result) {
	switch block.Get("type").Str {
	case "text":
		c.addText(fromModel, block.Get("text").Str)
	case "tool_use":
		c.addCall(block.Get("id").Str, block.Get("name").Str, block.Get("input").Raw)
	case "tool_result":
		text, image := readContent(block.Get("content"))
		c.addResult(chat.Result{CallID: block.Get("tool_use_id").Str, Text: text, Image: image, IsError: block.Get("is_error").Bool()})
	case "image", "document":
		c.addUserImage(readImage(block))
	}
}

type messagesWriter struct {
	id, model string
	// blocks counts the content blocks that the stream has begun.
	blocks int
}

func (w *messagesWriter) message(content, stopReason, usage string) string {
	return fmt.Sprintf(`{"id":%q,"type":"message","role":"assistant","model":%s,"content":[%s],"stop_reason":%s,"stop_sequence":null,"usage":%s}`,
		w.id, quote(w.model), content, stopReason, usage)
}

func messagesUsage(reply Reply) string {
	return fmt.Sprintf(`{"input_tokens":%d,"cache_read_input_tokens":%d,"cache_creation_input_tokens":%d,"output_tokens":%d}`,
		reply.Used.Input, reply.Used.CacheRead, reply.Used.CacheWrite, reply.Used.Output)
}

func messagesStopReason(reply Reply) string {
	switch {
	case reply.Stop == modelapi.Refused:
		return `"refusal"`
	case reply.Stop == modelapi.Cut:
		return `"max_tokens"`
	case len(reply.Calls()) > 0:
		return `"tool_use"`
	default:
		return `"end_turn"`
	}
}

func toolUse(call *chat.Call, input string) string {
	return fmt.Sprintf(`{"type":"tool_use","id":%s,"name":%s,"input":%s}`, quote(call.ID), quote(call.Name), input)
}

func (w *messagesWriter) Whole(reply Reply) []byte {
	var content []string
	if text := reply.Text(); text != "" {
		content = append(content, fmt.Sprintf(`{"type":"text","text":%s}`, quote(text)))
	}
	for _, call := range reply.Calls() {
		content = append(content, toolUse(call, compact(call)))
	}
	return []byte(w.message(strings.Join(content, ","), messagesStopReason(reply), messagesUsage(reply)))
}

func (w *messagesWriter) Begin() []byte {
	return named("message_start", `,"message":`+w.message("", "null", messagesUsage(Reply{})))
}

func (w *messagesWriter) Text(piece string) []byte {
	var events []byte
	if w.blocks == 0 {
		events = blockStart(0, `{"type":"text","text":""}`)
		w.blocks++
	}
	return append(events, blockDelta(0, "text_delta", "text", piece)...)
}

func (w *messagesWriter) End(reply Reply) []byte {
	var events []byte
	if w.blocks > 0 {
		events = blockStop(0)
	}
	for _, call := range reply.Calls() {
		events = slices.Concat(events,
			blockStart(w.blocks, toolUse(call, "{}")),
			blockDelta(w.blocks, "input_json_delta", "partial_json", compact(call)),
			blockStop(w.blocks))
		w.blocks++
	}
	return append(events, messageEnd(messagesStopReason(reply), messagesUsage(reply))...)
}

func blockStart(index int, block string) []byte {
	return named("content_block_start", fmt.Sprintf(`,"index":%d,"content_block":%s`, index, block))
}

func blockDelta(index int, kind, field, text string) []byte {
	return named("content_block_delta", fmt.Sprintf(`,"index":%d,"delta":{"type":%q,%q:%s}`, index, kind, field, quote(text)))
}

func blockStop(index int) []byte {
	return named("content_block_stop", fmt.Sprintf(`,"index":%d`, index))
}

func messageEnd(stopReason, usage string) []byte {
	delta := fmt.Sprintf(`,"delta":{"stop_reason":%s,"stop_sequence":null},"usage":%s`, stopReason, usage)
	return append(named("message_delta", delta), named("message_stop", "")...)
}
