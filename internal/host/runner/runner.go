// Package runner does a run's work on this host: it provisions the space,
// launches the agent and stays attached to it, and saves its work.
package runner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/price"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/driver"
	"github.com/dispatch/dispatch/internal/host/toolenv"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Config is the host's equipment.
type Config struct {
	Host string
	// Dir holds a folder for each run, and Shim is the path of dispatch-shim.
	Dir, Shim   string
	DB          *store.Store
	Runs        *runs.Service
	Automations *automations.Service
	Hosts       *hosts.Service
	Recall      *recall.Service
	Keys        *keyring.Keyring
	Forge       *forgeauth.Service
	// Network is how this host reaches packages.
	Network toolenv.Machine
	// OldCaches holds the package caches that the spaces of a workspace shared in format 1.
	OldCaches string
	// SaveInterval is how often a live run's work is shared with other hosts.
	SaveInterval time.Duration
	// Scratch holds what a setup command needs while it runs.
	Scratch  string
	Trees    *worktree.Manager
	Prices   *price.Table
	Adapters map[run.Adapter]adapter.Adapter
	// Box is nil when the host has no sandbox, and NoBox then says why.
	Box   *sandbox.Sandbox
	NoBox error
	// Unobserved leaves denied writes unreported.
	Unobserved bool
	// Reserve is the room that is held back for when the disk runs out.
	Reserve *disk.Reserve
	// Limits.For gives each run's limits.
	Limits run.HostLimits
	// Cgroup is the folder below which each run gets a cgroup, if the host has one to give.
	Cgroup string
	// UsageDir is where the shims tell each other what their runs use.
	UsageDir string
}

// Runner is safe for concurrent use.
type Runner struct {
	Config
	life   context.Context
	detach context.CancelFunc
	tasks  sync.WaitGroup
	// savesOwed is set when a save has found the disk full.
	savesOwed atomic.Bool

	mu          sync.Mutex
	attachments map[string]*attachment
}

// New returns a runner that is attached to nothing yet.
func New(config Config) *Runner {
	r := &Runner{Config: config, attachments: map[string]*attachment{}}
	r.Trees.Authorize, r.Trees.Setup = r.authorize, r.setup
	r.Trees.Claimed = metrics.Claimed
	r.life, r.detach = context.WithCancel(context.Background())
	return r
}

// Detach lets go of every agent. They go on, and wait for the next server.
func (h *Runner) Detach() {
	h.mu.Lock()
	h.detach()
	h.mu.Unlock()
	h.tasks.Wait()
	if err := h.Trees.FlushForGood(h.mayHaveAgents()); err != nil {
		slog.Error("the spaces could not be flushed to disk", "error", err)
	}
}

// Reattach picks up the agents that an earlier server left, without waiting for Temporal to ask.
func (h *Runner) Reattach(ctx context.Context) error {
	open, err := h.DB.OpenRuns(ctx)
	for _, r := range open {
		if r.Host == h.Host && shim.Started(h.folder(r.ID).shim()) {
			metrics.Reattached(r.ID)
			h.attach(r.ID)
		}
	}
	h.tasks.Go(h.endStrays)
	h.tasks.Go(h.flushAtIntervals)
	return err
}

// endStrays ends the agents whose runs were closed by other hosts while this one was away. Only an unclosed run's folder has a brief.
func (h *Runner) endStrays() {
	briefs, _ := filepath.Glob(h.folder("*").brief())
	for _, brief := range briefs {
		if r, err := h.DB.Run(h.life, filepath.Base(filepath.Dir(brief))); err == nil && r.Closed() {
			h.attach(r.ID)
		}
	}
}

// Launch starts a run's agent unless it has one, and returns once that has exited.
// The end of ctx only ends the wait: stopping an agent is Close's job.
func (h *Runner) Launch(ctx context.Context, runID string, beat func(driver.Pulse)) error {
	a := h.attach(runID)
	for {
		select {
		case pulse := <-a.pulses:
			beat(pulse)
		case <-a.done:
			return a.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close ends a run's agent if it is still there, with the given cause, and its subagents, and saves its work. It can be repeated.
// suspect is told of subagents that may have no workflow to close them.
func (h *Runner) Close(ctx context.Context, runID string, cause run.Ending, suspect func(runID string)) error {
	r, err := h.DB.Run(ctx, runID)
	if err != nil || r.Closed() || r.HostLost {
		return err
	}
	if r.Ending == nil {
		if err := h.interrupt(ctx, r, cause); err != nil {
			return err
		}
	}
	if err := h.Launch(ctx, runID, func(driver.Pulse) {}); err != nil {
		return err
	}
	if err := h.folder(runID).clear(); err != nil {
		slog.Warn("a run's folder could not be cleared", "run", runID, "error", err)
	}
	if err := h.Forge.Revoke(ctx, runID); err != nil {
		slog.Warn("a run's GitHub tokens are left for the next sweep", "run", runID, "error", err)
	}
	if err := h.Runs.Dismiss(ctx, r, suspect); err != nil || r.Subagent() {
		return err
	}
	if err := h.recheck(ctx, runID); err != nil {
		return err
	}
	return h.Save(ctx, r)
}

func (h *Runner) interrupt(ctx context.Context, r run.Run, cause run.Ending) error {
	if cause.StoppedBy == "" && cause.Failure == nil {
		cause.Failure = run.Failf(run.Unknown, "The run's workflow closed it before the agent had finished.")
	}
	return h.DB.Write(ctx, func(tx *store.Tx) error {
		tx.Notify(store.ControlTopic(r.ChainID))
		_, err := tx.UpdateRun(ctx, r.ID, func(r *run.Run) {
			r.StoppedBy, r.Cutoff = cmp.Or(r.StoppedBy, cause.StoppedBy), cmp.Or(r.Cutoff, cause.Failure)
		})
		return err
	})
}

// folder is where a run keeps its files. The sandbox sees only config and gateway, and can write to neither.
type folder string

func (h *Runner) folder(runID string) folder { return folder(filepath.Join(h.Dir, runID)) }

func (f folder) shim() string    { return filepath.Join(string(f), "shim") }
func (f folder) config() string  { return filepath.Join(string(f), "config") }
func (f folder) gateway() string { return filepath.Join(string(f), "gateway") }
func (f folder) git() string     { return filepath.Join(string(f), "git") }
func (f folder) socket() string  { return filepath.Join(f.gateway(), "socket") }
func (f folder) brief() string   { return filepath.Join(string(f), "brief.json") }

// clear leaves only the journal.
func (f folder) clear() error {
	return errors.Join(os.RemoveAll(f.config()), os.RemoveAll(f.git()), os.RemoveAll(f.gateway()), os.RemoveAll(f.brief()))
}
