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

// freeTextSchema is that of the function which stands for a custom tool. Such a tool takes free text, which other APIs do not have.
var freeTextSchema = gjson.Parse(`{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}`)

// responsesTool is a tool as the agent knows it.
type responsesTool struct {
	namespace, name string
	custom          bool
}

// flatName returns the one name under which other APIs know the tool.
func (t responsesTool) flatName() string {
	if t.namespace == "" {
		return t.name
	}
	return strings.TrimSuffix(t.namespace, "__") + "__" + t.name
}

// Responses is the Dialect of OpenAI's Responses API.
func Responses(request gjson.Result, model string) (modelapi.Request, Writer) {
	var c conversation
	w := &responsesWriter{id: rand.Text(), model: model, created: time.Now().Unix(), tools: map[string]responsesTool{}}
	c.addSystem(request.Get("instructions").Str)
	w.addTools(&c, "", request.Get("tools"))

	input := request.Get("input")
	if !input.IsArray() {
		c.addUserText(input.Str)
		return c.Request, w
	}
	for _, item := range input.Array() {
		called := responsesTool{namespace: item.Get("namespace").Str, name: item.Get("name").Str}
		switch item.Get("type").Str {
		case "function_call":
			c.addCall(item.Get("call_id").Str, called.flatName(), item.Get("arguments").Str)
		case "custom_tool_call":
			c.addCall(item.Get("call_id").Str, called.flatName(), fmt.Sprintf(`{"input":%s}`, quote(item.Get("input").Str)))
		case "function_call_output", "custom_tool_call_output":
			text, image := readContent(item.Get("output"))
			c.addResult(chat.Result{CallID: item.Get("call_id").Str, Text: text, Image: image})
		case "additional_tools":
			w.addTools(&c, "", item.Get("tools"))
		case "message", "":
			c.addResponsesMessage(item)
		}
	}
	return c.Request, w
}

func (c *conversation) addResponsesMessage(item gjson.Result) {
	role := item.Get("role").Str
	text := readText(item.Get("content"))
	// Instructions that come later stay in their place, so that the system prompt, and with it the cache, does not change.
	if (role == "system" || role == "developer") && len(c.Messages) == 0 {
		c.addSystem(text)
		return
	}
	if role == "assistant" {
		c.addText(true, text)
	} else {
		c.addUserContent(item.Get("content"))
	}
}

type responsesWriter struct {
	id, model string
	created   int64
	// tools is keyed by flatName.
	tools map[string]responsesTool
	// wroteText is set once the stream has begun the item that holds the reply's text.
	wroteText bool
}

// addTools adds the tools of one namespace to a conversation. It leaves out those that OpenAI runs itself.
func (w *responsesWriter) addTools(c *conversation, namespace string, tools gjson.Result) {
	for _, listed := range tools.Array() {
		tool := responsesTool{namespace: namespace, name: listed.Get("name").Str}
		description := listed.Get("description").Str
		switch listed.Get("type").Str {
		case "namespace":
			w.addTools(c, tool.name, listed.Get("tools"))
		case "function":
			w.tools[tool.flatName()] = tool
			c.addTool(tool.flatName(), description, listed.Get("parameters"))
		case "custom":
			tool.custom = true
			w.tools[tool.flatName()] = tool
			description += "\nPut the whole text in the argument `input`.\n" + listed.Get("format.definition").Str
			c.addTool(tool.flatName(), description, freeTextSchema)
		}
	}
}

func (w *responsesWriter) textItem(status, content string) string {
	return fmt.Sprintf(`{"type":"message","id":"msg_%s","role":"assistant","status":%q,"content":[%s]}`, w.id, status, content)
}

func outputText(text string) string {
	return fmt.Sprintf(`{"type":"output_text","annotations":[],"text":%s}`, quote(text))
}

func (w *responsesWriter) callItem(call *chat.Call) string {
	tool, known := w.tools[call.Name]
	if !known {
		tool.name = call.Name
	}
	fields := fmt.Sprintf(`"status":"completed","call_id":%s,"name":%s`, quote(call.ID), quote(tool.name))
	if tool.namespace != "" {
		fields += fmt.Sprintf(`,"namespace":%s`, quote(tool.namespace))
	}
	if tool.custom {
		return fmt.Sprintf(`{"type":"custom_tool_call","id":%s,%s,"input":%s}`, quote("ctc_"+call.ID), fields, quote(gjson.Get(call.Arguments, "input").Str))
	}
	return fmt.Sprintf(`{"type":"function_call","id":%s,%s,"arguments":%s}`, quote("fc_"+call.ID), fields, quote(call.Arguments))
}

// items returns the reply's output: its text, if it has any, and then its calls.
func (w *responsesWriter) items(reply Reply) []string {
	var items []string
	if text := reply.Text(); text != "" {
		items = append(items, w.textItem("completed", outputText(text)))
	}
	for _, call := range reply.Calls() {
		items = append(items, w.callItem(call))
	}
	return items
}

// response returns the response object. fields has its status and its output.
func (w *responsesWriter) response(fields string) string {
	return fmt.Sprintf(`{"id":"resp_%s","object":"response","created_at":%d,"model":%s,%s}`, w.id, w.created, quote(w.model), fields)
}

func (w *responsesWriter) Whole(reply Reply) []byte {
	status := `"status":"completed"`
	switch reply.Stop {
	case modelapi.Refused:
		status = `"status":"incomplete","incomplete_details":{"reason":"content_filter"}`
	case modelapi.Cut:
		status = `"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}`
	}
	usage := fmt.Sprintf(`{"input_tokens":%d,"output_tokens":%d,"total_tokens":%d,"input_tokens_details":{"cached_tokens":%d},"output_tokens_details":{"reasoning_tokens":0}}`,
		reply.promptTokens(), reply.Used.Output, reply.promptTokens()+reply.Used.Output, reply.Used.CacheRead)
	return []byte(w.response(fmt.Sprintf(`%s,"output":[%s],"usage":%s`, status, strings.Join(w.items(reply), ","), usage)))
}

func (w *responsesWriter) Begin() []byte {
	return named("response.created", `,"response":`+w.response(`"status":"in_progress","output":[]`))
}

func (w *responsesWriter) Text(piece string) []byte {
	var events []byte
	if !w.wroteText {
		events = itemEvent("added", 0, w.textItem("in_progress", ""))
		w.wroteText = true
	}
	return append(events, textDelta(0, "msg_"+w.id, piece)...)
}

func (w *responsesWriter) End(reply Reply) []byte {
	var events []byte
	for i, item := range w.items(reply) {
		if i > 0 || !w.wroteText {
			events = append(events, itemEvent("added", i, item)...)
		}
		events = append(events, itemEvent("done", i, item)...)
	}
	return slices.Concat(events, responseEnd(gjson.ParseBytes(w.Whole(reply))))
}

func itemEvent(stage string, index int, item string) []byte {
	return named("response.output_item."+stage, fmt.Sprintf(`,"output_index":%d,"item":%s`, index, item))
}

func textDelta(index int, itemID, piece string) []byte {
	return named("response.output_text.delta", fmt.Sprintf(`,"output_index":%d,"content_index":0,"item_id":%s,"delta":%s`, index, quote(itemID), quote(piece)))
}

// responseEnd returns the last event of a stream, which repeats the whole response.
func responseEnd(response gjson.Result) []byte {
	name := "response.completed"
	if response.Get("status").Str == "incomplete" {
		name = "response.incomplete"
	}
	return named(name, `,"response":`+response.Raw)
}
