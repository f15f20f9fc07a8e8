package github

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v88/github"

	"github.com/dispatch/dispatch/internal/core/providererr"
)

// Error is an error response from GitHub. It never holds the token that was used.
type Error struct {
	Status int
	// Message is GitHub's own explanation.
	Message string
	// RetryAt is when the rate limit ends. It is zero if the request was not rate limited.
	RetryAt time.Time
}

func (e *Error) Error() string {
	said := fmt.Sprintf("HTTP %d: %s", e.Status, e.Message)
	switch {
	case !e.RetryAt.IsZero():
		return fmt.Sprintf("GitHub's rate limit is reached: try again after %s (%s)", e.RetryAt.UTC().Format(time.RFC3339), said)
	case e.Temporary():
		return fmt.Sprintf("GitHub is failing: try again later (%s)", said)
	}
	return said
}

// Temporary reports whether the same request may succeed later.
func (e *Error) Temporary() bool {
	return !e.RetryAt.IsZero() || e.Status >= http.StatusInternalServerError
}

// refusal returns the Error in err if GitHub refused the request itself. It returns a zero Error for
// anything else: no error, a network failure, a rate limit or an outage.
func refusal(err error) Error {
	if e, ok := errors.AsType[*Error](err); ok && !e.Temporary() {
		return *e
	}
	return Error{}
}

// translate turns the outcome of a go-github call into an error that names its remedy.
// An error response becomes an *Error, with the call's Authorization token masked in case the server echoed it.
func (b *Broker) translate(response *gogithub.Response, err error) error {
	switch {
	case err == nil:
		return nil
	case response == nil:
		return fmt.Errorf("cannot reach GitHub: check the GitHub URL, the network and HTTPS_PROXY (%w)", err)
	case response.StatusCode < http.StatusMultipleChoices:
		return b.notGitHub(err)
	}
	message := messageOf(err, response.StatusCode)
	if token := strings.TrimPrefix(response.Request.Header.Get("Authorization"), "Bearer "); token != "" {
		message = strings.ReplaceAll(message, token, "***")
	}
	return &Error{Status: response.StatusCode, Message: message, RetryAt: rateLimitEnd(response.Response, message)}
}

// notGitHub explains a successful response whose body is not what GitHub sends.
func (b *Broker) notGitHub(cause error) error {
	return fmt.Errorf("%s does not answer as GitHub's API does: check the GitHub URL (%w)", b.api, cause)
}

// messageOf returns what GitHub said in an error response. A proxy's error page yields only the text of its status.
func messageOf(err error, status int) string {
	statusText := http.StatusText(status)
	if limited, ok := errors.AsType[*gogithub.RateLimitError](err); ok {
		return cmp.Or(limited.Message, statusText)
	}
	if limited, ok := errors.AsType[*gogithub.AbuseRateLimitError](err); ok {
		return cmp.Or(limited.Message, statusText)
	}
	refused, ok := errors.AsType[*gogithub.ErrorResponse](err)
	if !ok {
		return statusText
	}
	message := cmp.Or(refused.Message, statusText)
	for _, detail := range refused.Errors {
		message += "; " + cmp.Or(detail.Message, detail.Field+" "+detail.Code)
	}
	return message
}

// rateLimitEnd returns when a rate-limited request may be sent again, or zero if the response is not a rate limit.
// It recognises more than go-github does, which misses a bare 429 and a limit that only the message mentions.
func rateLimitEnd(response *http.Response, message string) time.Time {
	if response.StatusCode != http.StatusForbidden && response.StatusCode != http.StatusTooManyRequests {
		return time.Time{}
	}
	now := time.Now()
	if wait, stated := providererr.RetryAfter(response.Header, nil, now); stated {
		return now.Add(wait)
	}
	reset, err := strconv.ParseInt(response.Header.Get(gogithub.HeaderRateReset), 10, 64)
	if err == nil && response.Header.Get(gogithub.HeaderRateRemaining) == "0" {
		return time.Unix(reset, 0)
	}
	if response.StatusCode == http.StatusTooManyRequests || strings.Contains(message, "rate limit") {
		return now.Add(time.Minute)
	}
	return time.Time{}
}
