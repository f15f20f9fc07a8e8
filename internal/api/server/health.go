package server

import (
	"context"
	"crypto/hmac"
	"net/http"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/metrics"
)

// getStatus tells a member less than the owner: nothing about the server's process, its folder or other workspaces' runs.
func (s *server) getStatus(ctx context.Context, in *Request) (api.Status, error) {
	status, err := s.Doctor.Status(ctx)
	if err != nil {
		return api.Status{}, err
	}
	if in.user.isOwner() {
		return api.Status(status), nil
	}
	return api.Status{Version: status.Version, Host: status.Host, Database: status.Database, Sandbox: status.Sandbox, Worktree: status.Worktree}, nil
}

func (s *server) getTemporalEnv(context.Context, *Request) ([]string, error) {
	return s.Engine.Exports(), nil
}

// shutdown responds with the number of runs that stay open.
func (s *server) shutdown(ctx context.Context, _ *Request) (int, error) {
	defer s.Stop()
	open, _ := s.DB.OpenRuns(ctx) // it must be possible to stop a server whose database is down
	return len(open), nil
}

// addMonitoringRoutes adds the routes outside /v1 that probes and Prometheus use. The two that need no token reveal only a status.
func (s *server) addMonitoringRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if !s.Doctor.Ready(r.Context()) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})

	scrape := metrics.Handler(metrics.State{DB: s.DB, Temporal: s.Engine.Health, Dir: string(s.Home)})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		hasMetricsToken := hmac.Equal([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.MetricsToken))
		if !hasMetricsToken {
			if _, err := s.admit(r, ownerOnly); err != nil {
				writeError(w, r, err)
				return
			}
		}
		scrape.ServeHTTP(w, r)
	})
}
