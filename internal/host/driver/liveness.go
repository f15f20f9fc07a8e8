package driver

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
)

// liveStatus is the part of a run's log that the driver keeps up to date while the agent runs.
type liveStatus struct {
	liveness   run.Liveness
	waitingFor string
	paused     bool
	// denied is the number of denied tool calls. A change of it has their list written again.
	denied int
}

// publishStatus writes the run's live status to its log, if that has changed and the agent has started.
func (d *driver) publishStatus(ctx context.Context) error {
	status := liveStatus{liveness: d.liveness(), waitingFor: d.waitingFor(), paused: d.paused(), denied: len(d.denied)}
	if status == d.published || d.pid == 0 {
		return nil
	}
	d.published = status
	return runs.RecordAgentState(ctx, d.DB, d.RunID, runs.AgentState{
		Liveness:   status.liveness,
		WaitingFor: status.waitingFor,
		Held:       status.paused,
		Denied:     d.denied,
	})
}

func (d *driver) liveness() run.Liveness {
	switch {
	case len(d.approvals) > 0 || d.paused():
		return run.Blocked
	case d.quietFor() >= d.silenceLimit()/2:
		return run.Stalled
	case d.loops.longestCycle().rounds >= warnRounds:
		return run.Looping
	case d.productive:
		return run.Productive
	default:
		return run.Alive
	}
}

// waitingFor names what is holding the agent up through no fault of its own, or returns "". The watchdog does not count such time.
func (d *driver) waitingFor() string {
	switch {
	case d.paused():
		return "a resume: paused by " + d.run.PausedBy
	case len(d.approvals) > 0:
		oldest := d.approvals[0]
		if oldest.Action == nil { // It is a question, and not a request to do something.
			return "an answer to " + run.ShortID(oldest.ID) + ": " + oldest.Headline()
		}
		return "approval " + run.ShortID(oldest.ID) + ": " + oldest.Headline()
	case d.startingService != "":
		return "the service " + d.startingService + " to start"
	case len(d.subagents) == 1:
		return "the subagent " + run.ShortID(d.subagents[0].ID)
	case len(d.subagents) > 1:
		return fmt.Sprintf("%d subagents", len(d.subagents))
	default:
		return d.GatewayWait()
	}
}

// paused reports whether a pause that was asked for has taken hold. That is when nothing of the run is at work any more,
// and the agent waits at a gate, at the gateway, for a person, or for subagents that are paused too.
func (d *driver) paused() bool {
	if d.run.May(run.OpCallTool) {
		return false
	}
	for _, subagent := range d.subagents {
		if subagent.Status == run.Running && !subagent.Paused {
			return false
		}
	}
	for _, call := range d.openCalls {
		// These two tools do no work of their own. They wait for a person, or for a subagent.
		onlyWaits := call.name == run.ToolAskUser || call.name == run.ToolTask
		if call.allowed && !onlyWaits {
			return false
		}
	}
	return len(d.gates) > 0 || len(d.approvals) > 0 || len(d.subagents) > 0 || d.GatewayWait() != ""
}
