// Package server is the HTTP API. It checks who asks and what for, and leaves the work to other packages.
package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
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
	v1 := http.NewServeMux()
	for pattern, handle := range s.routes() {
		v1.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := handle(w, r); err != nil {
				fail(w, r, err)
			}
		})
	}
	mux := http.NewServeMux()
	mux.Handle("/v1/", s.requireToken(v1))
	mux.HandleFunc("GET /login", s.login)
	if ui := s.Engine.UI(); ui != nil {
		mux.Handle(engine.UIPath, s.requireCookie(ui))
	}
	return http.NewCrossOriginProtection().Handler(mux)
}

type handler func(http.ResponseWriter, *http.Request) error

func (s *server) routes() map[string]handler {
	return map[string]handler{
		"GET /v1/status":    reply(s.status),
		"GET /v1/checks":    reply(s.checks),
		"GET /v1/env":       reply(s.exports),
		"POST /v1/links":    reply(s.link),
		"POST /v1/shutdown": reply(s.shutdown),

		"POST /v1/runs":                    reply(withBody(s.submit)),
		"GET /v1/runs":                     reply(s.list),
		"POST /v1/retries":                 reply(withBody(s.retryFailed)),
		"GET /v1/runs/{run}":               onRun(s, s.show),
		"GET /v1/runs/{run}/result":        onRun(s, s.result),
		"GET /v1/runs/{run}/lineage":       onRun(s, s.lineage),
		"GET /v1/runs/{run}/prompt":        onRun(s, s.prompt),
		"GET /v1/runs/{run}/work":          onRun(s, s.work),
		"GET /v1/runs/{run}/events":        s.events,
		"GET /v1/runs/{run}/diff":          s.diff,
		"GET /v1/runs/{run}/bundle":        s.bundle,
		"POST /v1/runs/{run}/stop":         s.change(s.stop),
		"POST /v1/runs/{run}/pause":        s.change(s.pause),
		"POST /v1/runs/{run}/resume":       s.change(s.resume),
		"POST /v1/runs/{run}/steer":        s.change(s.steer),
		"POST /v1/runs/{run}/retry":        s.change(s.retry),
		"POST /v1/runs/{run}/approve-plan": s.change(s.approvePlan),

		"GET /v1/spaces":                    reply(s.spaces),
		"GET /v1/spaces/{space}":            reply(s.space),
		"DELETE /v1/spaces/{space}":         reply(s.deleteSpace),
		"POST /v1/spaces/{space}/take-over": reply(s.takeOver),
		"POST /v1/spaces/{space}/hand-back": reply(withBody(s.handBack)),
		"GET /v1/spaces/{space}/shell":      s.shell,

		"GET /v1/approvals":             reply(s.approvals),
		"GET /v1/approvals/{approval}":  reply(s.approval),
		"POST /v1/approvals/{approval}": reply(withBody(s.settle)),
		"GET /v1/rules":                 reply(s.rules),
		"POST /v1/rules":                reply(withBody(s.changeRule)),
		"POST /v1/rules/explain":        reply(withBody(s.explain)),
	}
}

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
	switch {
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
	refuse(w, status, message)
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(api.Error{Message: message})
}

// user is the name under which the request acts.
func user(r *http.Request) string {
	name, _ := url.QueryUnescape(r.Header.Get(api.UserHeader))
	return cmp.Or(run.Headline(name, 80), "the owner")
}

func caller(r *http.Request, c api.Caller) lifecycle.Caller {
	return lifecycle.Caller{Name: user(r), Keys: c.Keys, CoAuthor: c.CoAuthor, Attached: c.Attached}
}
