package runs

import (
	"context"
	"fmt"
	"time"
)

// RemoveIf locks a space's files, calls allowed, and removes the files if that returns true. The lock on the files
// is taken before the one in the database, so that no transaction ever waits for work on files.
type RemoveIf func(allowed func() (bool, error)) error

// Evict reclaims this host's folder of a space that has not been used since the given time. The next run in the
// space rebuilds it from saved work.
//
// Evict calls save first. That keeps what no run has saved: a person's edits in the folder itself, or those of a
// take-over whose own save failed.
func (s *Service) Evict(ctx context.Context, spaceID string, unusedSince time.Time, save func() error, removeIf RemoveIf) error {
	space, err := s.DB.Space(ctx, spaceID)
	if err != nil {
		return err
	}
	switch {
	case space.Purged:
		return nil
	case space.Deleted:
		return evictDeleted(ctx, save, removeIf)
	case space.UpdatedAt.After(unusedSince):
		return nil
	}

	var unused bool
	err = s.InSpace(ctx, spaceID, func(tx SpaceTx) (err error) {
		unused, err = tx.unusedOn(ctx, s.Host, unusedSince)
		return err
	})
	if err != nil {
		return err
	}
	if !unused {
		return nil
	}

	// A save takes too long to hold the space's lock for it, so the space is checked again afterwards.
	if err := save(); err != nil {
		return fmt.Errorf("the space %s keeps its worktrees, which cannot be saved: %w", space.Name, err)
	}
	return removeIf(func() (bool, error) { return s.releaseIfUnused(ctx, spaceID, unusedSince) })
}

// IdleHere reports whether a space lives on this host, with its last run saved, and no run or take-over holds it.
func (s *Service) IdleHere(ctx context.Context, spaceID string) (bool, error) {
	var idle bool
	err := s.InSpace(ctx, spaceID, func(tx SpaceTx) (err error) {
		if tx.Space.Deleted || tx.Space.Moved || tx.Space.Host != s.Host {
			return nil
		}
		idle, err = tx.unusedOn(ctx, s.Host, time.Now())
		return err
	})
	return idle, err
}

// evictDeleted removes the folder of a space that was deleted through another host. A failed save does not keep the
// folder, since the deletion went ahead in spite of it. A save that a shutdown cuts short does, and is tried again later.
func evictDeleted(ctx context.Context, save func() error, removeIf RemoveIf) error {
	if err := save(); err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return removeIf(func() (bool, error) { return true, nil })
}

// releaseIfUnused reports whether this host's folder of a space may be removed. If so, and the space still lives on
// this host, it forgets the agents' sessions, whose files go with the folder.
func (s *Service) releaseIfUnused(ctx context.Context, spaceID string, unusedSince time.Time) (bool, error) {
	var unused bool
	err := s.InSpace(ctx, spaceID, func(tx SpaceTx) (err error) {
		unused, err = tx.unusedOn(ctx, s.Host, unusedSince)
		if err != nil {
			return err
		}
		if !unused || tx.Space.Host != s.Host {
			return nil
		}
		return tx.ForgetSessions(ctx, spaceID)
	})
	return unused, err
}

// unusedOn reports whether the space's folder on a host has not been used since the given time, and holds no run's unsaved work.
func (tx SpaceTx) unusedOn(ctx context.Context, host string, since time.Time) (bool, error) {
	if tx.Space.UpdatedAt.After(since) {
		return false, nil
	}
	if tx.Space.Host != host {
		// The space has moved to another host, so this folder is out of date.
		return true, nil
	}
	last, _, err := tx.LastProvisioned(ctx, tx.Space.ID)
	if err != nil {
		return false, fmt.Errorf("find the last run in the space %s: %w", tx.Space.Name, err)
	}
	if last.SaveError != "" || last.EndedAt.After(since) {
		return false, nil
	}
	return tx.requireIdle(ctx) == nil, nil
}
