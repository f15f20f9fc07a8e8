package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// maxBodyBytes leaves room for the largest prompt, however it is escaped.
const maxBodyBytes = 8 * run.MaxPromptBytes

type handler func(http.ResponseWriter, *http.Request) error

// route is a handler and what the OpenAPI description says of it. The types are those of the handler itself, so they cannot drift.
type route struct {
	handle  handler
	summary string
	query   []string
	in, out reflect.Type
	// media is the type of the answer, and empty for a WebSocket.
	media string
	// atomic is set by creates.
	atomic bool
}

// does adds a summary, and the names of the query parameters that the handler reads.
func (r route) does(summary string, query ...string) route {
	r.summary, r.query = summary, slices.Concat(r.query, query)
	return r
}

func taking[In any](r route) route {
	r.in = reflect.TypeFor[In]()
	return r
}

// raw is a route that writes its own answer.
func raw(media string, handle handler) route { return route{handle: handle, media: media} }

// streamOf is a route that answers with a numbered series, through serveStream.
func streamOf[Item any](handle handler) route {
	return route{handle: handle, media: "text/event-stream", out: reflect.TypeFor[Item](), query: []string{"after", "follow"}}
}

// reply answers with the JSON of what do returns. An empty list is [], not null.
func reply[Out any](do func(*http.Request) (Out, error)) route {
	handle := func(w http.ResponseWriter, r *http.Request) error {
		out, err := do(r)
		if err != nil {
			return err
		}
		if v := reflect.ValueOf(&out).Elem(); v.Kind() == reflect.Slice && v.IsNil() {
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(out)
	}
	return route{handle: handle, media: "application/json", out: reflect.TypeFor[Out]()}
}

// replyTo is reply for a request with a body.
func replyTo[In, Out any](do func(*http.Request, In) (Out, error)) route {
	return taking[In](reply(withBody(do)))
}

// withBody decodes the request's JSON, which may be left out, for do.
func withBody[In, Out any](do func(*http.Request, In) (Out, error)) func(*http.Request) (Out, error) {
	return func(r *http.Request) (out Out, err error) {
		in, err := decodeBody[In](r)
		if err != nil {
			return out, err
		}
		return do(r, in)
	}
}

// decodeBody takes one JSON value with no unknown field, or an empty body.
func decodeBody[In any](r *http.Request) (in In, err error) {
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&in); err != nil && !errors.Is(err, io.EOF) {
		return in, run.Invalidf("the request's body is not the JSON that this route takes: %v", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return in, run.Invalidf("the request's body goes on after its JSON: send one value")
	}
	return in, nil
}

// fail answers with an error, under the status that fits its kind.
func fail(w http.ResponseWriter, r *http.Request, err error) {
	status, message := http.StatusInternalServerError, err.Error()
	_, invalid := errors.AsType[*run.InvalidError](err)
	_, denied := errors.AsType[forbidden](err)
	switch {
	case errors.Is(err, errUnauthorized):
		status = http.StatusUnauthorized
	case denied:
		status = http.StatusForbidden
	case errors.Is(err, errKeyReused):
		status = http.StatusUnprocessableEntity
	case invalid:
		status = http.StatusBadRequest
	case errors.Is(err, store.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, context.Canceled):
		status = http.StatusServiceUnavailable
	case strings.Contains(message, "disk is full") || strings.Contains(strings.ToLower(message), "no space left"):
		status, message = http.StatusInsufficientStorage, message+": free some space, for example with `dispatch space rm`"
	default:
		slog.Warn("a request failed", "route", r.Pattern, "error", err)
		message += " (`dispatch doctor` checks the server)"
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(api.Error{Message: message})
}
