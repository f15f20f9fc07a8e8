package server

import (
	"context"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/doctor"
)

func (s *server) listHosts(ctx context.Context, _ *Request) ([]run.Host, error) {
	hosts, err := s.DB.Hosts(ctx)
	if err != nil {
		return nil, err
	}
	for i, host := range hosts {
		hosts[i] = publicHost(host)
	}
	return hosts, nil
}

type drainInput struct {
	OnName
	// Body is true to start draining, and false to end it.
	Body bool
}

func (s *server) drainHost(ctx context.Context, in *drainInput) (run.Host, error) {
	host, err := s.Hosts.Drain(ctx, in.Name, in.Body)
	return publicHost(host), err
}

// publicHost leaves out the host's proof. That is encrypted with the installation's secret, and is only for hosts that join.
func publicHost(host run.Host) run.Host {
	host.Proof = ""
	return host
}

type checksInput struct {
	InWorkspace
	Keys string `query:"keys" doc:"The providers for which the caller has a key, separated by spaces."`
}

func (s *server) runChecks(ctx context.Context, in *checksInput) ([]api.Check, error) {
	var checks []api.Check
	for _, check := range s.Doctor.Checks(ctx, in.Workspace, strings.Fields(in.Keys)) {
		checks = append(checks, api.Check(check))
	}
	return checks, nil
}

func (s *server) getDiskUsage(ctx context.Context, _ *Request) (api.Disk, error) {
	usage, err := s.Doctor.DiskUsage(ctx)
	return api.Disk{Parts: diskUses(usage.Parts), Spaces: diskUses(usage.Spaces)}, err
}

func diskUses(sizes []doctor.Size) []api.Use {
	uses := make([]api.Use, len(sizes))
	for i, size := range sizes {
		uses[i] = api.Use(size)
	}
	return uses
}
