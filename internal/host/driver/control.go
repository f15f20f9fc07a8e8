package driver

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	// stopGrace is the time between SIGTERM and SIGKILL.
	stopGrace = 2 * time.Second
	// exitGrace is how long an agent that has finished may take to exit by itself.
	exitGrace = 3 * time.Second
)

// controls is what people and the gateway have asked of the run. It is read from the database, and read again at each notification.
type controls struct {
	run run.Run
	// queued are the messages that the agent has not confirmed yet.
	queued []run.Message
	// approvals are the requests and questions that wait for a person's answer.
	approvals []run.Approval
	// subagents are the run's open subagents.
	subagents []run.Run
	// asked holds the ids of the gates that were found to need a person's answer. They are not judged again until the controls change.
	asked map[string]bool
}

// loadControls reads the controls again. It returns store.ErrStale if the run has been closed behind the driver's back.
func (d *driver) loadControls(ctx context.Context) (err error) {
	// The run is read before the messages, so that a resume is never seen without the message that came with it.
	d.run, err = d.DB.Run(ctx, d.RunID)
	if err != nil {
		return fmt.Errorf("read the run: %w", err)
	}
	if d.run.Closed() {
		return store.ErrStale
	}
	d.queued, err = d.DB.QueuedMessages(ctx, d.run.ChainID)
	if err != nil {
		return fmt.Errorf("read the run's queued messages: %w", err)
	}
	d.subagents, err = d.DB.OpenSubagents(ctx, d.RunID)
	if err != nil {
		return fmt.Errorf("read the run's subagents: %w", err)
	}
	d.approvals, err = d.DB.PendingApprovals(ctx, d.RunID)
	if err != nil {
		return fmt.Errorf("read the run's pending approvals: %w", err)
	}
	d.asked = map[string]bool{}
	return nil
}

// endIfDue ends an agent that has been stopped, cut off or silent for too long. justEnded means that it decided so in this call.
//
// Ending takes two steps. The decision is journalled first, so that every later driver gives the same reason.
// Only when that note has been read back is the agent signalled.
func (d *driver) endIfDue() (justEnded bool, err error) {
	if d.finish != nil {
		if d.mayExitByItself() {
			return false, nil
		}
		return false, d.Conn.Stop(stopGrace)
	}
	if d.stopRequested() {
		return true, d.sendFinish(run.Ending{StoppedBy: d.run.StoppedBy})
	}
	if failure := d.reasonToFail(); failure != nil {
		return true, d.sendFinish(run.Ending{Failure: failure})
	}
	return false, nil
}

// stopRequested reports whether somebody has asked for the run to stop.
func (d *driver) stopRequested() bool {
	return d.run.Permission(run.OpRunAgent) == run.RefusedStopped
}

// mayExitByItself reports whether an agent that is being ended gets more time to exit without a signal.
// Only one that finished its work does, for a short while, and only if it is a kind of agent that ever exits by itself.
func (d *driver) mayExitByItself() bool {
	if d.interrupted() || d.stopRequested() || d.habits().Lingers {
		return false
	}
	return d.silence.Quiet < exitGrace
}

// reasonToFail returns why a running agent must be ended with a failure, or nil.
func (d *driver) reasonToFail() *run.Failure {
	if d.run.Permission(run.OpRunAgent) == run.RefusedCutOff {
		return d.run.Cutoff
	}
	if d.overLimit != nil {
		return d.overLimit
	}
	return d.watchdogFailure()
}

// sendFinish journals the decision to end the agent. An empty ending means that the agent's own result stands.
func (d *driver) sendFinish(ending run.Ending) error {
	return d.send("finish", note{Finish: &ending}, nil)
}
