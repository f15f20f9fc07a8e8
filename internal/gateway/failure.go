package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/run"
)

// statusOfCode classifies an error that came without a status, or with a misleading one.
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
}

// hopeless matches what OpenAI and Gemini report as a rate limit, with a reset time, though no wait can help: a request
// that is larger than a whole minute's allowance, and a model for which the account has no allowance.
var hopeless = regexp.MustCompile(`Request too large for \S+ .*on tokens per|Quota exceeded for metric: \S+, limit: 0\b`)

// explain turns a provider's cleaned error into a cause and a remedy. status is zero for an error inside a reply.
func (x *exchange) explain(status int, body []byte) *run.Failure {
	code, said, innerStatus := readError(body)
	switch known := statusOfCode[code]; {
	case hopeless.Match(body):
		status = http.StatusRequestEntityTooLarge
	case known > http.StatusBadRequest:
		status = known
	case strings.Contains(said, "credit balance is too low"):
		status = http.StatusPaymentRequired
	default:
		status = cmp.Or(status, innerStatus, known, http.StatusInternalServerError)
	}
	p := x.provider
	cause, remedy := "refused the request", "check the model and its settings"
	switch {
	case status == http.StatusUnauthorized && p.oauth():
		cause, remedy = "rejected the token", "sign in again, and set "+p.keySetting+" to the new one"
	case status == http.StatusUnauthorized:
		cause, remedy = "rejected the key", "set "+p.keySetting+" to a valid key"
	case status == http.StatusPaymentRequired:
		cause, remedy = "says that the account has no credit", "add credit or raise its spending limit, then retry"
	case status == http.StatusForbidden:
		cause, remedy = "denied access", fmt.Sprintf("check that the key in %s may use %s", p.keySetting, x.model.Name())
	case status == http.StatusNotFound:
		cause = fmt.Sprintf("does not know the model %q", x.model.Name())
		remedy = fmt.Sprintf("check the name given to --model, and that %s, if set, is written like %s", p.baseSetting, p.baseURL)
	case status == http.StatusRequestEntityTooLarge:
		cause, remedy = "will not take a request of this size from this account", "raise the account's limits, or choose another model or a smaller context size"
	case status == http.StatusTooManyRequests:
		cause, remedy = "is limiting the rate of requests", "retry later, or run fewer agents at once"
	case run.FamilyOfStatus(status) == run.TransientUpstream:
		cause, remedy = "failed or is overloaded", "retry later"
	}
	return &run.Failure{
		Family: run.FamilyOfStatus(status), Code: cmp.Or(code, strconv.Itoa(status)),
		Message: fmt.Sprintf("%s %s (%s): %s", p.address(), cause, cmp.Or(said, "HTTP "+strconv.Itoa(status)), remedy),
	}
}

// readError reads the error object of any of the APIs. status is zero unless the object holds one.
func readError(body []byte) (code, message string, status int) {
	if !json.Valid(body) {
		return "", run.Headline(string(body), 200), 0
	}
	outer := gjson.ParseBytes(body)
	if outer.IsArray() {
		outer = outer.Get("0")
	}
	problem := outer.Get("error")
	if !problem.Exists() {
		problem = outer
	}
	code = cmp.Or(problem.Get("details.#.reason|0").Str, problem.Get("code").Str, problem.Get("status").Str, problem.Get("type").Str)
	if inner := problem.Get("code").Num; inner >= 400 && inner < 600 {
		status = int(inner)
	}
	return run.Headline(code, 100), run.Headline(cmp.Or(problem.Get("message").Str, problem.Str, problem.Get("detail").Str), 500), status
}

func (x *exchange) brokenOff(cause error) *run.Failure {
	p := x.provider
	return &run.Failure{
		Family: run.TransientUpstream, Code: "broken_stream",
		Message: fmt.Sprintf("the reply from %s broke off (%s): retry", p.address(), p.secrets.fromText(cause.Error())),
	}
}

func (x *exchange) misaddressed(code, answer string) *run.Failure {
	p := x.provider
	return &run.Failure{
		Family: run.Unknown, Code: code,
		Message: fmt.Sprintf("%s answered with %s: set %s to the API's own address, written like %s", p.address(), answer, p.baseSetting, p.baseURL),
	}
}

// errorKinds names a status as Anthropic and as Gemini do.
var errorKinds = map[int]struct{ anthropic, gemini string }{
	http.StatusBadRequest:            {"invalid_request_error", "INVALID_ARGUMENT"},
	http.StatusUnauthorized:          {"authentication_error", "UNAUTHENTICATED"},
	http.StatusPaymentRequired:       {"billing_error", "FAILED_PRECONDITION"},
	http.StatusNotFound:              {"not_found_error", "NOT_FOUND"},
	http.StatusRequestEntityTooLarge: {"request_too_large", "INVALID_ARGUMENT"},
	http.StatusTooManyRequests:       {"rate_limit_error", "RESOURCE_EXHAUSTED"},
}

// errorBody puts an error of the gateway's own in the shape that the provider's clients read.
func errorBody(provider run.Provider, status int, code, message string) []byte {
	quote := func(text string) []byte { return gjson.AppendJSONString(nil, text) }
	kind := errorKinds[status]
	name := cmp.Or(kind.anthropic, "api_error")
	switch provider {
	case run.Gemini:
		return fmt.Appendf(nil, `{"error":{"code":%d,"status":%q,"message":%s}}`, status, cmp.Or(kind.gemini, "UNAVAILABLE"), quote(message))
	case run.OpenAI:
		return fmt.Appendf(nil, `{"error":{"type":%q,"code":%s,"param":null,"message":%s}}`, name, quote(cmp.Or(code, name)), quote(message))
	default:
		return fmt.Appendf(nil, `{"type":"error","error":{"type":%q,"message":%s}}`, name, quote(message))
	}
}
