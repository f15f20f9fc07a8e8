package server

import (
	"context"
	"crypto/hmac"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/platform/version"
)

const healthTimeout = 5 * time.Second

func (s *server) status(r *http.Request) (api.Status, error) {
	ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
	defer cancel()
	open, err := s.DB.OpenRuns(ctx)
	if err != nil {
		return api.Status{}, fmt.Errorf("the database does not answer: %w", err)
	}
	if err := s.Engine.Health(ctx); err != nil {
		return api.Status{}, fmt.Errorf("the Temporal server does not answer: %w", err)
	}
	status := api.Status{
		PID: os.Getpid(), Host: s.Host.Name, Home: string(s.Home), Database: s.DB.Name(),
		Temporal: s.Temporal, TemporalPID: s.Engine.PID(), OpenRuns: len(open),
	}
	if !who(ctx).owner() {
		status = api.Status{Host: status.Host, Database: status.Database}
	}
	status.Version = version.String()
	if s.Host.SandboxErr == nil {
		status.Sandbox, status.Worktree = s.Host.Sandbox.Name(), s.Trees.Backend()
	}
	return status, nil
}

func (s *server) exports(*http.Request) ([]string, error) { return s.Engine.Exports(), nil }

func (s *server) shutdown(r *http.Request) (openRuns int, _ error) {
	defer s.Stop()
	open, _ := s.DB.OpenRuns(r.Context()) // a server must be stoppable without its database
	return len(open), nil
}

// monitor adds the routes for monitoring. The two that need no token answer with a status alone.
func (s *server) monitor(mux *http.ServeMux) {
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		if s.DB.Ping(ctx) != nil || s.Engine.Health(ctx) != nil || s.Host.CheckSandbox() != nil || s.Host.CheckDisk() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})

	scrape := metrics.Handler(metrics.State{DB: s.DB, Temporal: s.Engine.Health, Dir: string(s.Home)})
	asOwner := s.admit(false, func(w http.ResponseWriter, r *http.Request) error {
		scrape.ServeHTTP(w, r)
		return nil
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if hmac.Equal([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.MetricsToken)) {
			scrape.ServeHTTP(w, r)
		} else {
			asOwner(w, r)
		}
	})
}
