package gateway

import (
	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/gateway/translate"
)

// wireFormat holds what the gateway needs to know of one model API.
type wireFormat struct {
	// readEvent adds one event of a stream to a tally, and readReply adds a reply that was not streamed.
	readEvent, readReply func(*tally, gjson.Result)
	// endsAtEOF is set if a stream may simply close after the stop reason, with no final event.
	endsAtEOF bool
	// isRefusal reports whether a reply, or an event of one, says that the model declined to answer.
	isRefusal func(gjson.Result) bool

	// effortPath is where a request has its level of effort.
	effortPath string
	// facts is where a reply has its id, its model and the reason for its end.
	facts replyPaths
	// dialect reads a request, and writes the reply of a model of another API.
	dialect translate.Dialect
	// asStream turns a whole reply into events.
	asStream func(gjson.Result) []byte
}

var (
	messagesAPI = &wireFormat{
		readEvent:  (*tally).messagesEvent,
		readReply:  (*tally).message,
		isRefusal:  messagesRefuses,
		facts:      messagesPaths,
		effortPath: "output_config.effort",
		dialect:    translate.Messages,
		asStream:   translate.MessagesAsStream,
	}
	chatAPI = &wireFormat{
		readEvent:  (*tally).chat,
		readReply:  (*tally).chat,
		endsAtEOF:  true,
		isRefusal:  chatRefuses,
		facts:      chatPaths,
		effortPath: "reasoning_effort",
		dialect:    translate.Chat,
		asStream:   translate.ChatAsStream,
	}
	responsesAPI = &wireFormat{
		readEvent:  (*tally).responsesEvent,
		readReply:  (*tally).response,
		isRefusal:  responsesRefuses,
		facts:      responsesPaths,
		effortPath: "reasoning.effort",
		dialect:    translate.Responses,
		asStream:   translate.ResponsesAsStream,
	}
	geminiAPI = &wireFormat{
		readEvent:  (*tally).gemini,
		readReply:  (*tally).gemini,
		endsAtEOF:  true,
		isRefusal:  geminiRefuses,
		facts:      geminiPaths,
		effortPath: "generationConfig.thinkingConfig.thinkingLevel",
		dialect:    translate.Gemini,
		asStream:   translate.GeminiAsStream,
	}
)
