package runner

import (
	"context"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/store"
)

// flushInterval bounds how much of the agents' work a power cut can leave in doubt.
const flushInterval = time.Minute

// flushAtIntervals puts the spaces on disk until the runner detaches.
func (h *Runner) flushAtIntervals() {
	background.Loop{
		Name:       "flushing the spaces to disk",
		FirstDelay: flushInterval,
		Interval:   flushInterval,
		FixedRate:  true,
		Step:       func(context.Context) error { return h.Trees.Flush(h.mayHaveAgents()) },
	}.Run(h.life)
}

// mayHaveAgents reports whether any run on this host has been launched and not closed.
func (h *Runner) mayHaveAgents() bool {
	briefs, _ := filepath.Glob(h.folder("*").brief())
	return len(briefs) > 0
}

// endIfPowerWasCut fails a run whose space was hit by a power cut before its work was saved, and returns the run as it
// then stands. Its journal may say that the agent finished, but the files that the agent wrote may be gone.
func (h *Runner) endIfPowerWasCut(ctx context.Context, r run.Run) (run.Run, error) {
	ended := r.Ending != nil && (r.Ending.Failure != nil || r.Ending.StoppedBy != "")
	if ended || r.Closed() || r.Host != h.Host || r.SavedAs == r.ID || h.NoBox != nil {
		return r, nil
	}
	note, err := h.Trees.PowerCut(ctx, r.SpaceID)
	if ctx.Err() != nil {
		return r, ctx.Err()
	}
	if note == "" && err == nil {
		return r, nil
	}
	// A space that cannot be verified has been hit too. The save, and the next attempt, report why.
	ending := run.Ending{StoppedBy: r.StoppedBy, Failure: r.Cutoff}
	if ending.StoppedBy == "" && ending.Failure == nil {
		ending.Failure = run.Failf(run.ProcessLost, "The host lost power before the agent's work was saved.")
	}
	return h.DB.UpdateRun(ctx, r.ID, func(stored *run.Run) { stored.Ending = &ending })
}

// takeInPowerCut returns what the next agent in a space must know of a power cut, if there was one. The agents' sessions
// may be torn, or may speak of changes that were lost, so each starts afresh from the conversation in the database.
func (h *Runner) takeInPowerCut(ctx context.Context, spaceID string) (string, error) {
	note, err := h.Trees.PowerCut(ctx, spaceID)
	if note == "" || err != nil {
		return "", err
	}
	if err := h.DB.Write(ctx, func(tx *store.Tx) error { return tx.ForgetSessions(ctx, spaceID) }); err != nil {
		return "", err
	}
	return note, h.Trees.AcknowledgePowerCut(spaceID)
}
