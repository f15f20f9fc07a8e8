// Package diskwatch keeps runs from filling the disk of the data folder.
//
// It does two things. It holds each run to its own disk limit (limit.go). And when the disk as a whole is nearly full,
// it makes room, if need be by ending the runs that are filling it (shortage.go).
package diskwatch

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

const (
	// PollInterval is how often the free space is read, which takes one system call.
	// Walking a run's folders costs far more, and happens only after the free space has fallen.
	PollInterval = 250 * time.Millisecond
	// killTimeout bounds the wait for killed agents, so that a shim which hangs cannot keep the reserve from all other runs.
	killTimeout = 5 * time.Second
)

// Agent is a running agent, as the watcher sees it.
type Agent struct {
	RunID string
	// SpaceDir is the folder of the agent's space, and TempDir the agent's own folder for temporary files.
	SpaceDir, TempDir string
	// Started is when the agent was started, by the clock that dates its files.
	Started time.Time
	// Limit is how many bytes the run may write. Zero means no limit.
	Limit int64
	// Adopted is set if an earlier server started the agent, so that nobody has watched what it wrote so far.
	Adopted bool
	// Subagent is set if the agent works in its parent's space, and so counts as part of the parent's run.
	Subagent bool
	// PID returns the process id of the agent's sandbox, or 0 if that is unknown.
	PID func(context.Context) int
	// Kill asks for the agent to be killed and its run to fail with cause. It does not wait: Killed is closed once the agent is dead.
	Kill   func(cause *run.Failure)
	Killed <-chan struct{}
}

// Runner is what the watcher needs from the runner of this host's agents.
type Runner interface {
	// LiveAgents lists the agents that are running. It returns the same pointer for an agent each time.
	LiveAgents() []*Agent
	// WarnOfDiskLimit passes a warning on to a run's agent.
	WarnOfDiskLimit(ctx context.Context, runID, warning string) error
}

// Config is what a Watcher works with.
type Config struct {
	// Dir is the data folder.
	Dir    string
	Runner Runner
	// Reserve is the disk space that is held back for when the disk runs out.
	Reserve *disk.Reserve
	// DropSpareTrees starts to delete the worktrees that were made ahead of need.
	DropSpareTrees func()
}

// Watcher watches one disk. Only the goroutine that calls Run uses its fields.
type Watcher struct {
	config Config
	// free is the free space at the last reading. The disk counts as nearly full when that is below floor.
	free, floor uint64
	// blameSince is when the disk last had twice its floor free, or a run was last ended for filling it.
	// Only what was written later is blamed for a shortage.
	blameSince time.Time
	// relieved is set once the watcher has acted on the present shortage, and freeAfterRelief is the free space that it left.
	relieved        bool
	freeAfterRelief uint64
	// usage has an entry for each space with a live agent, by the space's folder.
	usage map[string]*runUsage
}

// New returns a watcher, which does nothing until Run is called.
func New(config Config) *Watcher {
	return &Watcher{config: config}
}

// Run watches the disk until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	background.Loop{Name: "the watch on the disk", Interval: PollInterval, FixedRate: true, Step: w.poll}.Run(ctx)
}

// poll reads the free space once, and acts on what it finds.
func (w *Watcher) poll(ctx context.Context) error {
	now := time.Now()
	freeBefore := w.free
	if err := w.readFree(); err != nil {
		return err
	}
	var lost uint64
	if w.free < freeBefore {
		lost = freeBefore - w.free
	}
	w.trackRuns(lost)

	switch {
	case w.free >= 2*w.floor:
		w.blameSince = now
		w.relieved = false
	case w.free < w.floor && w.shortageIsNewOrWorse():
		if err := w.relieveShortage(ctx); err != nil {
			return err
		}
	}
	if err := w.enforceLimits(ctx); err != nil {
		return err
	}
	if err := w.config.Reserve.Refill(); err != nil {
		return fmt.Errorf("refill the reserve: %w", err)
	}
	return nil
}

func (w *Watcher) readFree() error {
	free, total, err := disk.Room(w.config.Dir)
	if err != nil {
		return fmt.Errorf("measure the disk of %s: %w", w.config.Dir, err)
	}
	w.free = free
	w.floor = disk.Floor(total)
	return nil
}

// endRun kills a run's agent and its subagents, and deletes their temporary files. The worktrees stay as they are.
func endRun(ctx context.Context, usage *runUsage, cause *run.Failure) {
	usage.ended = true
	for _, agent := range usage.agents {
		slog.Warn("ending a run for its use of the disk", "run", agent.RunID, "cause", cause.Message)
		agent.Kill(cause)
	}
	ctx, cancel := context.WithTimeout(ctx, killTimeout)
	defer cancel()
	for _, agent := range usage.agents {
		select {
		case <-agent.Killed:
			emptyFolder(agent.TempDir)
		case <-ctx.Done():
		}
	}
}

// emptyFolder deletes what it can in a folder that an agent has written to. It follows no symbolic link out of the folder.
func emptyFolder(dir string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer root.Close()
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		_ = root.RemoveAll(entry.Name()) // What cannot be deleted now is deleted with the space.
	}
}

// describeWrites puts a measurement into words, for a message to the agent or the user.
func describeWrites(writes disk.Writes) string {
	return fmt.Sprintf("%s; the largest file is %q, with %s", run.Size(writes.Bytes), run.Headline(writes.Largest, 200), run.Size(writes.LargestBytes))
}
