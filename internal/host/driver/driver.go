// Package driver conducts a running agent, whatever its adapter. It turns the agent's journal into stored events, and it applies
// the run's controls: messages, approvals, pauses, stops and the watchdog.
//
// Two rules let a new driver take over at any moment, without losing or repeating anything. All that a driver knows about the agent
// it learns by reading the journal from its start (state.go). And all that it does, it does by sending the shim a note under a key,
// which the shim accepts only once and adds to the journal (send in actions.go). So the driver learns even of its own actions by
// reading them back.
//
// driver.go has the main loop, commit.go stores what was read, actions.go decides what to do next, and ending.go works out how the run ended.
package driver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/hook"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/store"
)

// One batch of the journal, which is stored in one transaction, has at most this many records and about this many bytes.
const (
	maxBatchRecords = 1000
	maxBatchBytes   = 4 << 20
)

// Conn is what the driver uses of a *shim.Conn.
type Conn interface {
	Next() (journal.Record, bool, error)
	Wake() <-chan struct{}
	Send(key string, note, line []byte) error
	CloseStdin() error
	Stop(grace time.Duration) error
}

// Config says which agent to drive, and how.
type Config struct {
	DB    *store.Store
	RunID string
	// Conn is the connection to the agent's shim, and Codec translates the agent's wire protocol.
	Conn  Conn
	Codec adapter.Codec
	// Opening is the agent's first message. It carries the run's task.
	Opening adapter.Message
	// Task is that task as the user wrote it.
	Task string
	// Compose returns what the agent is sent for a later message from a person. If it is nil, that is the message's text.
	Compose func(context.Context, run.Message) (adapter.Message, error)
	// Hooks is nil if the repos have none, or if the agent runs them itself.
	Hooks Hooks
	// Checkpoint is nil for a run that takes none.
	Checkpoint Checkpointer
	// Check runs the run's check, and returns a report if that has failed. It is nil for a run that has none.
	Check func(context.Context) (failure string, err error)
	// Recording and PastSteers are set for a replay.
	Recording  Recording
	PastSteers []run.PastSteer
	// Session is stored, with the agent's own id for it, once the agent has taken the opening.
	Session run.Session
	// SteersMidTurn is set if the agent takes a new message while it is in the middle of a turn.
	SteersMidTurn bool
	// Guard judges the agent's tool calls.
	Guard *approval.Guard
	// OutputLimit is how much the agent may print. Zero means no limit.
	OutputLimit run.Size
	// GatewayWait says why the gateway is keeping the agent's model calls waiting, such as for a rate limit. It returns "" if it is not.
	GatewayWait func() string
	// OnProgress is called on each tick of the watchdog at which the run's Progress has changed. It must not block.
	OnProgress func(Progress)
}

// Progress is how far a run has got. It is the payload of the heartbeats of the run's Launch activity.
type Progress struct {
	// Seq is the number of the run's last stored event.
	Seq int64 `json:"seq"`
	// LastOutput is when the agent last printed something other than debug output.
	LastOutput time.Time `json:"lastOutput,omitzero"`
}

type driver struct {
	Config
	// state comes from the journal, and controls from the database.
	*state
	controls

	// stored is how much of the journal, and how many events, the database has.
	stored store.Progress
	// published and reported are what this driver last wrote to the run's log, and last passed to OnProgress.
	published liveStatus
	reported  Progress

	jobs
	checkpointing *checkpointJob
	checking      *checkJob
	// hookJobs holds the hooks that are running, or whose outcome is still needed, by a key for their occasion.
	hookJobs map[string]*job[hook.Outcome]
	// hookSteers is what hooks have said, and the agent has yet to be told.
	hookSteers []steer
}

// Drive conducts an agent until it has exited and the run's Ending is stored, and then returns nil.
// After an error, or the end of ctx, the agent goes on, and another call of Drive can take over.
func Drive(ctx context.Context, config Config) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	d := &driver{Config: config, jobs: jobs{ctx: ctx, jobFinished: make(chan struct{}, 1)}, hookJobs: map[string]*job[hook.Outcome]{}}
	defer d.running.Wait()
	defer cancel()

	d.run, err = d.DB.Run(ctx, d.RunID)
	if err != nil {
		return fmt.Errorf("read the run: %w", err)
	}
	controlsChanged, stopWatching := d.DB.Watch(store.ControlTopic(d.run.ChainID), store.SubagentsTopic(d.RunID))
	defer stopWatching()
	d.stored, err = d.DB.Progress(ctx, d.RunID)
	if err != nil {
		return fmt.Errorf("read how much of the journal is stored: %w", err)
	}
	d.state = newState(d.Codec, d.stored.Offset)
	d.output.Limit = d.OutputLimit
	if place := d.Guard.Place; place.ReadOnly {
		d.readOnlyTrees = place.Roots
	}
	if err := d.followUntilExit(ctx, controlsChanged); err != nil {
		return err
	}
	if err := d.finishCheckpoints(ctx); err != nil {
		return err
	}
	return d.recordEnding(ctx)
}

// followUntilExit is the main loop. It takes a step whenever the journal grows, a job ends, the controls change, or the watchdog ticks.
func (d *driver) followUntilExit(ctx context.Context, controlsChanged <-chan struct{}) error {
	// The watchdog counts each tick as a whole interval, so the first one must not come any sooner than that.
	ticker := time.NewTimer(d.tickInterval() + d.untilNextTick())
	defer ticker.Stop()
	if err := d.loadControls(ctx); err != nil {
		return err
	}
	for {
		again, err := d.step(ctx)
		if err != nil {
			return err
		}
		if d.exit != nil {
			return nil
		}
		// Even with more to read, pass through the select, so that a flood of output cannot starve the controls and the watchdog.
		journalGrew := d.Conn.Wake()
		if again {
			journalGrew = alwaysReady
		}
		select {
		case <-journalGrew:
		case <-d.jobFinished:
		case <-controlsChanged:
			err = d.loadControls(ctx)
		case <-ticker.C:
			ticker.Reset(d.untilNextTick())
			err = d.tick(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// alwaysReady is a closed channel, so a receive from it never blocks.
var alwaysReady = func() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// step reads and stores the next batch of the journal. If that was all of it, step takes the one action that is due.
// again means that the next step should follow without waiting.
func (d *driver) step(ctx context.Context) (again bool, err error) {
	behind, err := d.readBatch()
	if err != nil {
		return false, err
	}
	if d.Recording != nil {
		d.Recording.NoteStep(d.tally.Calls)
	}
	if err := d.commitBatch(ctx); err != nil {
		return false, err
	}
	if d.exit != nil {
		return false, nil
	}

	// Other actions wait until the driver has caught up with the journal. Ending the agent does not,
	// since an agent that floods its output must still be stoppable.
	justEnded, err := d.endIfDue()
	if err != nil {
		return false, err
	}
	mustEnd := justEnded || d.interrupted() || d.stopRequested()
	if behind && mustEnd {
		return true, d.stopDespiteBacklog()
	}
	if behind || justEnded {
		return true, nil
	}

	acted, err := d.act(ctx)
	if err != nil {
		return false, err
	}
	if acted {
		return true, nil
	}
	return false, d.publishStatus(ctx)
}

// readBatch applies the next records of the journal to the state. behind means that the batch is full, and more may be waiting.
func (d *driver) readBatch() (behind bool, err error) {
	for records, size := 0, 0; records < maxBatchRecords && size < maxBatchBytes; records++ {
		record, found, err := d.Conn.Next()
		if errors.Is(err, shim.ErrLost) {
			d.exit = &journal.Exit{}
			d.shimLost = true
			return false, nil
		}
		if err != nil {
			return false, fmt.Errorf("read the journal: %w", err)
		}
		if !found {
			return false, nil
		}
		if err := d.apply(record); err != nil {
			return false, err
		}
		if d.exit != nil {
			return false, nil
		}
		size += len(record.Data)
	}
	return true, nil
}
