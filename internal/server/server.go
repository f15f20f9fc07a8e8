// Package server is the HTTP API. It checks who asks and what for, and leaves the work to other packages.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/engine"
	"github.com/dispatch/dispatch/internal/home"
	"github.com/dispatch/dispatch/internal/lifecycle"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/runner"
	"github.com/dispatch/dispatch/internal/store"
)

// maxBodyBytes leaves room for the largest prompt, however it is escaped.
const maxBodyBytes = 8 * run.MaxPromptBytes

// Config is what the API serves.
type Config struct {
	Home   home.Dir
	Token  string
	DB     *store.Store
	Runs   *lifecycle.Service
	Runner *runner.Runner
	Engine *engine.Engine
	// MetricsToken opens /metrics, and nothing else.
	MetricsToken string
	// Temporal describes the cluster in use, for people.
	Temporal string
	// Stopping is closed when the server begins to stop, which Stop asks for.
	Stopping <-chan struct{}
	Stop     func()
}

type server struct {
	Config
	codes loginCodes
}

// New returns the handler of every route.
func New(config Config) http.Handler {
	s := &server{Config: config}
	mux := http.NewServeMux()
	for pattern, handle := range s.ownerRoutes() {
		mux.Handle(pattern, s.admit(false, handle))
	}
	for pattern, handle := range s.memberRoutes() {
		mux.Handle(pattern, s.admit(true, handle))
	}
	s.monitor(mux)
	mux.HandleFunc("GET /login", s.login)
	if ui := s.Engine.UI(); ui != nil {
		mux.Handle(engine.UIPath, s.requireCookie(ui))
	}
	return http.NewCrossOriginProtection().Handler(mux)
}

type handler func(http.ResponseWriter, *http.Request) error

// reply answers with the JSON of what do returns.
func reply[Out any](do func(*http.Request) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		out, err := do(r)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(out)
	}
}

// withBody decodes the request's JSON, which may be left out, for do.
func withBody[In, Out any](do func(*http.Request, In) (Out, error)) func(*http.Request) (Out, error) {
	return func(r *http.Request) (out Out, err error) {
		var in In
		decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&in); err != nil && !errors.Is(err, io.EOF) {
			return out, run.Invalidf("%v", err)
		}
		return do(r, in)
	}
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	status, message := http.StatusInternalServerError, err.Error()
	_, invalid := errors.AsType[*run.InvalidError](err)
	_, denied := errors.AsType[forbidden](err)
	switch {
	case errors.Is(err, errUnauthorized):
		status = http.StatusUnauthorized
	case denied:
		status = http.StatusForbidden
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
