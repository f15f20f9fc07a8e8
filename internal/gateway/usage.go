package gateway

import (
	"encoding/json"
	"math"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
)

// phase is how near a stream is to its end.
type phase int

const (
	// phaseStreaming lasts while the model is writing.
	phaseStreaming phase = iota
	// phaseStopping starts with the event that gives the reason for stopping. The usage may still follow.
	phaseStopping
	// phaseDone starts with the last event, or with an error.
	phaseDone
)

// tally accumulates what a reply has revealed about its cost and its outcome.
type tally struct {
	tokens catalog.Tokens
	// outputFinal is set once the provider has reported the final number of output tokens.
	outputFinal bool
	// surcharged is set when the provider charges for something that the price table lacks, such as a web search.
	surcharged bool
	// reportedMicros is the cost that the provider itself has reported, if it has.
	reportedMicros *int64
	// outputBytes is the size of the text, thinking and tool arguments so far. It is used to estimate output tokens.
	outputBytes int
	phase       phase
	// errorEvent is the JSON of an error that arrived inside the reply.
	errorEvent []byte
	// refused is set when the model, or a content filter, declined to answer.
	refused bool
	// facts are as the provider gave them. See call.replyFacts.
	facts run.ReplyFacts
}

// promptKnown reports whether the provider has given the size of the prompt. The zeros that some local servers send do not count.
func (t *tally) promptKnown() bool {
	return t.tokens.Input+t.tokens.CacheRead+t.tokens.CacheWrite > 0
}

// addEvent reads the data of one server-sent event. Data that is not JSON is ignored.
func (t *tally) addEvent(format *wireFormat, data []byte) {
	switch {
	case string(data) == "[DONE]":
		t.phase = phaseDone
	case json.Valid(data):
		event := gjson.ParseBytes(data)
		format.readEvent(t, event)
		t.noteFacts(format.facts, event, t.phase != phaseStreaming)
		t.noteOutcome(format, event)
	}
}

// addReply reads a reply that was not streamed.
func (t *tally) addReply(format *wireFormat, reply gjson.Result) {
	format.readReply(t, reply)
	t.noteFacts(format.facts, reply, true)
	t.noteOutcome(format, reply)
}

// noteOutcome reads what a reply or an event says in the same way on every API: a refusal, an error, or the cost.
func (t *tally) noteOutcome(format *wireFormat, event gjson.Result) {
	t.refused = t.refused || format.isRefusal(event)
	t.noteError(event)
	t.noteCost(event.Get("usage"))
}

// noteCost reads the cost that OpenRouter, Perplexity and xAI put beside the usage.
func (t *tally) noteCost(usage gjson.Result) {
	const maxDollars, ticksPerDollar = 100_000, 1e10
	var dollars float64
	switch {
	case usage.Get("cost").Type == gjson.Number:
		dollars = usage.Get("cost").Num
		// With the user's own key for the provider behind it, OpenRouter's cost is only its fee.
		if usage.Get("is_byok").Bool() {
			dollars += usage.Get("cost_details.upstream_inference_cost").Num
		}
	case usage.Get("cost.total_cost").Type == gjson.Number:
		dollars = usage.Get("cost.total_cost").Num
	case usage.Get("cost_in_usd_ticks").Type == gjson.Number:
		dollars = usage.Get("cost_in_usd_ticks").Num / ticksPerDollar
	default:
		return
	}
	if dollars >= 0 && dollars <= maxDollars {
		t.reportedMicros = new(int64(math.Round(dollars * 1e6)))
	}
}

// noteError ends the reply if the event is an error.
func (t *tally) noteError(event gjson.Result) {
	field := event.Get("error")
	if field.IsObject() || field.Str != "" || event.Get("type").Str == "error" {
		t.errorEvent = []byte(event.Raw)
		t.phase = phaseDone
		t.refused = t.refused || providererr.FaultOf(providererr.StatusOfEvent(t.errorEvent), t.errorEvent) == providererr.ContentFiltered
	}
}

// tokenCount reads a number of tokens, and clamps it so that no sum of such numbers can overflow.
func tokenCount(object gjson.Result, path string) int64 {
	return int64(min(max(object.Get(path).Num, 0), 1e12))
}

// addOutput adds the size of the values at the gjson paths to outputBytes.
func (t *tally) addOutput(object gjson.Result, paths ...string) {
	for _, path := range paths {
		for _, piece := range object.Get(path).Array() {
			t.outputBytes += len(piece.String())
		}
	}
}

// messagesEvent reads a stream event of Anthropic's Messages API.
func (t *tally) messagesEvent(event gjson.Result) {
	switch event.Get("type").Str {
	case "message_start":
		t.messagesUsage(event.Get("message.usage"))
	case "content_block_delta":
		t.addOutput(event, "delta.text", "delta.thinking", "delta.partial_json")
	case "message_delta":
		t.messagesUsage(event.Get("usage"))
		if event.Get("delta.stop_reason").Str != "" {
			t.phase = phaseStopping
			t.outputFinal = event.Get("usage.output_tokens").Exists()
		}
	case "message_stop":
		t.phase = phaseDone
	}
}

// message reads a whole reply of Anthropic's Messages API.
func (t *tally) message(reply gjson.Result) {
	t.messagesUsage(reply.Get("usage"))
	t.addOutput(reply, "content.#.text", "content.#.thinking", "content.#.input")
}

// messagesUsage keeps the highest value of each count, because the counts are cumulative and a later event may omit some.
func (t *tally) messagesUsage(usage gjson.Result) {
	// When Anthropic compacts the conversation on its side, it bills that step but leaves it out of the totals.
	parts := append(usage.Get(`iterations.#(type=="compaction")#`).Array(), usage)
	for path, total := range map[string]*int64{
		"input_tokens": &t.tokens.Input, "output_tokens": &t.tokens.Output,
		"cache_read_input_tokens": &t.tokens.CacheRead, "cache_creation_input_tokens": &t.tokens.CacheWrite,
		"cache_creation.ephemeral_1h_input_tokens": &t.tokens.CacheWriteHour,
	} {
		var sum int64
		for _, part := range parts {
			sum += tokenCount(part, path)
		}
		*total = max(*total, sum)
	}
	t.surcharged = t.surcharged || usage.Get("speed").Str == "fast" || tokenCount(usage, "server_tool_use.web_search_requests") > 0
}

// chat reads a reply or a stream event of OpenAI's Chat Completions API.
func (t *tally) chat(reply gjson.Result) {
	for _, choice := range reply.Get("choices").Array() {
		for _, message := range []gjson.Result{choice.Get("delta"), choice.Get("message")} {
			t.addOutput(message, "content", "refusal", "reasoning", "reasoning_content", "tool_calls.#.function.arguments")
		}
		if choice.Get("finish_reason").Str != "" {
			t.phase = phaseStopping
		}
	}
	if t.openAIUsage(reply, "prompt_tokens", "completion_tokens") {
		// Some servers send running totals. Usage is final with the stop reason, or in an event without choices.
		t.outputFinal = t.phase == phaseStopping || !reply.Get("choices.0").Exists()
	}
}

// responsesEvent reads a stream event of OpenAI's Responses API.
func (t *tally) responsesEvent(event gjson.Result) {
	switch event.Get("type").Str {
	case "response.completed", "response.incomplete", "response.failed":
		t.phase = phaseDone
		t.outputFinal = t.openAIUsage(event.Get("response"), "input_tokens", "output_tokens")
		t.noteError(event.Get("response"))
		t.noteCost(event.Get("response.usage"))
	default:
		t.addOutput(event, "delta")
	}
}

// response reads a whole reply of OpenAI's Responses API.
func (t *tally) response(reply gjson.Result) {
	t.openAIUsage(reply, "input_tokens", "output_tokens")
	for _, item := range reply.Get("output").Array() {
		t.addOutput(item, "content.#.text", "summary.#.text", "arguments", "input")
	}
}

// openAIUsage reads the usage of either OpenAI API, given the names of its input and output fields, and reports
// whether the reply had any. OpenAI's input count includes the cached tokens, which a tally keeps apart.
func (t *tally) openAIUsage(reply gjson.Result, input, output string) bool {
	usage := reply.Get("usage")
	prompt := tokenCount(usage, input)
	if prompt == 0 {
		return false
	}
	t.tokens.CacheRead = min(tokenCount(usage, input+"_details.cached_tokens"), prompt)
	t.tokens.CacheWrite = min(tokenCount(usage, input+"_details.cache_write_tokens"), prompt-t.tokens.CacheRead)
	t.tokens.Input = prompt - t.tokens.CacheRead - t.tokens.CacheWrite
	// OpenAI counts reasoning as output. Some compatible servers count it in the total alone.
	t.tokens.Output = max(tokenCount(usage, output), tokenCount(usage, "total_tokens")-prompt)
	t.surcharged = reply.Get("service_tier").Str == "priority" || tokenCount(usage, input+"_details.cache_write_tokens_details.ttl_12h_tokens") > 0
	return true
}

// gemini reads a reply or a stream event of the Gemini API.
func (t *tally) gemini(reply gjson.Result) {
	for _, candidate := range reply.Get("candidates").Array() {
		t.addOutput(candidate, "content.parts.#.text", "content.parts.#.functionCall")
		if candidate.Get("finishReason").Str != "" {
			t.phase = phaseStopping
		}
	}
	if reply.Get("promptFeedback.blockReason").Str != "" {
		t.phase = phaseStopping
	}
	usage := reply.Get("usageMetadata")
	if prompt := tokenCount(usage, "promptTokenCount"); prompt > 0 {
		t.tokens.CacheRead = min(tokenCount(usage, "cachedContentTokenCount"), prompt)
		t.tokens.Input = prompt - t.tokens.CacheRead + tokenCount(usage, "toolUsePromptTokenCount")
		t.tokens.Output = tokenCount(usage, "candidatesTokenCount") + tokenCount(usage, "thoughtsTokenCount")
		t.outputFinal = t.phase == phaseStopping
	}
}
