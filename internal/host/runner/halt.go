package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/store"
)

// liveAgent is a started agent, as the disk watch sees it.
type liveAgent struct {
	runID string
	// root is the space's folder, and temp the agent's folder for temporary files.
	root, temp string
	// since is when the agent was started, by the clock that dates its files.
	since time.Time
	limit int64
	// adopted is set if an earlier server started it.
	adopted, subagent bool
	// pid returns that of the agent's sandbox, or 0.
	pid func(context.Context) int

	// halt has the agent killed, with a *run.Failure as the cause. Unlike a stop, that needs no write to the database or the journal
	// first, so it works on a full disk. halted ends when that is asked for, and killed is closed once it is done.
	halt   context.CancelCauseFunc
	halted context.Context
	killed chan struct{}
	// recorded is set once the cause is in the database. Only the attachment's goroutine uses it.
	recorded bool
}

func (h *Runner) liveAgents() (agents []*liveAgent) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range h.attachments {
		if agent := a.live.Load(); agent != nil {
			agents = append(agents, agent)
		}
	}
	return agents
}

// expose shows a started agent to the disk watch, once.
func (a *attachment) expose(r run.Run, b brief, adopted bool) {
	if a.live.Load() != nil {
		return
	}
	agent := &liveAgent{
		runID: r.ID, root: a.Trees.Root(r.SpaceID), temp: b.Policy.Temp, since: time.Now(), limit: int64(a.Limits.For(r).Disk),
		adopted: adopted, subagent: r.Subagent(), killed: make(chan struct{}), pid: a.pid,
	}
	if info, err := os.Stat(a.folder(r.ID).brief()); err == nil {
		agent.since = info.ModTime()
	}
	agent.halted, agent.halt = context.WithCancelCause(context.Background())
	a.live.Store(agent)
}

func (a *attachment) pid(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, diskPoll)
	defer cancel()
	r, _ := a.DB.Run(ctx, a.runID) // without it, only files that have a name are measured
	return r.PID
}

// untilHalted returns a context that also ends when a halt is asked for, unless that has been carried out.
func (a *attachment) untilHalted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	agent := a.live.Load()
	if agent.recorded {
		return ctx, cancel
	}
	stop := context.AfterFunc(agent.halted, cancel)
	return ctx, func() { stop(); cancel() }
}

// haltDue reports whether a halt has been asked for and is not complete.
func (a *attachment) haltDue() bool {
	agent := a.live.Load()
	return agent != nil && agent.halted.Err() != nil && !agent.recorded
}

// carryOutHalt kills the agent, and then records why. The next driver reads the journal to its end, and concludes with that cause.
func (a *attachment) carryOutHalt(ctx context.Context) error {
	agent := a.live.Load()
	select {
	case <-agent.killed:
	default:
		if err := killNow(a.folder(a.runID).shim()); err != nil {
			return fmt.Errorf("kill the agent: %w", err)
		}
		close(agent.killed)
	}
	cause, _ := errors.AsType[*run.Failure](context.Cause(agent.halted))
	err := a.DB.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.UpdateRun(ctx, a.runID, func(r *run.Run) { r.Cutoff = cmp.Or(r.Cutoff, cause) })
		if err != nil || r.Closed() || cause.Code != run.CodeLimit {
			return err
		}
		return tx.Append(ctx, a.runID, run.Event{Type: run.EventError, Code: run.CodeLimit, Name: string(run.ResourceDisk), Text: cause.Message})
	})
	if err != nil {
		return fmt.Errorf("record why the agent was killed: %w", err)
	}
	agent.recorded = true
	return nil
}

// killNow does not wait for the record of the exit, which a full disk holds up. It gives the processes a moment to go.
func killNow(shimDir string) error {
	conn, err := shim.Attach(shimDir)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := kill(conn); err != nil {
		return err
	}
	time.Sleep(diskPoll / 2)
	return nil
}
