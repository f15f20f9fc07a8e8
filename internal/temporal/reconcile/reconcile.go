// Package reconcile keeps the database and Temporal in step. It closes the runs, goals, orchestrations
// and follow-ups whose workflow is gone, and hurries on the activities that a crash has cut off.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/runner"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	sweepInterval = 10 * time.Second
	checkTimeout  = 3 * time.Second
)

// Config is what a Reconciler works with.
type Config struct {
	Runs        *runs.Service
	Automations *automations.Service
	Runner      *runner.Runner
	Forge       *forgeauth.Service
	Host        string
	Temporal    client.Client
	Namespace   string
	// Identity is this server's in Temporal. Earlier servers of this host had other ones that also began with the host's name.
	Identity string
	// Restarted fires when Temporal is known to have come back from a crash. It may be nil.
	Restarted <-chan struct{}
}

// Reconciler looks after this host's open runs, and those that have none.
type Reconciler struct {
	Config
	suspects chan string
	// restart is when Temporal last came back.
	restart time.Time
	// busy holds the names of the tasks that are under way.
	busy  sync.Map
	tasks sync.WaitGroup
	// revoking and settling are each used by one background task at a time.
	revoking, settling background.FailureLog
}

// New returns a Reconciler that does nothing until it is Run.
func New(config Config) *Reconciler {
	return &Reconciler{
		Config: config, suspects: make(chan string, 256),
		revoking: background.FailureLog{Name: "revoking the tokens of ended runs"},
		settling: background.FailureLog{Name: "reconciling goals, orchestrations and follow-ups"},
	}
}

// Suspect has a run looked at now, and not only by the next sweep.
func (c *Reconciler) Suspect(runID string) {
	select {
	case c.suspects <- runID:
	default:
	}
}

// Run sweeps at once and then at intervals, until ctx ends.
func (c *Reconciler) Run(ctx context.Context) {
	defer c.tasks.Wait()
	sweep := time.NewTimer(0)
	defer sweep.Stop()
	reconciling := background.FailureLog{Name: "reconciling runs"}
	for {
		select {
		case <-ctx.Done():
			return
		case runID := <-c.suspects:
			if err := c.check(ctx, runID); err != nil {
				reconciling.Report(ctx, err)
			}
		case <-c.Restarted:
			c.restart = time.Now()
			sweep.Reset(0)
		case <-sweep.C:
			err := c.sweep(ctx)
			reconciling.Report(ctx, err)
			if err != nil {
				sweep.Reset(time.Second)
			} else {
				sweep.Reset(sweepInterval)
			}
		}
	}
}

// aside does a slow task in the background, unless one of that name is still under way.
func (c *Reconciler) aside(name string, task func()) {
	if _, busy := c.busy.LoadOrStore(name, true); !busy {
		c.tasks.Go(func() {
			defer c.busy.Delete(name)
			task()
		})
	}
}

func (c *Reconciler) sweep(ctx context.Context) error {
	c.aside("revoke", func() { c.revoking.Report(ctx, c.Forge.Revoke(ctx, "")) }) // what fails stays on record for the next sweep
	c.aside("unattended", func() { c.settling.Report(ctx, c.sweepUnattended(ctx)) })
	open, err := c.Runs.DB.OpenRuns(ctx)
	for _, r := range open {
		err = errors.Join(err, c.check(ctx, r.ID))
	}
	return err
}

func (c *Reconciler) check(life context.Context, runID string) error {
	ctx, cancel := context.WithTimeout(life, checkTimeout)
	defer cancel()
	r, err := c.Runs.DB.Run(ctx, runID)
	if err != nil || r.Closed() || !c.mine(r) {
		return err
	}
	// The starter is looked at before the workflow, which could otherwise start between the two looks.
	expected, starter, err := c.willStart(ctx, r)
	if err != nil {
		return err
	}
	described, err := c.describe(ctx, r.WorkflowID)
	switch {
	case err != nil || (described == nil && expected):
		return err
	case running(described):
		return c.hurry(ctx, described)
	}
	c.aside("close "+r.ID, func() {
		if err := c.close(life, r, causeOf(cmp.Or(described, starter))); err != nil && life.Err() == nil {
			slog.Error("a run whose workflow is gone could not be closed yet", "run", r.ID, "error", err)
		}
	})
	return nil
}

func (c *Reconciler) mine(r run.Run) bool {
	return r.Host == "" || r.Host == c.Host || r.HostLost
}

// willStart reports whether the relay, or a parent, is still to start the run's workflow. It also returns that parent.
func (c *Reconciler) willStart(ctx context.Context, r run.Run) (will bool, parent *description, err error) {
	switch {
	case r.Execution != (run.Execution{}):
	case r.Starter != "":
		parent, err = c.describe(ctx, r.Starter)
		will = running(parent) && r.StoppedBy == ""
	default:
		will, err = c.Runs.DB.InOutbox(ctx, store.OutboxMessage{RunID: r.ID, Kind: store.StartRunWorkflow})
	}
	return will, parent, err
}

func (c *Reconciler) close(ctx context.Context, r run.Run, cause run.Ending) (err error) {
	// The log is read again, since the workflow may have provisioned, or closed the run, just before it ended.
	if r, err = c.Runs.DB.Run(ctx, r.ID); err != nil || r.Closed() || !c.mine(r) {
		return err
	}
	slog.Info("closing a run whose workflow is gone", "run", r.ID)
	if r.Host != "" && !r.HostLost {
		if err := c.Runner.Close(ctx, r.ID, cause, c.Suspect); err != nil {
			return err
		}
	}
	_, err = c.Runs.Finalize(ctx, runs.Closure{RunID: r.ID, Ending: cause})
	return err
}
