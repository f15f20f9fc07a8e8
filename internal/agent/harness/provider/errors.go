package provider

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Error is a failed request, classified.
type Error struct {
	run.Failure
	// Retry is set when the same request may yet succeed, and After is how long the API asked to be left alone.
	Retry bool
	After time.Duration
	// Overflow is set when the request does not fit the model's context.
	Overflow bool
	// Rejected is set when the API found fault with something else in the request.
	Rejected bool
	// StaleThinking is set when that fault is thinking which no longer matches the conversation, the tools or the account.
	StaleThinking bool
	// Filtered is set when a content filter refused the request.
	Filtered bool

	status int
}

var (
	overflowWords = regexp.MustCompile(`(?i)(prompt|input) is too long|context[ _](length|window|limit|size)|maximum (prompt|model) length|input token count`)
	staleWords    = regexp.MustCompile(`signature|cannot be modified|encrypted[ _]content`)
	filterWords   = regexp.MustCompile(`^content_(filter|policy_violation)$`)
	requestFaults = regexp.MustCompile(`invalid_|context_length|image|policy`)
	errUnfinished = errors.New("the stream ended before its last event")
)

// classifier turns every HTTP error into an *Error before an SDK sees it,
// because compatible servers send error bodies that the SDKs cannot read.
type classifier struct{ next http.RoundTripper }

func (c classifier) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := c.next.RoundTrip(req)
	if err != nil || res.StatusCode < http.StatusBadRequest {
		return res, err
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(res.Body, 64<<10)) // the status classifies even a torn body
	failure := classify(res.StatusCode, string(body), fmt.Sprintf("the model's API answered %d", res.StatusCode))
	failure.After = retryAfter(res.Header)
	if res.Header.Get("X-Should-Retry") == "false" {
		failure.Retry = false
	}
	return nil, failure
}

func classify(status int, body, what string) *Error {
	field := func(path string) string { return gjson.Get(body, path).Str }
	message := cmp.Or(field("error.message"), field("error"), field("message"), body, http.StatusText(status))
	// OpenRouter keeps the upstream provider's own words here.
	message = run.Headline(message+" "+field("error.metadata.raw"), 2000)
	e := &Error{status: status, Failure: run.Failure{
		Family:  run.FamilyOfStatus(status),
		Code:    cmp.Or(field("error.code"), field("error.type"), strconv.Itoa(status)),
		Message: what + ": " + message,
	}}
	invalid := status == http.StatusBadRequest || status == http.StatusUnprocessableEntity ||
		status == http.StatusNotFound // OpenRouter has no route for such a request
	e.Retry = e.Family == run.TransientUpstream
	e.Overflow = status == http.StatusRequestEntityTooLarge || invalid && overflowWords.MatchString(e.Code+" "+message)
	e.Filtered = filterWords.MatchString(e.Code)
	e.Rejected = invalid && !e.Overflow && !e.Filtered
	e.StaleThinking = e.Rejected && staleWords.MatchString(message)
	return e
}

// inStream classifies an error event that followed HTTP 200.
func inStream(body string) *Error {
	status := int(gjson.Get(body, "error.code").Int())
	switch {
	case status >= http.StatusBadRequest && status < 600:
	case requestFaults.MatchString(gjson.Get(body, "error.type").Str + " " + gjson.Get(body, "error.code").Str):
		status = http.StatusBadRequest
	default:
		status = http.StatusBadGateway
	}
	return classify(status, body, "the model's reply ended in an error")
}

// broken classifies what is left: lost connections and streams that broke off.
func broken(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Retry: true, Failure: run.Failure{
		Family: run.TransientUpstream, Code: "brokenStream", Message: "the model's reply broke off: " + err.Error(),
	}}
}

func retryAfter(header http.Header) time.Duration {
	if wait, err := time.ParseDuration(header.Get("Retry-After-Ms") + "ms"); err == nil {
		return wait
	}
	if wait, err := time.ParseDuration(header.Get("Retry-After") + "s"); err == nil {
		return wait
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(at)
	}
	return 0
}
