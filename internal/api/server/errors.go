package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

var errUnauthorized = errors.New("the token is missing or wrong: DISPATCH_TOKEN must hold a member's token, or the content of the file `token` in the server's data folder")

// forbiddenError is a request that its user may not make.
type forbiddenError string

func (f forbiddenError) Error() string { return string(f) }

// notFound is also the error for something that the user may not see, so that they cannot tell whether it exists.
func notFound(kind, name string) error {
	return fmt.Errorf("%s %q: %w", kind, name, store.ErrNotFound)
}

// statusError is an error as it goes to the client. Its JSON is that of api.Error.
type statusError struct {
	status  int
	Message string `json:"error"`
}

func (e *statusError) Error() string { return e.Message }

// GetStatus implements huma.StatusError.
func (e *statusError) GetStatus() int { return e.status }

// toStatusError chooses the HTTP status for an error. It logs an unexpected error, with the pattern of the route.
func toStatusError(pattern string, err error) *statusError {
	if known, ok := errors.AsType[*statusError](err); ok {
		return known
	}
	message := err.Error()
	_, invalid := errors.AsType[*run.InvalidError](err)
	_, forbidden := errors.AsType[forbiddenError](err)
	// SQLite, PostgreSQL and git report a full disk only in words.
	diskFull := strings.Contains(message, "disk is full") || strings.Contains(strings.ToLower(message), "no space left")
	switch {
	case errors.Is(err, errUnauthorized):
		return &statusError{http.StatusUnauthorized, message}
	case forbidden:
		return &statusError{http.StatusForbidden, message}
	case errors.Is(err, errKeyReused):
		return &statusError{http.StatusUnprocessableEntity, message}
	case invalid:
		return &statusError{http.StatusBadRequest, message}
	case errors.Is(err, store.ErrNotFound):
		return &statusError{http.StatusNotFound, message}
	case errors.Is(err, context.Canceled):
		return &statusError{http.StatusServiceUnavailable, message}
	case diskFull:
		return &statusError{http.StatusInsufficientStorage, message + ": free some space, for example with `dispatch space rm`"}
	}
	slog.Warn("a request failed", "route", pattern, "error", err)
	return &statusError{http.StatusInternalServerError, message + " (`dispatch doctor` checks the server)"}
}

// writeError responds with an error, for code that runs outside huma's handlers.
func writeError(w http.ResponseWriter, r *http.Request, err error) {
	response := toStatusError(r.Pattern, err)
	w.Header().Set("Content-Type", jsonMedia)
	w.WriteHeader(response.status)
	_ = encodeJSON(w, response) // a string always encodes
}

// huma makes its own errors through this package variable, and has no setting for it in an API's configuration.
func init() { huma.NewError = newParseError }

// newParseError words an error that huma found while it parsed a request. Handlers return a statusError of their own, and the
// middleware has checked the query, so the fault is always in the body. The API answers all such faults with 400.
func newParseError(status int, message string, causes ...error) huma.StatusError {
	cause := errors.New(message)
	if len(causes) > 0 {
		cause = causes[0]
	}
	if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
		return &statusError{http.StatusBadRequest, detail.Message} // decodeJSON has worded it
	}
	if status == http.StatusRequestEntityTooLarge {
		cause = &http.MaxBytesError{Limit: maxBodyBytes}
	}
	return &statusError{http.StatusBadRequest, invalidBody(cause).Error()}
}
