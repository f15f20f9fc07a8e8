package forge

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

var (
	// ErrHeadMoved means that a pull request was not merged because its head is not the commit that was named.
	ErrHeadMoved = errors.New("the pull request has another head by now")
	// ErrNotAttachment means that an address is not that of a file on the forge.
	ErrNotAttachment = errors.New("the file is not on the forge")
	// ErrTooLarge means that a download is past MaxAttachmentBytes or MaxDiffBytes.
	ErrTooLarge = errors.New("it is larger than the limit")
	// ErrBadSignature means that a webhook's request was not made with its secret.
	ErrBadSignature = errors.New("the webhook's signature is wrong")
)

// Error is an error response of a forge, or a refusal with the status 422 that a client makes in its place. It never holds the token that was used.
type Error struct {
	// Forge is the product's name, such as GitHub.
	Forge  string
	Status int
	// Message is the forge's own explanation.
	Message string
	// RetryAt is when the rate limit ends. It is zero if the request was not rate limited.
	RetryAt time.Time
}

func (e *Error) Error() string {
	said := fmt.Sprintf("HTTP %d: %s", e.Status, e.Message)
	switch {
	case !e.RetryAt.IsZero():
		return fmt.Sprintf("%s's rate limit is reached: try again after %s (%s)", e.Forge, e.RetryAt.UTC().Format(time.RFC3339), said)
	case e.Temporary():
		return fmt.Sprintf("%s is failing: try again later (%s)", e.Forge, said)
	}
	return said
}

// Temporary reports whether the same request may succeed later.
func (e *Error) Temporary() bool {
	return !e.RetryAt.IsZero() || e.Status >= http.StatusInternalServerError
}

// Refusal returns the Error in err if the forge refused the request itself. It returns a zero Error for
// anything else: no error, a network failure, a rate limit or an outage.
func Refusal(err error) Error {
	if e, ok := errors.AsType[*Error](err); ok && !e.Temporary() {
		return *e
	}
	return Error{}
}
