package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/driver"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
)

// Launch starts a run's agent unless it has been started already, and returns once the agent has exited and the run has its Ending.
// It reports the agent's progress to heartbeat meanwhile.
//
// When ctx ends, Launch stops waiting, but the agent goes on, and so does its attachment, which looks after it.
func (rn *Runner) Launch(ctx context.Context, runID string, heartbeat func(driver.Progress)) error {
	return rn.attach(runID).wait(ctx, heartbeat)
}

// launchAndDrive takes the run from wherever it stands to its Ending: it starts the agent unless that has been done, and drives it
// until it exits. It returns a *run.Failure if the run cannot go on, and any other error if it is worth calling again.
func (a *attachment) launchAndDrive(ctx context.Context) error {
	rn := a.runner
	r, err := rn.db.Run(ctx, a.runID)
	if err != nil {
		return fmt.Errorf("read the run: %w", err)
	}
	r, err = rn.endIfPowerWasCut(ctx, r)
	if err != nil {
		return err
	}
	started := shim.Started(a.folder.shim())
	switch {
	case !r.May(run.OpActOnHost):
		// The run was closed, or taken from this host, while the host was away. Its agent may still be here.
		return a.discardAgent(ctx)
	case r.Ending != nil:
		return nil
	case !started && !r.May(run.OpRunAgent):
		return a.endRun(ctx, r.Interruption())
	case !started && r.Status == run.Running:
		return run.Failf(run.ProcessLost, "The agent's process and its journal are gone: the host must have restarted.")
	}

	plan, r, err := rn.models.PlanFor(ctx, r)
	if invalid, ok := errors.AsType[*run.InvalidError](err); ok {
		// The run has no usable credential. Only the user can change that, so there is no point in trying again.
		return &run.Failure{Family: run.Unknown, Code: invalid.Code, Message: invalid.Message}
	}
	if err != nil {
		return fmt.Errorf("find the run's credential: %w", err)
	}
	b, err := rn.loadOrCreateBrief(ctx, r, plan, started)
	if err != nil {
		return err
	}
	if a.gateway == nil {
		a.gateway, err = rn.openGateway(ctx, r, b, plan)
		if err != nil {
			return launchFailure(ctx, err)
		}
	}
	if !started {
		if err := rn.spawn(ctx, r, b, a.gateway.secrets); err != nil {
			return launchFailure(ctx, err)
		}
	}
	a.showToDiskWatch(r, b, started)
	return a.drive(ctx, r, b)
}

// drive connects to the agent's shim, and has the driver conduct the agent until it exits or the disk watcher asks for it to be killed.
func (a *attachment) drive(ctx context.Context, r run.Run, b brief) error {
	ctx, cancel := a.untilKillRequested(ctx)
	defer cancel()
	conn, err := shim.Attach(a.folder.shim())
	if err != nil {
		return fmt.Errorf("connect to the agent's shim: %w", err)
	}
	defer conn.Close()
	rn := a.runner
	checkpoints := &checkpointer{runner: rn, run: r, root: b.Policy.Alias.Inside(rn.trees.Root(r.SpaceID))}
	defer checkpoints.close()
	config := driver.Config{
		DB:      rn.db,
		RunID:   r.ID,
		Conn:    conn,
		Codec:   rn.adapters[r.Adapter].Codec(b.Launch),
		Opening: b.Opening,
		Task:    b.Task,
		Compose: func(ctx context.Context, message run.Message) (adapter.Message, error) {
			return rn.compose(ctx, r, b, message)
		},
		Hooks:         a.hooksFor(r, b),
		Session:       b.Session,
		SteersMidTurn: b.SteersMidTurn,
		Guard:         a.gateway.guard,
		GatewayWait:   a.gateway.waitingFor,
		OutputLimit:   rn.host.Limits.For(r).Output,
		OnProgress:    a.reportProgress,
	}
	// A subagent that only reads has its parent's files.
	if len(b.Trees) > 0 && (!r.Aside() || !r.ReadOnly()) {
		config.Checkpoint = checkpoints.take
	}
	// A goal's check is run when its agent declares it complete.
	if r.CheckCommand() != "" && r.GoalID == "" {
		config.Check = func(ctx context.Context) (string, error) { return rn.checkForAgent(ctx, r.ID) }
	}
	if r.Terms.Playback != nil {
		config.Recording = a.gateway.tape
		config.PastSteers = a.gateway.original.Steers
	}
	return driver.Drive(ctx, config)
}

// launchFailure turns an error of this host into the run's failure. It makes two exceptions, after which the launch
// is tried again: the server is merely stopping, or the disk is full for now.
func launchFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if durable.IsDiskFull(err) {
		return err
	}
	return run.Failf(run.SandboxInfrastructure, "The agent could not be launched: %v", err)
}
