package modelapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Error is a failed request to the model.
type Error struct {
	run.Failure
	// Fault is what the API found wrong with the request's content, if anything.
	Fault providererr.Fault
	// Retry is set when the same request may succeed if it is sent again.
	Retry bool
	// After is how long the API asked the client to wait first. It is zero if the API did not say.
	After time.Duration

	status int
}

// Rejected reports whether the request might be accepted without one of its optional features.
func (e *Error) Rejected() bool {
	return e.Fault == providererr.BadParameter || e.Fault == providererr.StaleThinking
}

// maxErrorBytes limits how much of an error response is read.
const maxErrorBytes = 64 << 10

// errorTransport turns every HTTP error response into an *Error before an SDK sees it,
// because compatible servers send error bodies that the SDKs cannot read.
type errorTransport struct{ next http.RoundTripper }

func (t errorTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusBadRequest {
		return response, nil
	}
	defer response.Body.Close()
	// A read error is ignored, because the status is enough to classify a truncated body.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	failure := newError(response.StatusCode, body, fmt.Sprintf("the model's API answered %d", response.StatusCode))
	failure.After, _ = providererr.RetryAfter(response.Header, body, time.Now())
	if response.Header.Get(providererr.ShouldRetryHeader) == "false" {
		failure.Retry = false
	}
	return nil, failure
}

// newError builds an *Error whose message starts with summary. It takes the status at face value:
// the gateway has already marked the responses that only look transient as not to be retried.
func newError(status int, body []byte, summary string) *Error {
	family := run.FamilyOfStatus(status)
	code := providererr.Classify(status, body).Code
	if code == "" {
		code = strconv.Itoa(status)
	}
	return &Error{
		Failure: run.Failure{Family: family, Code: code, Message: summary + ": " + providererr.Complaint(status, body)},
		Fault:   providererr.FaultOf(status, body),
		Retry:   family == run.TransientUpstream,
		status:  status,
	}
}

// eventError builds the *Error for an error event in a stream that began with HTTP 200.
func eventError(event string) *Error {
	body := []byte(event)
	return newError(providererr.StatusOfEvent(body), body, "the model's reply ended in an error")
}

// streamError builds the *Error for a stream that stopped early without an error event.
// The cause is the SDK's error, which is nil if the stream simply closed.
func streamError(cause error) *Error {
	if cause == nil {
		cause = errors.New("the stream ended before its last event")
	}
	if classified, ok := errors.AsType[*Error](cause); ok {
		return classified // It comes from errorTransport.
	}
	return &Error{
		Failure: run.Failure{Family: run.TransientUpstream, Code: "brokenStream", Message: "the model's reply broke off: " + cause.Error()},
		Retry:   true,
	}
}
