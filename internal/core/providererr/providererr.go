// Package providererr reads the errors of the model providers' APIs: what went wrong, what an agent
// could change in its request, and how long to wait before sending it again. It knows the formats of
// Anthropic, OpenAI, Gemini and the servers that imitate them, and does no I/O.
package providererr

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Kind is the cause of a provider's error, from the point of view of whoever owns the account.
type Kind string

// The kinds of error. Only RateLimited and Unavailable can pass by themselves.
const (
	// InvalidRequest is any refusal that no other kind describes. FaultOf tells more about it.
	InvalidRequest Kind = "invalidRequest"
	// Unauthenticated means that the key or token was rejected.
	Unauthenticated Kind = "unauthenticated"
	// NoCredit means that the account has run out of credit or reached its spending limit.
	NoCredit Kind = "noCredit"
	// Forbidden means that the key is valid but may not use the model.
	Forbidden Kind = "forbidden"
	// NotFound means that the model or the endpoint does not exist.
	NotFound Kind = "notFound"
	// TooLarge means that the request exceeds what the API, or this account, can ever send at once.
	TooLarge Kind = "tooLarge"
	// RateLimited means that the account has sent too much lately.
	RateLimited Kind = "rateLimited"
	// Unavailable means that the provider failed, timed out or is overloaded.
	Unavailable Kind = "unavailable"
)

// Family returns the failure family of a run that ends with an error of this kind.
func (k Kind) Family() run.Family {
	if k == RateLimited || k == Unavailable {
		return run.TransientUpstream
	}
	return run.Unknown
}

// Error is a provider's error, read and classified.
type Error struct {
	Kind Kind
	// Status is the HTTP status that fits the cause. It is not always the one that was sent:
	// OpenAI, for example, reports an account without credit as 429.
	Status int
	// Code is the provider's own name for the error, such as "insufficient_quota". It may be empty.
	Code string
	// Message is the provider's explanation, shortened to one line. It may be empty.
	Message string
}

// Classify reads the body of an error response. The status is zero for an error that arrived
// inside a successful response, such as an error event of a stream.
func Classify(status int, body []byte) Error {
	object := readObject(body)
	status = effectiveStatus(status, object, body)
	return Error{Kind: kindOfStatus(status), Status: status, Code: object.code, Message: object.message}
}

// errorObject holds the fields that the providers' error objects have in common.
type errorObject struct {
	code    string
	message string
	// status is zero unless the object holds an HTTP error status, as Gemini's and OpenRouter's do.
	status int
}

// readObject finds the error object in a body. It may be the body itself, the body's "error" field,
// or either of those inside an array. A body that is not JSON is taken as the message.
func readObject(body []byte) errorObject {
	if !json.Valid(body) {
		return errorObject{message: run.Headline(string(body), 200)}
	}
	outer := gjson.ParseBytes(body)
	if outer.IsArray() {
		outer = outer.Get("0")
	}
	fields := outer.Get("error")
	if !fields.Exists() {
		fields = outer
	}

	code := firstString(fields, "details.#.reason|0", "code", "status", "type")
	message := firstString(fields, "message", "Message", "@this", "detail")
	object := errorObject{code: run.Headline(code, 100), message: run.Headline(message, 500)}
	if number := fields.Get("code").Num; number >= 400 && number < 600 {
		object.status = int(number)
	}
	return object
}

// firstString returns the first string that is not empty at any of the gjson paths.
func firstString(object gjson.Result, paths ...string) string {
	for _, path := range paths {
		if text := object.Get(path).Str; text != "" {
			return text
		}
	}
	return ""
}

// statusOfCode gives the status for an error that came without one, or with a misleading one.
var statusOfCode = map[string]int{
	"invalid_request_error":   http.StatusBadRequest,
	"invalid_prompt":          http.StatusBadRequest,
	"context_length_exceeded": http.StatusBadRequest,
	"authentication_error":    http.StatusUnauthorized,
	"invalid_api_key":         http.StatusUnauthorized,
	"API_KEY_INVALID":         http.StatusUnauthorized,
	"billing_error":           http.StatusPaymentRequired,
	"insufficient_quota":      http.StatusPaymentRequired,
	"permission_error":        http.StatusForbidden,
	"not_found_error":         http.StatusNotFound,
	"model_not_found":         http.StatusNotFound,
	"rate_limit_error":        http.StatusTooManyRequests,
	"rate_limit_exceeded":     http.StatusTooManyRequests,
	// These are the exceptions in a stream from Bedrock.
	"validationException": http.StatusBadRequest,
	"throttlingException": http.StatusTooManyRequests,
}

// overAllowance matches two errors that OpenAI and Gemini report as rate limits, complete with a reset
// time, although no wait can help: a request that is larger than a whole minute's allowance, and a model
// for which the account has no allowance at all.
var overAllowance = regexp.MustCompile(`Request too large for \S+ .*on tokens per|Quota exceeded for metric: \S+, limit: 0\b`)

// noCredit matches the codes and words by which providers report an account that is empty or has reached its spending limit.
// Most come with the status 429 or 400.
var noCredit = regexp.MustCompile(`credit_balance_exhausted|spend_limit_(exceeded|reached)|billing_hard_limit_reached|"insufficient_quota"|` +
	`credit balance is too low|reached your specified( workspace)? API usage limits`)

// effectiveStatus corrects the status that was sent by what the body says. A code that only means
// "bad request" is too vague to overrule a status, so it counts only when there is no other.
func effectiveStatus(sent int, object errorObject, body []byte) int {
	byCode := statusOfCode[object.code]
	switch {
	case overAllowance.Match(body):
		return http.StatusRequestEntityTooLarge
	case noCredit.Match(body):
		return http.StatusPaymentRequired
	case byCode > http.StatusBadRequest:
		return byCode
	default:
		return cmp.Or(sent, object.status, byCode, http.StatusInternalServerError)
	}
}

func kindOfStatus(status int) Kind {
	switch status {
	case http.StatusUnauthorized:
		return Unauthenticated
	case http.StatusPaymentRequired:
		return NoCredit
	case http.StatusForbidden:
		return Forbidden
	case http.StatusNotFound:
		return NotFound
	case http.StatusRequestEntityTooLarge:
		return TooLarge
	case http.StatusTooManyRequests:
		return RateLimited
	}
	if run.FamilyOfStatus(status) == run.TransientUpstream {
		return Unavailable
	}
	return InvalidRequest
}
