// Package driver conducts a running agent, whatever its adapter: it turns the
// journal into stored events, and applies every control once.
//
// All that the driver knows is a fold of the journal, and all that it does is
// journalled under a key. So a new driver can attach at any moment, read the
// journal from the start, and go on without losing or repeating anything.
package driver

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/store"
)

// Conn is the driver's side of a *shim.Conn.
type Conn interface {
	Next() (journal.Record, bool, error)
	Wake() <-chan struct{}
	Send(key string, note, line []byte) error
	CloseStdin() error
	Stop(grace time.Duration) error
}

// Config is one attachment to a run's shim.
type Config struct {
	DB    *store.Store
	RunID string
	Conn  Conn
	Codec adapter.Codec
	// Opening is the first message. It carries the run's task.
	Opening adapter.Message
	// Session is stored, with the agent's id for it, once the agent has taken the opening.
	Session       run.Session
	SteersMidTurn bool
	Guard         *approval.Guard
	// OutputLimit is the run's, or zero for none.
	OutputLimit run.Size
	// Holding says what the gateway keeps the agent's model calls waiting for, if anything.
	Holding func() string
	// Beat is called on each tick of the watchdog that finds the pulse changed.
	Beat func(Pulse)
}

// Pulse is the sign of life of a run.
type Pulse struct {
	Seq        int64     `json:"seq"`
	LastOutput time.Time `json:"lastOutput,omitzero"`
}

type driver struct {
	Config
	*state
	controls
	stored store.Progress
	shown  view
	pulse  Pulse
}

// Drive returns nil once the agent has exited and the run's Ending is stored.
// After an error, or the end of ctx, the agent goes on, and another Drive can take over.
func Drive(ctx context.Context, config Config) (err error) {
	d := &driver{Config: config}
	if d.run, err = d.DB.Run(ctx, d.RunID); err != nil {
		return err
	}
	control, stop := d.DB.Watch(store.ControlTopic(d.run.ChainID), store.SubagentsTopic(d.RunID))
	defer stop()
	if d.stored, err = d.DB.Progress(ctx, d.RunID); err != nil {
		return err
	}
	d.state = newState(d.Codec, d.stored.Offset)
	d.output.Limit = d.OutputLimit
	if place := d.Guard.Place; place.ReadOnly {
		d.readOnlyTrees = place.Roots
	}
	// A tick counts as a whole interval, so the first must not come sooner.
	ticker := time.NewTimer(d.tickInterval() + d.nextTick())
	defer ticker.Stop()

	for err = d.loadControls(ctx); err == nil; {
		var busy bool
		if busy, err = d.step(ctx); err != nil || d.exit != nil {
			break
		}
		records := d.Conn.Wake()
		if busy {
			records = atOnce
		}
		select {
		case <-records:
		case <-control:
			err = d.loadControls(ctx)
		case <-ticker.C:
			ticker.Reset(d.nextTick())
			err = d.tick(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return err
	}
	return d.conclude(ctx)
}

// atOnce is always ready to receive from.
var atOnce = func() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// step stores the next batch of the journal and, once that is all of it, does the one thing that is due.
// busy means that there is more to read.
func (d *driver) step(ctx context.Context) (busy bool, err error) {
	if busy, err = d.read(); err != nil {
		return false, err
	}
	if err := d.commit(ctx); err != nil || d.exit != nil {
		return false, err
	}
	// An agent that floods its output must still be stoppable.
	ending, err := d.interrupt()
	switch {
	case err != nil:
		return true, err
	case busy && (ending || d.interrupted() || d.run.StoppedBy != ""):
		return true, d.endDespiteBacklog()
	case busy || ending:
		return true, nil
	}
	if acted, err := d.act(ctx); acted || err != nil {
		return true, err
	}
	return false, d.show(ctx)
}

func (d *driver) read() (more bool, err error) {
	const maxRecords, maxBytes = 1000, 4 << 20
	for records, size := 0, 0; records < maxRecords && size < maxBytes; records++ {
		record, ok, err := d.Conn.Next()
		if errors.Is(err, shim.ErrLost) {
			d.exit, d.lost = &journal.Exit{}, true
			return false, nil
		}
		if !ok || err != nil {
			return false, err
		}
		if err := d.apply(record); err != nil || d.exit != nil {
			return false, err
		}
		size += len(record.Data)
	}
	return true, nil
}

// commit stores what the batch brought together with its journal offset, so that nothing is stored twice.
func (d *driver) commit(ctx context.Context) error {
	b := d.batch
	if len(b.events) == 0 && len(b.taken) == 0 {
		return nil
	}
	err := d.DB.Write(ctx, func(tx *store.Tx) (err error) {
		// A follower that has seen an event finds the log at least as far on.
		if d.run.Status == run.Pending {
			started, err := tx.UpdateRun(ctx, d.RunID, d.markStarted)
			if err != nil {
				return err
			}
			tx.AfterCommit(func() { metrics.Launched(started.Log) })
			d.run.Status = run.Running
		}
		if err := tx.Advance(ctx, d.RunID, d.stored.Offset, d.offset); err != nil {
			return err
		}
		for _, id := range b.taken {
			if err := d.take(ctx, tx, id); err != nil {
				return err
			}
		}
		if err := tx.Append(ctx, d.RunID, b.events...); err != nil {
			return err
		}
		d.stored, err = tx.Progress(ctx, d.RunID)
		return err
	})
	d.batch = batch{}
	return err
}

func (d *driver) markStarted(r *run.Run) {
	r.Status, r.PID, r.StartedAt, r.WaitingFor = run.Running, d.pid, d.started.UTC(), ""
}

func (d *driver) take(ctx context.Context, tx *store.Tx, id string) error {
	if id == d.Opening.ID {
		d.Session.ID = d.ready.Session
		if err := tx.PutSession(ctx, d.run.SpaceID, d.run.Occupant(), d.Session); err != nil {
			return err
		}
		id = d.run.MessageID
	}
	return tx.TakeMessage(ctx, d.run.ChainID, id)
}

// send journals a note under its key and writes its line, if it has one, to the agent.
func (d *driver) send(key string, n note, line []byte) error {
	if n.Command != nil {
		line = d.Codec.Encode(*n.Command)
	}
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return d.Conn.Send(key, data, line)
}
