package runner

import (
	"context"
	"log/slog"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// checkpointTimeout is how long the agent's next call may be kept waiting.
const checkpointTimeout = 10 * time.Minute

// checkpointer stores the checkpoints of one run, for as long as one driver lasts.
type checkpointer struct {
	runner *Runner
	run    run.Run
	// root is the space's folder as the agent sees it.
	root string
	// recorder is opened at the first checkpoint. next is then the number of the next one, and gap is set if the last marks a gap.
	recorder *worktree.Recorder
	next     int
	gap      bool
}

// take implements driver.Checkpointer. Trees that cannot be recorded cost the step its checkpoint, and do not stop the run.
func (c *checkpointer) take(ctx context.Context, step int, session string) error {
	if c.run.ReadOnly() && step > 0 {
		return nil
	}
	if err := c.open(ctx); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	taken, changed, err := c.recorder.Take(limited, c.gap)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if (err == nil && !changed) || (err != nil && c.gap) {
		return nil
	}

	checkpoint := run.Checkpoint{Seq: c.next, Step: step, Time: time.Now().UTC(), Root: c.root, Session: session}
	if err != nil {
		return c.storeGap(ctx, checkpoint, err)
	}
	whole := checkpoint
	whole.Changes = taken.Changes
	whole.Trees = taken.Trees
	err = c.store(ctx, whole, taken.Content)
	if durable.IsDiskFull(err) {
		// The run must not wait for room for a large checkpoint. The recorder counts on this one, so the next starts anew.
		c.close()
		return c.storeGap(ctx, checkpoint, err)
	}
	return err
}

// storeGap records that the trees are unknown from a step on.
func (c *checkpointer) storeGap(ctx context.Context, checkpoint run.Checkpoint, cause error) error {
	slog.Warn("a step has no checkpoint", "run", c.run.ID, "step", checkpoint.Step, "error", cause)
	checkpoint.Problem = run.Headline(cause.Error(), 300)
	return c.store(ctx, checkpoint, run.CheckpointContent{})
}

func (c *checkpointer) store(ctx context.Context, checkpoint run.Checkpoint, content run.CheckpointContent) error {
	c.next = checkpoint.Seq + 1
	c.gap = checkpoint.Problem != ""
	return c.runner.db.Write(ctx, func(tx *store.Tx) error {
		// A host that was given up for lost must not add to what the space has moved on from.
		if current, err := tx.LockRun(ctx, c.run.ID); err != nil || !current.May(run.OpActOnHost) {
			return err
		}
		return tx.AddCheckpoint(ctx, store.Owner{RunID: c.run.ID, SpaceID: c.run.SpaceID}, checkpoint, content)
	})
}

// open goes on from the checkpoints that earlier drivers have stored.
func (c *checkpointer) open(ctx context.Context) error {
	if c.recorder != nil {
		return nil
	}
	stored, err := c.runner.db.Checkpoints(ctx, c.run.ID)
	if err != nil {
		return err
	}
	var earlier []run.CheckpointContent
	if c.next = len(stored); c.next > 0 {
		c.gap = stored[c.next-1].Problem != ""
		if earlier, err = c.runner.db.CheckpointChain(ctx, c.run.ID, c.next); err != nil {
			return err
		}
	}
	c.recorder = c.runner.trees.Record(c.run.SpaceID, earlier, worktree.Credit{Author: c.run.Terms.Author, CoAuthor: c.run.Terms.CoAuthor})
	return nil
}

func (c *checkpointer) close() {
	if c.recorder != nil {
		c.recorder.Close()
		c.recorder = nil
	}
}
