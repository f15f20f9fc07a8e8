package providererr

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Fault is what a provider found wrong with the content of a request. Where a Kind tells the
// account's owner what to do, a Fault tells the agent what to change before it asks again.
type Fault string

// The faults of a request.
const (
	// NoFault means that the error is not about the request's content.
	NoFault Fault = ""
	// ContextOverflow means that the conversation does not fit the model's context window.
	ContextOverflow Fault = "contextOverflow"
	// ContentFiltered means that a content filter refused the request.
	ContentFiltered Fault = "contentFiltered"
	// StaleThinking means that signed thinking no longer matches the conversation, the tools or the account.
	StaleThinking Fault = "staleThinking"
	// BadImage means that an image was refused, or that the model takes none.
	BadImage Fault = "badImage"
	// BadParameter is any other complaint, most often about an optional feature that the model lacks.
	BadParameter Fault = "badParameter"
)

var (
	overflowWords      = regexp.MustCompile(`(?i)(prompt|input) is too long|context[ _](length|window|limit|size)|maximum (prompt|model) length|input token count`)
	staleThinkingWords = regexp.MustCompile(`signature|cannot be modified|encrypted[ _]content`)
	imageWords         = regexp.MustCompile(`(?i)image|multimodal|mmproj|\bpdf\b|file_data`)
	filterCodes        = regexp.MustCompile(`^(content_(filter|policy_violation)|(cyber|bio)_policy(_violation)?)$`)
	badRequestCodes    = regexp.MustCompile(`invalid_|context_length|context_size|image|policy|validationException`)
)

// FaultOf reads what an error response says about the request. For an error event of a stream,
// pass the status that StatusOfEvent returns.
func FaultOf(status int, body []byte) Fault {
	code := readObject(body).code
	complaint := Complaint(status, body)
	// OpenRouter answers 404 when none of its providers supports what the request asks for.
	invalid := status == http.StatusBadRequest || status == http.StatusUnprocessableEntity || status == http.StatusNotFound
	switch {
	case filterCodes.MatchString(code):
		return ContentFiltered
	case status == http.StatusRequestEntityTooLarge:
		return ContextOverflow
	case !invalid:
		return NoFault
	case overflowWords.MatchString(code + " " + complaint):
		return ContextOverflow
	case staleThinkingWords.MatchString(complaint):
		return StaleThinking
	case imageWords.MatchString(complaint):
		return BadImage
	default:
		return BadParameter
	}
}

// Complaint returns the provider's words at length, so that an agent can search them for the name of
// a parameter. Unlike Error.Message, it falls back on the whole body when that has an unusual shape.
func Complaint(status int, body []byte) string {
	fields := gjson.ParseBytes(body)
	message := firstString(fields, "error.message", "error", "message")
	message = cmp.Or(message, string(body), http.StatusText(status))
	// OpenRouter keeps the words of the provider behind it in a field of their own.
	return run.Headline(message+" "+fields.Get("error.metadata.raw").Str, 2000)
}

// StatusOfEvent guesses the HTTP status that an error event would have had, if the stream had not
// already begun with 200. An event that does not blame the request counts as the server's failure.
func StatusOfEvent(event []byte) int {
	code := gjson.GetBytes(event, "error.code")
	if status := int(code.Int()); status >= 400 && status < 600 {
		return status
	}
	if classified := Classify(0, event); classified.Kind.Family() != run.TransientUpstream {
		return classified.Status
	}
	if badRequestCodes.MatchString(gjson.GetBytes(event, "error.type").Str + " " + code.Str) {
		return http.StatusBadRequest
	}
	return http.StatusBadGateway
}

// IsGeminiFilter reports whether a finish reason of Gemini says that a filter stopped the reply.
func IsGeminiFilter(finishReason string) bool {
	return slices.Contains([]string{"SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "RECITATION"}, finishReason)
}
