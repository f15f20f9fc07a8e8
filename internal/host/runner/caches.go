package runner

import (
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/egress"
	"github.com/dispatch/dispatch/internal/worktree"
)

// proxyHost is how a run's proxy reaches the network. An agent that a format-1 server started does not
// trust the proxy's certificate, so its tunnels are left alone.
func (h *Runner) proxyHost(b brief) egress.Host {
	host := h.Network.Host
	if !b.OwnCache {
		host.Authority = nil
	}
	return host
}

// checkCache returns the package caches for a goal's check, which has no network and so needs those that the agent filled.
func (h *Runner) checkCache(r run.Run, space worktree.Space) (string, error) {
	if _, err := os.Stat(space.Cache()); err != nil {
		// Each launch makes the space's own, so this run's agent was started by a format-1 server.
		shared := filepath.Join(h.OldCaches, r.WorkspaceID)
		if _, err := os.Stat(shared); err == nil {
			return shared, nil
		}
	}
	return space.Cache(), os.MkdirAll(space.Cache(), 0o700)
}
