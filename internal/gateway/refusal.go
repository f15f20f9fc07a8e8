package gateway

import (
	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/providererr"
)

// Most agents report a model's refusal as a normal end of the turn, so the gateway detects
// refusals itself. Each function here takes a whole reply, or one event of a stream.

func messagesRefuses(reply gjson.Result) bool {
	return reply.Get("stop_reason").Str == "refusal" || reply.Get("delta.stop_reason").Str == "refusal"
}

func chatRefuses(reply gjson.Result) bool {
	choice := reply.Get("choices.0")
	return choice.Get("finish_reason").Str == "content_filter" ||
		choice.Get("delta.refusal").Str != "" ||
		choice.Get("message.refusal").Str != ""
}

func responsesRefuses(reply gjson.Result) bool {
	if response := reply.Get("response"); response.Exists() {
		reply = response
	}
	return reply.Get("incomplete_details.reason").Str == "content_filter" || reply.Get(`output.#.content.#(type=="refusal")|0`).Exists()
}

func geminiRefuses(reply gjson.Result) bool {
	return reply.Get("promptFeedback.blockReason").Str != "" || providererr.IsGeminiFilter(reply.Get("candidates.0.finishReason").Str)
}
