package driver

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// This file has the trees recorded after each tool call that may have changed them. That happens while the model thinks,
// and the next such call waits for it. So a checkpoint is stored before anything can change the files again, and a driver that
// finds such a call let through in the journal knows that all before it has been recorded.

// startDelay keeps the first checkpoint from slowing the agent's first request to its model, and spares it a run that ends at once.
const startDelay = 150 * time.Millisecond

// Checkpointer records the trees as they are after a step. It stores nothing if they have not changed, so it may be called again.
// session is the agent's id for its conversation. An error ends the driver.
type Checkpointer func(ctx context.Context, step int, session string) error

// checkpointState is what the journal says about checkpoints.
type checkpointState struct {
	// changes counts the calls that have returned, and may have changed the trees. lastChange is the highest step among them.
	changes, lastChange int
	// recorded counts how many of those are known to be recorded. It is -1 until the trees' first state is.
	recorded int
}

// checkpointJob is a checkpoint that is being taken.
type checkpointJob struct {
	*job[error]
	// covers is the count of changes that it records, and hurry ends the delay of the first.
	covers int
	hurry  context.CancelFunc
}

// mayChangeFiles reports whether a call can write. One whose action is unknown can.
func mayChangeFiles(action run.Action) bool {
	return action.Kind != run.ActionRead && action.Kind != run.ActionFetch
}

func (s *checkpointState) noteChange(step int) {
	s.changes++
	s.lastChange = max(s.lastChange, step)
}

// keepCheckpoints starts the checkpoint that is due, and reports whether the trees are recorded as they are.
func (d *driver) keepCheckpoints() (settled bool, err error) {
	if d.Checkpoint == nil {
		return true, nil
	}
	if running := d.checkpointing; running != nil {
		if d.tally.Calls > 0 {
			running.hurry()
		}
		if !running.finished() {
			return false, nil
		}
		d.checkpointing = nil
		if running.result != nil {
			return false, fmt.Errorf("store a checkpoint: %w", running.result)
		}
		d.recorded = max(d.recorded, running.covers)
	}
	if d.recorded >= d.changes {
		return true, nil
	}

	delay := startDelay
	if d.tally.Calls > 0 {
		delay = 0
	}
	step, session := d.lastChange, d.ready.Session
	waiting, hurry := context.WithTimeout(d.ctx, delay)
	d.checkpointing = &checkpointJob{covers: d.changes, hurry: hurry, job: startJob(&d.jobs, func(ctx context.Context) error {
		defer hurry()
		<-waiting.Done()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return d.Checkpoint(ctx, step, session)
	})}
	return false, nil
}

// finishCheckpoints records the trees as an agent that has exited left them, with the work of any call that was cut off.
// It does not for one that ran into a limit, whose files may fill the disk.
func (d *driver) finishCheckpoints(ctx context.Context) error {
	overLimit := d.run.Cutoff != nil && (d.run.Cutoff.Code == run.CodeLimit || d.run.Cutoff.Code == run.CodeDiskFull)
	if d.ready == nil || d.tally.Calls == 0 || overLimit {
		return nil
	}
	for _, call := range d.openCalls {
		if call.allowed && mayChangeFiles(call.action) {
			d.noteChange(call.step)
		}
	}
	for {
		if settled, err := d.keepCheckpoints(); settled || err != nil {
			return err
		}
		select {
		case <-d.checkpointing.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
