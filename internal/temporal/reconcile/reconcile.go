// Package reconcile repairs what the database still holds open after its workflow is gone.
//
// A workflow that is cancelled cleans up after itself. One that is terminated, that fails, or that Temporal
// has lost takes no further step, so its run, goal, orchestration or follow-up would stay open for ever.
// The reconciler compares the open records with Temporal at intervals, and ends those. It also has the
// activities that a crash cut off retried at once.
//
// It is a loop in each server rather than a Temporal Schedule, since closing a run means ending a process on one host.
package reconcile

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/background"
)

const (
	sweepInterval = 10 * time.Second
	// checkTimeout bounds the calls about one record, so that an outage does not hold a sweep up for long.
	checkTimeout = 3 * time.Second
	// maxSuspects is how many runs can wait for an early check. Any more are left to the next sweep.
	maxSuspects = 256
)

// Runner ends the agents of this host.
type Runner interface {
	// Close ends a run's agent and its subagents, and saves the work. It calls suspect for each subagent that it waits for.
	Close(ctx context.Context, runID string, cause run.Ending, suspect func(runID string)) error
}

// Config is what a Reconciler works with.
type Config struct {
	Runs        *runs.Service
	Automations *automations.Service
	Runner      Runner
	// RevokeTokens revokes the forge tokens of ended runs that could not be revoked when those closed.
	RevokeTokens func(context.Context) error

	Temporal  client.Client
	Namespace string
	// Identity is this server's worker identity in Temporal: the host's name, a slash, and a part that is new at each start.
	Identity string
	// Restarted receives a value when Temporal has come back from a crash. It may be nil.
	Restarted <-chan struct{}
}

// Reconciler is one host's reconciler.
type Reconciler struct {
	config   Config
	suspects chan string

	// checking is held during the check of a run, and guards temporalRestartedAt.
	// Two checks at once could both have the same activity retried.
	checking            sync.Mutex
	temporalRestartedAt time.Time

	// closing holds the ids of the runs that are being closed in the background.
	closing sync.Map
	tasks   sync.WaitGroup
}

// New returns a Reconciler that does nothing until Run is called.
func New(config Config) *Reconciler {
	return &Reconciler{config: config, suspects: make(chan string, maxSuspects)}
}

// Suspect has a run checked now, rather than at the next sweep. It never blocks.
func (c *Reconciler) Suspect(runID string) {
	select {
	case c.suspects <- runID:
	default:
	}
}

// Run sweeps at once and then at intervals. It returns when ctx has ended and all that it started has stopped.
func (c *Reconciler) Run(ctx context.Context) {
	defer c.tasks.Wait()

	sweepRunsNow := make(chan struct{}, 1)
	for _, loop := range []background.Loop{
		{Name: "reconciling runs", Step: c.sweepRuns, Interval: sweepInterval, RetryInterval: time.Second, Wake: sweepRunsNow},
		{Name: "reconciling goals, orchestrations and follow-ups", Step: c.sweepAutomations, Interval: sweepInterval},
		{Name: "revoking the tokens of ended runs", Step: c.config.RevokeTokens, Interval: sweepInterval},
	} {
		c.tasks.Go(func() { loop.Run(ctx) })
	}

	failures := background.FailureLog{Name: "checking a run whose workflow may be gone"}
	for {
		select {
		case <-ctx.Done():
			return
		case runID := <-c.suspects:
			failures.Report(ctx, c.checkRun(ctx, runID))
		case <-c.config.Restarted:
			c.noteTemporalRestart(time.Now())
			select {
			case sweepRunsNow <- struct{}{}:
			default: // A sweep is due already.
			}
		}
	}
}

func (c *Reconciler) noteTemporalRestart(at time.Time) {
	c.checking.Lock()
	defer c.checking.Unlock()
	c.temporalRestartedAt = at
}
