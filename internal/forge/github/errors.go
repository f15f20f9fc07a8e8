package github

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	apiVersion    = "2022-11-28"
	maxReplyBytes = 8 << 20
)

// Error is a refusal by GitHub. It never holds the token that was used.
type Error struct {
	Status int
	// Message is GitHub's own.
	Message string
	// RetryAt is the end of a rate limit, or else zero.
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
func (e *Error) Temporary() bool { return !e.RetryAt.IsZero() || e.Status >= 500 }

// refusal returns the Error in err if trying again cannot help, or else a zero one.
func refusal(err error) Error {
	if e, ok := errors.AsType[*Error](err); ok && !e.Temporary() {
		return *e
	}
	return Error{}
}

// call makes one request. Either of in and out may be nil.
func (b *Broker) call(ctx context.Context, token, method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, b.api+path, &body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Accept", "application/vnd.github+json")
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "dispatch")
	request.Header.Set("X-GitHub-Api-Version", apiVersion)
	response, err := b.client.Do(request)
	if err != nil {
		return fmt.Errorf("cannot reach GitHub: check the GitHub URL, the network and HTTPS_PROXY (%w)", err)
	}
	defer response.Body.Close()
	reply := json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode >= http.StatusMultipleChoices {
		return readError(response, reply, token)
	}
	if out == nil {
		return nil
	}
	if err := reply.Decode(out); err != nil {
		return fmt.Errorf("%s does not answer as GitHub's API does: check the GitHub URL (%w)", b.api, err)
	}
	return nil
}

func readError(response *http.Response, reply *json.Decoder, token string) *Error {
	var body struct {
		Message string
		Errors  []struct{ Message, Field, Code string }
	}
	_ = reply.Decode(&body) // A proxy's error page has only its status to tell.
	message := cmp.Or(body.Message, http.StatusText(response.StatusCode))
	for _, detail := range body.Errors {
		message += "; " + cmp.Or(detail.Message, detail.Field+" "+detail.Code)
	}
	if token != "" {
		message = strings.ReplaceAll(message, token, "***")
	}
	return &Error{Status: response.StatusCode, Message: message, RetryAt: retryAt(response, message)}
}

func retryAt(response *http.Response, message string) time.Time {
	if response.StatusCode != http.StatusForbidden && response.StatusCode != http.StatusTooManyRequests {
		return time.Time{}
	}
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
		return time.Now().Add(time.Duration(seconds) * time.Second)
	}
	reset, err := strconv.ParseInt(response.Header.Get("X-RateLimit-Reset"), 10, 64)
	if err == nil && response.Header.Get("X-RateLimit-Remaining") == "0" {
		return time.Unix(reset, 0)
	}
	if response.StatusCode == http.StatusTooManyRequests || strings.Contains(message, "rate limit") {
		return time.Now().Add(time.Minute)
	}
	return time.Time{}
}
