package driver

import (
	"cmp"
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	// stopGrace is the time between SIGTERM and SIGKILL.
	stopGrace = 2 * time.Second
	// exitGrace is how long an agent that has finished may take to exit.
	exitGrace = 3 * time.Second
)

// controls is what people, and the gateway, have asked of the run.
type controls struct {
	run       run.Run
	queued    []run.Message
	approvals []run.Approval
	// subagents are the open ones.
	subagents []run.Run
	// asked holds the gates that wait for a human.
	asked map[string]bool
}

func (d *driver) loadControls(ctx context.Context) (err error) {
	// The run is read first, so that a resume is never seen without the message that came with it.
	if d.run, err = d.DB.Run(ctx, d.RunID); err != nil {
		return err
	}
	if d.run.Closed() {
		return store.ErrStale
	}
	if d.queued, err = d.DB.QueuedMessages(ctx, d.run.ChainID); err != nil {
		return err
	}
	if d.subagents, err = d.DB.OpenSubagents(ctx, d.RunID); err != nil {
		return err
	}
	d.asked = map[string]bool{}
	d.approvals, err = d.DB.PendingApprovals(ctx, d.RunID)
	return err
}

// interrupt ends an agent that has not finished by itself, if there is cause.
func (d *driver) interrupt() (acted bool, err error) {
	if d.finish != nil {
		if d.interrupted() || d.counted.Quiet >= exitGrace || d.habits().Lingers || d.run.StoppedBy != "" {
			return false, d.Conn.Stop(stopGrace)
		}
		return false, nil
	}
	if d.run.StoppedBy != "" {
		return true, d.end(run.Ending{StoppedBy: d.run.StoppedBy})
	}
	if failure := cmp.Or(d.run.Cutoff, d.overLimit, d.overdue()); failure != nil {
		return true, d.end(run.Ending{Failure: failure})
	}
	return false, nil
}

func (s *state) interrupted() bool {
	return s.finish != nil && (s.finish.StoppedBy != "" || s.finish.Failure != nil)
}

func (d *driver) end(ending run.Ending) error {
	return d.send("finish", note{Finish: &ending}, nil)
}

// act does the first thing that is due. What it did comes back through the journal before the next act.
func (d *driver) act(ctx context.Context) (acted bool, err error) {
	settled := d.idle != nil && len(d.untaken) == 0
	switch {
	case d.interrupted():
		return false, nil
	case d.finish != nil:
		return false, d.Conn.CloseStdin()
	case len(d.writes) > 0:
		return true, d.send(d.writes[0].key, note{}, d.writes[0].line)
	case d.yielding && len(d.gates) > 0:
		return true, d.withdraw(d.gates[0])
	case settled && (d.idle.Failure != nil || d.ready == nil):
		return true, d.end(run.Ending{})
	case d.idle != nil && d.idle.Failure != nil:
		return true, d.end(run.Ending{Failure: d.idle.Failure})
	case d.ready == nil:
		return false, nil
	case !d.sent[messageKey(d.Opening.ID)]:
		return true, d.say(d.Opening, nil)
	case d.loops.cycle().rounds >= incidentRounds && !d.sent[loopIncidentKey]:
		return true, d.reportLoop(ctx)
	}
	switch steer, event := d.nextSteer(); {
	case event != nil && (settled || d.SteersMidTurn):
		return true, d.say(steer, event)
	case event != nil && d.mayYield():
		return true, d.send("yield "+d.gates[0].ID, note{Command: &adapter.Command{Yield: true}}, nil)
	case settled:
		return true, d.nudgeOrFinish(ctx)
	}
	return d.answerGate(ctx)
}
