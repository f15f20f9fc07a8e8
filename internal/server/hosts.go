package server

import (
	"net/http"

	"github.com/dispatch/dispatch/internal/run"
)

func (s *server) hosts(r *http.Request) ([]run.Host, error) {
	hosts, err := s.DB.Hosts(r.Context())
	for i := range hosts {
		hosts[i].Proof = ""
	}
	return hosts, err
}

func (s *server) drain(r *http.Request, draining bool) (run.Host, error) {
	host, err := s.Runs.Drain(r.Context(), r.PathValue("name"), draining)
	host.Proof = ""
	return host, err
}
