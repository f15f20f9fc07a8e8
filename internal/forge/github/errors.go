package github

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	gogithub "github.com/google/go-github/v88/github"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// product is how errors name the forge.
const product = "GitHub"

// Error is an error response from GitHub.
type Error = forge.Error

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
	return &Error{Forge: product, Status: response.StatusCode, Message: message, RetryAt: rest.RateLimitEnd(response.Response, message)}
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

// refusal is short for forge.Refusal.
func refusal(err error) Error { return forge.Refusal(err) }
