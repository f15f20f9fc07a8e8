package translate

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/platform/modelapi"
)

// Chat is the Dialect of OpenAI's Chat Completions API.
func Chat(request gjson.Result, model string) (modelapi.Request, Writer) {
	var c conversation
	for _, function := range request.Get("tools.#.function").Array() {
		c.addTool(function.Get("name").Str, function.Get("description").Str, function.Get("parameters"))
	}
	for _, message := range request.Get("messages").Array() {
		text := readText(message.Get("content"))
		switch message.Get("role").Str {
		case "system", "developer":
			c.addSystem(text)
		case "assistant":
			c.addToReply(chat.Block{Text: text})
			for _, call := range message.Get("tool_calls").Array() {
				c.addCall(call.Get("id").Str, call.Get("function.name").Str, call.Get("function.arguments").Str)
			}
		case "tool":
			c.addResult(chat.Result{CallID: message.Get("tool_call_id").Str, Text: text})
		default:
			c.addUserContent(message.Get("content"))
		}
	}
	return c.Request, chatWriter{id: "chatcmpl-" + rand.Text(), model: model, created: time.Now().Unix()}
}

type chatWriter struct {
	id, model string
	created   int64
}

// envelope returns a reply or a chunk of one. choice has the fields of its one choice, and rest any further fields, with a comma before each.
func (w chatWriter) envelope(object, choice, rest string) string {
	return fmt.Sprintf(`{"id":%q,"object":%q,"created":%d,"model":%s,"choices":[{"index":0,%s}]%s}`, w.id, object, w.created, quote(w.model), choice, rest)
}

func (w chatWriter) chunk(delta, finishReason, rest string) []byte {
	return data(w.envelope("chat.completion.chunk", `"delta":`+delta+`,"finish_reason":`+finishReason, rest))
}

func chatUsage(reply Reply) string {
	return fmt.Sprintf(`,"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		reply.promptTokens(), reply.Used.Output, reply.promptTokens()+reply.Used.Output, reply.Used.CacheRead)
}

func chatFinishReason(reply Reply) string {
	switch {
	case reply.Stop == modelapi.Refused:
		return `"content_filter"`
	case reply.Stop == modelapi.Cut:
		return `"length"`
	case len(reply.Calls()) > 0:
		return `"tool_calls"`
	default:
		return `"stop"`
	}
}

// chatCalls returns the field tool_calls with a comma before it, or "" if the reply has none.
func chatCalls(reply Reply) string {
	var calls []string
	for i, call := range reply.Calls() {
		calls = append(calls, fmt.Sprintf(`{"index":%d,"id":%s,"type":"function","function":{"name":%s,"arguments":%s}}`,
			i, quote(call.ID), quote(call.Name), quote(call.Arguments)))
	}
	if len(calls) == 0 {
		return ""
	}
	return `,"tool_calls":[` + strings.Join(calls, ",") + `]`
}

func (w chatWriter) Whole(reply Reply) []byte {
	choice := fmt.Sprintf(`"message":{"role":"assistant","content":%s%s},"finish_reason":%s`, quote(reply.Text()), chatCalls(reply), chatFinishReason(reply))
	return []byte(w.envelope("chat.completion", choice, chatUsage(reply)))
}

func (w chatWriter) Begin() []byte { return w.chunk(`{"role":"assistant","content":""}`, "null", "") }

func (w chatWriter) Text(piece string) []byte {
	return w.chunk(fmt.Sprintf(`{"content":%s}`, quote(piece)), "null", "")
}

func (w chatWriter) End(reply Reply) []byte {
	return slices.Concat(
		w.chunk(`{"role":"assistant"`+chatCalls(reply)+`}`, "null", ""),
		w.chunk("{}", chatFinishReason(reply), chatUsage(reply)),
		data("[DONE]"))
}
