// Package server is the HTTP API. It checks who asks and what for, and leaves the work to other packages.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/console"
	"github.com/dispatch/dispatch/internal/engine"
	"github.com/dispatch/dispatch/internal/home"
	"github.com/dispatch/dispatch/internal/lifecycle"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/runner"
	"github.com/dispatch/dispatch/internal/store"
)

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
	for pattern, route := range s.ownerRoutes() {
		mux.Handle(pattern, s.admit(false, route.handle))
	}
	for pattern, route := range s.memberRoutes() {
		mux.Handle(pattern, s.admit(true, route.handle))
	}
	s.monitor(mux)
	console.Mount(mux)
	mux.HandleFunc("POST /login", s.signIn)
	mux.HandleFunc("GET /login", s.login)
	if ui := s.Engine.UI(); ui != nil {
		mux.Handle(engine.UIPath, s.requireCookie(ui))
	}
	return guardBrowsers(mux)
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
