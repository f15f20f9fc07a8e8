package driver

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// batch is what has been read from the journal and not stored yet.
type batch struct {
	events []run.Event
	// deltas holds the text that follows events, for as long as the next record may continue it.
	deltas adapter.Deltas
	// taken are the ids of the messages that the agent has confirmed.
	taken []string
}

func (b *batch) add(event run.Event) { b.events = append(b.events, event) }

// commitBatch stores the batch in one transaction with the journal offset at which it ends.
// So after a crash, the next driver knows exactly which records still have to be stored.
func (d *driver) commitBatch(ctx context.Context) error {
	d.batch.deltas.Flush(d.batch.add)
	pending := d.batch
	d.batch = batch{}
	if len(pending.events) == 0 && len(pending.taken) == 0 {
		return nil
	}
	err := d.DB.Write(ctx, func(tx *store.Tx) (err error) {
		// The run starts in the transaction of its first events, so a client that has seen an event never finds the run still pending.
		if d.run.Status == run.Pending {
			if err := d.recordStarted(ctx, tx); err != nil {
				return err
			}
		}
		if err := tx.Advance(ctx, d.RunID, d.stored.Offset, d.offset); err != nil {
			return err
		}
		for _, messageID := range pending.taken {
			if err := d.recordTaken(ctx, tx, messageID); err != nil {
				return err
			}
		}
		if err := tx.Append(ctx, d.RunID, pending.events...); err != nil {
			return err
		}
		d.stored, err = tx.Progress(ctx, d.RunID)
		return err
	})
	if err != nil {
		return fmt.Errorf("store the agent's events: %w", err)
	}
	return nil
}

// recordStarted records that the run's agent has a process, both in the database and in the driver's copy of the run.
func (d *driver) recordStarted(ctx context.Context, tx *store.Tx) error {
	if err := runs.RecordStarted(ctx, tx, d.RunID, d.pid, d.startedAt); err != nil {
		return err
	}
	d.run.Start(d.pid, d.startedAt)
	return nil
}

// recordTaken removes a message that the agent has confirmed from the run's queue.
// The opening stands for the run's task. Once the agent has that, its session is worth resuming, and is stored too.
func (d *driver) recordTaken(ctx context.Context, tx *store.Tx, messageID string) error {
	if messageID != d.Opening.ID {
		return tx.TakeMessage(ctx, d.run.ChainID, messageID)
	}
	d.Session.ID = d.ready.Session
	if err := tx.PutSession(ctx, d.run.SpaceID, d.run.Occupant(), d.Session); err != nil {
		return err
	}
	return tx.TakeMessage(ctx, d.run.ChainID, d.run.MessageID)
}
