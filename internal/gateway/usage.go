package gateway

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/price"
)

// phase is how near a stream is to its end.
type phase int

const (
	flowing phase = iota
	// closing starts with the event that gives the reason for stopping. Usage may still follow.
	closing
	over
)

// tally is what a reply has shown of its cost so far.
type tally struct {
	tokens price.Tokens
	// final is set once tokens.Output is the provider's last word.
	final bool
	// surcharged is set when the provider charges for something that the price table lacks.
	surcharged bool
	// written counts the bytes of text, thinking and tool arguments.
	written int
	phase   phase
	// problem is an error object that came inside the reply.
	problem []byte
	refused bool
}

// api reads usage from the replies of one wire format.
type api struct {
	event, whole func(*tally, gjson.Result)
	// endsAtEOF is set where a stream that is closing needs no further event.
	endsAtEOF bool
	// refuses reports whether a reply, or an event of one, says that the model declined.
	refuses func(gjson.Result) bool
}

var (
	messagesAPI  = &api{event: (*tally).messagesEvent, whole: (*tally).message, refuses: messagesRefuses}
	chatAPI      = &api{event: (*tally).chat, whole: (*tally).chat, endsAtEOF: true, refuses: chatRefuses}
	responsesAPI = &api{event: (*tally).responsesEvent, whole: (*tally).response, refuses: responsesRefuses}
	geminiAPI    = &api{event: (*tally).gemini, whole: (*tally).gemini, endsAtEOF: true, refuses: geminiRefuses}
)

// promptKnown is false too for the zeros that some local servers report.
func (t *tally) promptKnown() bool {
	return t.tokens.Input+t.tokens.CacheRead+t.tokens.CacheWrite > 0
}

// take reads the data of one event.
func (t *tally) take(a *api, data []byte) {
	switch {
	case string(data) == "[DONE]":
		t.phase = over
	case json.Valid(data):
		event := gjson.ParseBytes(data)
		a.event(t, event)
		t.refused = t.refused || a.refuses(event)
		t.noteError(event)
	}
}

func (t *tally) noteError(event gjson.Result) {
	if problem := event.Get("error"); problem.IsObject() || problem.Str != "" || event.Get("type").Str == "error" {
		t.problem, t.phase = []byte(event.Raw), over
	}
}

// count reads a number of tokens, bounded so that no sum of them overflows.
func count(object gjson.Result, path string) int64 {
	return int64(min(max(object.Get(path).Num, 0), 1e12))
}

// wrote counts the output at these paths.
func (t *tally) wrote(object gjson.Result, paths ...string) {
	for _, path := range paths {
		for _, piece := range object.Get(path).Array() {
			t.written += len(piece.String())
		}
	}
}

func (t *tally) messagesEvent(event gjson.Result) {
	switch event.Get("type").Str {
	case "message_start":
		t.messagesUsage(event.Get("message.usage"))
	case "content_block_delta":
		t.wrote(event, "delta.text", "delta.thinking", "delta.partial_json")
	case "message_delta":
		t.messagesUsage(event.Get("usage"))
		if event.Get("delta.stop_reason").Str != "" {
			t.phase, t.final = closing, event.Get("usage.output_tokens").Exists()
		}
	case "message_stop":
		t.phase = over
	}
}

func (t *tally) message(reply gjson.Result) {
	t.messagesUsage(reply.Get("usage"))
	t.wrote(reply, "content.#.text", "content.#.thinking", "content.#.input")
}

// messagesUsage keeps the highest of each count: they are cumulative, and a later event may leave some out.
func (t *tally) messagesUsage(usage gjson.Result) {
	// A compaction on the provider's side is billed, but is not in the totals.
	parts := append(usage.Get(`iterations.#(type=="compaction")#`).Array(), usage)
	for path, total := range map[string]*int64{
		"input_tokens": &t.tokens.Input, "output_tokens": &t.tokens.Output,
		"cache_read_input_tokens": &t.tokens.CacheRead, "cache_creation_input_tokens": &t.tokens.CacheWrite,
		"cache_creation.ephemeral_1h_input_tokens": &t.tokens.CacheWriteHour,
	} {
		var sum int64
		for _, part := range parts {
			sum += count(part, path)
		}
		*total = max(*total, sum)
	}
	t.surcharged = t.surcharged || usage.Get("speed").Str == "fast" || count(usage, "server_tool_use.web_search_requests") > 0
}

func (t *tally) chat(reply gjson.Result) {
	for _, choice := range reply.Get("choices").Array() {
		for _, said := range []gjson.Result{choice.Get("delta"), choice.Get("message")} {
			t.wrote(said, "content", "refusal", "reasoning", "reasoning_content", "tool_calls.#.function.arguments")
		}
		if choice.Get("finish_reason").Str != "" {
			t.phase = closing
		}
	}
	if t.openAIUsage(reply, "prompt_tokens", "completion_tokens") {
		t.final = t.phase == closing || !reply.Get("choices.0").Exists()
	}
}

func (t *tally) responsesEvent(event gjson.Result) {
	switch event.Get("type").Str {
	case "response.completed", "response.incomplete", "response.failed":
		t.phase, t.final = over, t.openAIUsage(event.Get("response"), "input_tokens", "output_tokens")
		t.noteError(event.Get("response"))
	default:
		t.wrote(event, "delta")
	}
}

func (t *tally) response(reply gjson.Result) {
	t.openAIUsage(reply, "input_tokens", "output_tokens")
	for _, item := range reply.Get("output").Array() {
		t.wrote(item, "content.#.text", "summary.#.text", "arguments", "input")
	}
}

// openAIUsage reads either OpenAI API, whose input count includes the cached tokens, and reports whether there was usage.
func (t *tally) openAIUsage(reply gjson.Result, input, output string) bool {
	usage := reply.Get("usage")
	prompt := count(usage, input)
	if prompt == 0 {
		return false
	}
	t.tokens.CacheRead = min(count(usage, input+"_details.cached_tokens"), prompt)
	t.tokens.CacheWrite = min(count(usage, input+"_details.cache_write_tokens"), prompt-t.tokens.CacheRead)
	t.tokens.Input = prompt - t.tokens.CacheRead - t.tokens.CacheWrite
	// OpenAI counts reasoning as output; some compatible servers count it in the total alone.
	t.tokens.Output = max(count(usage, output), count(usage, "total_tokens")-prompt)
	t.surcharged = reply.Get("service_tier").Str == "priority" || count(usage, input+"_details.cache_write_tokens_details.ttl_12h_tokens") > 0
	return true
}

func (t *tally) gemini(reply gjson.Result) {
	for _, candidate := range reply.Get("candidates").Array() {
		t.wrote(candidate, "content.parts.#.text", "content.parts.#.functionCall")
		if candidate.Get("finishReason").Str != "" {
			t.phase = closing
		}
	}
	if reply.Get("promptFeedback.blockReason").Str != "" {
		t.phase = closing
	}
	usage := reply.Get("usageMetadata")
	if prompt := count(usage, "promptTokenCount"); prompt > 0 {
		t.tokens.CacheRead = min(count(usage, "cachedContentTokenCount"), prompt)
		t.tokens.Input = prompt - t.tokens.CacheRead + count(usage, "toolUsePromptTokenCount")
		t.tokens.Output = count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")
		t.final = t.phase == closing
	}
}
