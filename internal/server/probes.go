package server

import (
	"context"
	"crypto/hmac"
	"net/http"

	"github.com/dispatch/dispatch/internal/metrics"
)

// monitor adds the routes for monitoring. The two that need no token answer with a status alone.
func (s *server) monitor(mux *http.ServeMux) {
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		if s.DB.Ping(ctx) != nil || s.Engine.Health(ctx) != nil || s.Runner.Fit() != nil {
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
