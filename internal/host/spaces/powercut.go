package spaces

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// flushInterval bounds how much of the agents' work a power cut can leave in doubt.
const flushInterval = time.Minute

// FlushAtIntervals writes the spaces' files through to the disk every minute, until ctx ends.
// mayHaveAgents reports whether an agent may be writing to a space, which the worktree manager cannot see for itself.
func (m *Manager) FlushAtIntervals(ctx context.Context, mayHaveAgents func() bool) {
	background.Loop{
		Name:       "flushing the spaces to disk",
		FirstDelay: flushInterval,
		Interval:   flushInterval,
		FixedRate:  true,
		Step:       func(context.Context) error { return m.trees.Flush(mayHaveAgents()) },
	}.Run(ctx)
}

// FlushAtShutdown writes the spaces' files through to the disk for the last time before the server stops.
// mayHaveAgents says whether agents may go on writing afterwards.
func (m *Manager) FlushAtShutdown(mayHaveAgents bool) {
	if err := m.trees.FlushForGood(mayHaveAgents); err != nil {
		slog.Error("the spaces could not be flushed to disk", "error", err)
	}
}

// HitByPowerCut reports whether a power cut may have damaged a space's files. It returns an error only if ctx has ended.
// A space that cannot be verified counts as hit: its next save, and its next run, report why.
func (m *Manager) HitByPowerCut(ctx context.Context, spaceID string) (bool, error) {
	note, err := m.trees.PowerCut(ctx, spaceID)
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	return note != "" || err != nil, nil
}

// recoverFromPowerCut returns a note that tells a space's next agent of a power cut, or "" if there was none.
//
// After a power cut, the agents' session files may be half written, or may speak of changes that were lost.
// So the sessions are forgotten, and each agent starts afresh from the conversation in the database.
func (m *Manager) recoverFromPowerCut(ctx context.Context, trees *worktree.Manager, spaceID string) (note string, err error) {
	note, err = trees.PowerCut(ctx, spaceID)
	if err != nil {
		return "", err
	}
	if note == "" {
		return "", nil
	}
	if err := m.db.Write(ctx, func(tx *store.Tx) error { return tx.ForgetSessions(ctx, spaceID) }); err != nil {
		return "", fmt.Errorf("forget the agents' sessions after a power cut: %w", err)
	}
	if err := trees.AcknowledgePowerCut(spaceID); err != nil {
		return "", fmt.Errorf("mark the space as recovered from a power cut: %w", err)
	}
	return note, nil
}
