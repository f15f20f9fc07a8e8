package server

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/worktree"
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
		PID: os.Getpid(), Host: s.Runner.Host, Home: string(s.Home), Database: s.DB.Name(),
		Temporal: s.Temporal, TemporalPID: s.Engine.PID(), OpenRuns: len(open),
	}
	if s.Runner.NoBox == nil {
		status.Sandbox, status.Worktree = s.Runner.Box.Name(), s.Runner.Trees.Backend()
	}
	return status, nil
}

func (s *server) exports(*http.Request) ([]string, error) { return s.Engine.Exports(), nil }

func (s *server) shutdown(r *http.Request) (openRuns int, _ error) {
	defer s.Stop()
	open, _ := s.DB.OpenRuns(r.Context()) // a server must be stoppable without its database
	return len(open), nil
}

// checks leaves the verdict on keys to the client, which may have its own.
func (s *server) checks(r *http.Request) ([]api.Check, error) {
	ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
	defer cancel()
	gitVersion, gitErr := exec.CommandContext(ctx, "git", "--version").Output()
	sandbox, backend := "", ""
	if s.Runner.NoBox == nil {
		sandbox, backend = s.Runner.Box.Name(), s.Runner.Trees.Backend()
		if !s.Runner.Box.Enabled() {
			sandbox += ": agents can do all that the server's user can"
		}
		if backend == worktree.BackendCopy {
			backend += " (a data folder on XFS or btrfs gets copy-on-write)"
		}
	}
	var providers []string
	for _, key := range s.Runs.Keys.Server() {
		providers = append(providers, string(key.Provider))
	}
	return []api.Check{
		check("git", strings.TrimSpace(string(gitVersion)), gitErr, "install git, and put it on the server's PATH"),
		check("sandbox", sandbox, s.Runner.NoBox, "then `dispatch down`, so that the next server probes again"),
		check("worktrees", backend, s.Runner.NoBox, "they need the sandbox"),
		check("disk", string(s.Home), s.Runner.Room(), ""),
		check("database", s.DB.Name(), s.DB.Ping(ctx), "start it, or correct DISPATCH_DATABASE_URL"),
		check("Temporal", s.Temporal, s.Engine.Health(ctx), "see the log in "+s.Home.Path("temporal")+", or check DISPATCH_TEMPORAL_ADDRESS"),
		{Name: api.CheckServerKeys, OK: len(providers) > 0, Optional: true, Detail: strings.Join(providers, ", ")},
	}, nil
}

func check(name, found string, err error, remedy string) api.Check {
	if err != nil {
		return api.Check{Name: name, Detail: strings.TrimSuffix(err.Error()+"; "+remedy, "; ")}
	}
	return api.Check{Name: name, OK: true, Detail: found}
}
