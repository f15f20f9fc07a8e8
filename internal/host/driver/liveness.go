package driver

import (
	"context"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
)

// view is the part of the run log that the driver keeps current.
type view struct {
	liveness   run.Liveness
	waitingFor string
	paused     bool
	denied     int
}

func (d *driver) show(ctx context.Context) error {
	v := view{liveness: d.liveness(), waitingFor: d.waitingFor(), paused: d.paused(), denied: len(d.denied)}
	if v == d.shown || d.pid == 0 {
		return nil
	}
	d.shown = v
	_, err := d.DB.UpdateRun(ctx, d.RunID, func(r *run.Run) {
		r.Liveness, r.WaitingFor, r.DeniedActions = v.liveness, v.waitingFor, slices.Concat(d.denied, r.Refusals)
		r.Paused = v.paused && r.PausedBy != ""
	})
	return err
}

func (d *driver) liveness() run.Liveness {
	quiet, limit := d.quietFor()
	switch {
	case len(d.approvals) > 0 || d.paused():
		return run.Blocked
	case quiet >= limit/2:
		return run.Stalled
	case d.loops.cycle().rounds >= warnRounds:
		return run.Looping
	case d.productive:
		return run.Productive
	default:
		return run.Alive
	}
}

// waitingFor names what holds the agent up through no fault of its own.
func (d *driver) waitingFor() string {
	switch {
	case d.paused():
		return "a resume: paused by " + d.run.PausedBy
	case len(d.approvals) > 0:
		a := d.approvals[0]
		if a.Action == nil {
			return "an answer to " + run.ShortID(a.ID) + ": " + a.Headline()
		}
		return "approval " + run.ShortID(a.ID) + ": " + a.Headline()
	case len(d.subagents) == 1:
		return "the subagent " + run.ShortID(d.subagents[0].ID)
	case len(d.subagents) > 1:
		return fmt.Sprint(len(d.subagents), " subagents")
	default:
		return d.Holding()
	}
}

// paused reports whether a pause has taken hold: the agent waits at a gate, at the gateway, for a human or
// for subagents that are paused too, and no tool that was let through is still at work.
func (d *driver) paused() bool {
	if d.run.PausedBy == "" || slices.ContainsFunc(d.subagents, func(child run.Run) bool { return child.Status == run.Running && !child.Paused }) {
		return false
	}
	for _, call := range d.calls {
		if call.allowed && call.name != run.ToolAskUser && call.name != run.ToolTask {
			return false
		}
	}
	return len(d.gates)+len(d.approvals)+len(d.subagents) > 0 || d.Holding() != ""
}
