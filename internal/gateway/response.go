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
	"github.com/dispatch/dispatch/internal/gateway/upstream"
)

// maxErrorBytes limits how much of a provider's error response is read.
const maxErrorBytes = 1 << 20

// forbidRetry tells the agent's SDK not to send the request again.
func forbidRetry(header http.Header) {
	header.Set(providererr.ShouldRetryHeader, "false")
}

// notAdmitted builds the response to a request that Ledger.Admit refused with err.
// Any error other than a *run.Failure is returned, which drops the agent's connection.
func (g *Gateway) notAdmitted(err error) (*http.Response, error) {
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
	response := g.errorResponse(status, failure)
	forbidRetry(response.Header)
	if status == http.StatusTooManyRequests {
		seconds := max(0, math.Ceil(time.Until(failure.RetryAt).Seconds()))
		response.Header.Set("Retry-After", fmt.Sprintf("%.0f", seconds))
	}
	return response, nil
}

// rejection is what came of a request that got no reply from the model.
type rejection struct {
	// response is what the agent gets, unless the request is sent again. Its body is in memory.
	response *http.Response
	// failure is what the ledger records.
	failure *run.Failure
	// kind, status, fault and complaint are the provider's error, as package providererr reads it.
	kind      providererr.Kind
	status    int
	fault     providererr.Fault
	complaint string
	// resetAt is when the request may be sent again. It is zero unless waiting would help.
	resetAt time.Time
}

// transient reports whether the cause may pass by itself.
func (r *rejection) transient() bool { return r.failure.Family == run.TransientUpstream }

// readRejection reads and closes a response whose status is not 2xx.
func (x *exchange) readRejection(response *http.Response) *rejection {
	status := response.StatusCode
	body, err := readBody(response, maxErrorBytes)
	if err != nil {
		// A truncated body could end in part of the key, which redaction would miss. The status says enough.
		body = errorBody(x.model.API(), status, "", http.StatusText(status))
	}
	if status < http.StatusBadRequest {
		return x.badGateway(x.wrongURLFailure("redirect", fmt.Sprintf("a redirect (HTTP %d), which is never followed", status)))
	}

	rejected := x.newRejection(response, x.redactor.redactError(body))
	if rejected.transient() {
		rejected.resetAt = providererr.ResetTime(status, response.Header, body, time.Now())
	}
	if x.lastTry && !rejected.resetAt.IsZero() {
		// The gateway gives up, and the agent should too. After a rate limit, the
		// failure carries the reset time, so that the run can be retried then.
		forbidRetry(rejected.response.Header)
		if status == http.StatusTooManyRequests {
			rejected.failure.RetryAt = rejected.resetAt
		}
	}
	return rejected
}

// newRejection classifies a provider's error, whose body has been redacted.
func (x *exchange) newRejection(response *http.Response, body []byte) *rejection {
	status := response.StatusCode
	classified := providererr.Classify(status, body)
	if x.model.Provider() == run.Bedrock {
		// Bedrock's errors have only a message, which agents would not find.
		body = errorBody(run.Anthropic, status, "", classified.Message)
	}
	rejected := &rejection{
		response:  x.copyResponse(response, body), //nolint:bodyclose // The body is in memory.
		failure:   x.providerFailure(classified),
		kind:      classified.Kind,
		status:    classified.Status,
		fault:     providererr.FaultOf(status, body),
		complaint: providererr.Complaint(status, body),
	}
	if !rejected.transient() {
		forbidRetry(rejected.response.Header)
	}
	return rejected
}

// rejectionInside returns the rejection for a call whose successful response broke off, or held an error, before any output.
// The agent gets that error with the status that fits it.
func (c *call) rejectionInside() *rejection {
	if c.errorEvent == nil {
		return c.badGateway(c.failure)
	}
	body := c.redactor.redactError(c.errorEvent)
	response := &http.Response{StatusCode: providererr.StatusOfEvent(body), Header: http.Header{"Content-Type": {"application/json"}}}
	return c.newRejection(response, body)
}

// unreachable returns the rejection for a request that got no response at all.
func (x *exchange) unreachable(err error) *rejection {
	if errors.Is(err, upstream.ErrNotServed) {
		return x.ownRejection(http.StatusNotFound, run.Failf(run.Unknown, "%s does not serve this request", x.model.Provider()))
	}
	return x.badGateway(x.connectionFailure(err))
}

// badGateway returns the rejection for a provider that could not be reached or understood.
func (x *exchange) badGateway(failure *run.Failure) *rejection {
	return x.ownRejection(http.StatusBadGateway, failure)
}

func (x *exchange) ownRejection(status int, failure *run.Failure) *rejection {
	rejected := &rejection{response: x.errorResponse(status, failure), failure: failure, status: status} //nolint:bodyclose // The body is in memory.
	if !rejected.transient() {
		forbidRetry(rejected.response.Header)
	}
	return rejected
}

// errorResponse builds a response that reports a failure in the error format of the agent's API.
func (g *Gateway) errorResponse(status int, failure *run.Failure) *http.Response {
	return &http.Response{
		StatusCode: status,
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(bytes.NewReader(errorBody(g.api, status, failure.Code, failure.Message))),
	}
}

// copyResponse builds the agent's response from the provider's status, its redacted headers, and a body
// that the caller has redacted. It is a new value so that no other field of the original can leak a secret.
func (x *exchange) copyResponse(original *http.Response, body []byte) *http.Response {
	return &http.Response{
		StatusCode: original.StatusCode,
		Header:     x.redactor.redactHeader(original.Header),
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
