package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/forge"
)

const (
	maxErrorBytes   = 64 << 10
	maxMessageBytes = 1000
)

// Wrap adds what was being done to an error of a request, or returns nil if there is none.
// It drops the request's address, which after a redirect to storage holds a signature.
func Wrap(err error, doing string, args ...any) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("the server does not answer as the forge's API does: check its URL and its kind (%w)", err)
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(doing, args...), err)
}

// Refuse returns the error for a request that is not made, because the forge would not do what was meant.
// To the caller it is a refusal like the forge's own, which trying again does not mend.
func Refuse(product, format string, args ...any) error {
	return &forge.Error{Forge: product, Status: http.StatusUnprocessableEntity, Message: fmt.Sprintf(format, args...)}
}

// IsNotFound reports whether the forge answered that there is no such thing, or none that the token may see.
func IsNotFound(err error) bool { return forge.Refusal(err).Status == http.StatusNotFound }

// IsServerError reports whether the forge answered that it failed itself.
func IsServerError(err error) bool {
	failed, ok := errors.AsType[*forge.Error](err)
	return ok && failed.Status == http.StatusInternalServerError
}

func readError(product, token string, response *http.Response) *forge.Error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // The status says enough if the body is cut.
	message := cmp.Or(messageOf(body), http.StatusText(response.StatusCode))
	if token != "" {
		message = strings.ReplaceAll(message, token, "***")
	}
	message = strings.Join(strings.FieldsFunc(message, unicode.IsControl), " ")
	message = strings.ToValidUTF8(message[:min(len(message), maxMessageBytes)], "")
	return &forge.Error{Forge: product, Status: response.StatusCode, Message: message, RetryAt: RateLimitEnd(response, message)}
}

// messageOf returns what a forge said in an error response. A proxy's error page yields nothing.
func messageOf(body []byte) string {
	if !gjson.ValidBytes(body) {
		return ""
	}
	said := gjson.ParseBytes(body)
	// GitLab's message may be a list or an object, which is then shown as JSON.
	message := cmp.Or(said.Get("message").String(), said.Get("error_description").String(), said.Get("error").String())
	for _, detail := range said.Get("errors").Array() {
		if detail.IsObject() {
			message += "; " + cmp.Or(detail.Get("message").Str, detail.Get("field").Str+" "+detail.Get("code").Str)
		} else {
			message += "; " + detail.String()
		}
	}
	return strings.TrimPrefix(message, "; ")
}

// RateLimitEnd returns when a rate-limited request may be sent again, or zero if the response is not a rate limit.
func RateLimitEnd(response *http.Response, message string) time.Time {
	if response.StatusCode != http.StatusForbidden && response.StatusCode != http.StatusTooManyRequests {
		return time.Time{}
	}
	now := time.Now()
	if wait, stated := providererr.RetryAfter(response.Header, nil, now); stated {
		return now.Add(wait)
	}
	// The first is GitHub's, and the second GitLab's.
	for _, prefix := range []string{"X-RateLimit-", "RateLimit-"} {
		reset, err := strconv.ParseInt(response.Header.Get(prefix+"Reset"), 10, 64)
		if err == nil && response.Header.Get(prefix+"Remaining") == "0" {
			return time.Unix(reset, 0)
		}
	}
	if response.StatusCode == http.StatusTooManyRequests || strings.Contains(message, "rate limit") {
		return now.Add(time.Minute)
	}
	return time.Time{}
}

// ExplainMerge returns the outcome of a request to merge a commit on GitHub or GitLab. Both have the status 409 for
// another head, but may first find something else to refuse, such as that the new head has not been checked yet.
func ExplainMerge(ctx context.Context, client forge.Client, number int, commit string, err error) error {
	switch forge.Refusal(err).Status {
	case 0:
	case http.StatusConflict:
		return forge.ErrHeadMoved
	default:
		if pull, readErr := client.PullRequest(ctx, number); readErr == nil && pull.HeadCommit != commit {
			return forge.ErrHeadMoved
		}
	}
	return Wrap(err, "merge pull request #%d", number)
}
