package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
)

// maxErrorBytes limits how much of a provider's error response is read.
const maxErrorBytes = 1 << 20

// forbidRetry tells the agent's SDK not to send the request again.
func forbidRetry(header http.Header) {
	header.Set(providererr.ShouldRetryHeader, "false")
}

// notAdmitted builds the response to a request that Ledger.Admit refused with err.
// Any error other than a *run.Failure is returned, which drops the agent's connection.
func (x *exchange) notAdmitted(err error) (*http.Response, error) {
	failure, refused := errors.AsType[*run.Failure](err)
	if !refused {
		return nil, fmt.Errorf("admit a model request: %w", err)
	}
	status := http.StatusBadRequest
	switch {
	case failure.Family == run.BudgetExceeded:
		status = http.StatusPaymentRequired
	case !failure.RetryAt.IsZero():
		status = http.StatusTooManyRequests
	}
	response := x.errorResponse(status, failure)
	forbidRetry(response.Header)
	if status == http.StatusTooManyRequests {
		seconds := max(0, math.Ceil(time.Until(failure.RetryAt).Seconds()))
		response.Header.Set("Retry-After", fmt.Sprintf("%.0f", seconds))
	}
	return response, nil
}

// rejection is a provider's response with a status other than 2xx, after it has been read.
type rejection struct {
	// response is what the agent gets, unless the request is sent again.
	response *http.Response
	// failure is what the ledger records.
	failure *run.Failure
	// resetAt is when the request may be sent again. It is zero unless waiting would help.
	resetAt time.Time
}

// readRejection reads and closes a response whose status is not 2xx.
func (x *exchange) readRejection(upstream *http.Response) rejection {
	status := upstream.StatusCode
	body, err := readBody(upstream, maxErrorBytes)
	if err != nil {
		// A truncated body could end in part of the key, which redaction would miss. The status says enough.
		body = errorBody(x.provider.Provider, status, "", http.StatusText(status))
	}
	if status < http.StatusBadRequest {
		failure := x.wrongURLFailure("redirect", fmt.Sprintf("a redirect (HTTP %d), which is never followed", status))
		return rejection{response: x.badGateway(failure), failure: failure} //nolint:bodyclose // The body is in memory.
	}

	clean := x.provider.redactor.redactError(body)
	rejected := rejection{response: x.copyResponse(upstream, clean), failure: x.providerFailure(status, clean)} //nolint:bodyclose // The body is in memory.
	if rejected.failure.Family == run.TransientUpstream {
		rejected.resetAt = providererr.ResetTime(status, upstream.Header, body, time.Now())
	} else {
		forbidRetry(rejected.response.Header)
	}
	return rejected
}

// badGateway builds the response for a provider that could not be reached or understood.
func (x *exchange) badGateway(failure *run.Failure) *http.Response {
	response := x.errorResponse(http.StatusBadGateway, failure)
	if failure.Family != run.TransientUpstream {
		forbidRetry(response.Header)
	}
	return response
}

// errorResponse builds a response that reports a failure in the provider's own error format.
func (x *exchange) errorResponse(status int, failure *run.Failure) *http.Response {
	response := &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}}
	return x.copyResponse(response, errorBody(x.provider.Provider, status, failure.Code, failure.Message))
}

// copyResponse builds the agent's response from the provider's status, its redacted headers, and a body
// that the caller has redacted. It is a new value so that no other field of the original can leak a secret.
func (x *exchange) copyResponse(upstream *http.Response, body []byte) *http.Response {
	return &http.Response{
		StatusCode: upstream.StatusCode,
		Header:     x.provider.redactor.redactHeader(upstream.Header),
		Body:       io.NopCloser(bytes.NewReader(body)),
	}
}

// errorNames holds the names that Anthropic and Gemini give to each status. OpenAI's clients accept Anthropic's.
var errorNames = map[int]struct{ anthropic, gemini string }{
	http.StatusBadRequest:            {"invalid_request_error", "INVALID_ARGUMENT"},
	http.StatusUnauthorized:          {"authentication_error", "UNAUTHENTICATED"},
	http.StatusPaymentRequired:       {"billing_error", "FAILED_PRECONDITION"},
	http.StatusNotFound:              {"not_found_error", "NOT_FOUND"},
	http.StatusRequestEntityTooLarge: {"request_too_large", "INVALID_ARGUMENT"},
	http.StatusTooManyRequests:       {"rate_limit_error", "RESOURCE_EXHAUSTED"},
}

// errorBody encodes an error of the gateway's own in the JSON shape that the provider's clients expect.
func errorBody(provider run.Provider, status int, code, message string) []byte {
	quote := func(text string) []byte { return gjson.AppendJSONString(nil, text) }
	names := errorNames[status]
	name := cmp.Or(names.anthropic, "api_error")
	switch provider {
	case run.Gemini:
		return fmt.Appendf(nil, `{"error":{"code":%d,"status":%q,"message":%s}}`, status, cmp.Or(names.gemini, "UNAVAILABLE"), quote(message))
	case run.OpenAI:
		return fmt.Appendf(nil, `{"error":{"type":%q,"code":%s,"param":null,"message":%s}}`, name, quote(cmp.Or(code, name)), quote(message))
	default:
		return fmt.Appendf(nil, `{"type":"error","error":{"type":%q,"message":%s}}`, name, quote(message))
	}
}
