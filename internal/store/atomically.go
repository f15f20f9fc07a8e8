package store

import (
	"context"
	"errors"
)

// writeGroup joins the Writes that are made with one context into one transaction. It is used by one goroutine.
type writeGroup struct {
	// tx is nil until the first Write, so that slow work before that holds no lock.
	tx *Tx
	// failure is set once a Write has failed. That Write may have left half of its change in tx,
	// so the group must not commit, even if its caller ignores the error.
	failure error
	ended   bool
	// after holds the callbacks of AfterWrites.
	after []func()
}

type groupKey struct{}

// openGroup returns the context's group, or nil if it has none or that has ended.
func openGroup(ctx context.Context) *writeGroup {
	group, _ := ctx.Value(groupKey{}).(*writeGroup)
	if group == nil || group.ended {
		return nil
	}
	return group
}

// Atomically commits all the Writes that do makes with its context together, or none of them.
//
// From its first Write on, do holds a write transaction, which blocks other writers. So it must not wait for a file or a process
// after that: AfterWrites is for such work. It must also read what it wrote through a Tx, since the Store's Reader does not see it yet.
func (s *Store) Atomically(ctx context.Context, do func(context.Context) error) error {
	group := &writeGroup{}
	defer func() {
		group.ended = true
		if group.tx != nil {
			group.tx.rollback()
		}
	}()
	if err := do(context.WithValue(ctx, groupKey{}, group)); err != nil {
		return err
	}
	if group.failure != nil {
		return group.failure
	}
	group.ended = true
	if group.tx != nil {
		if err := s.commit(ctx, group.tx); err != nil {
			return err
		}
	}
	for _, next := range group.after {
		next()
	}
	return nil
}

// write runs change in the group's transaction, which it begins if this is the first Write.
func (g *writeGroup) write(ctx context.Context, s *Store, change func(*Tx) error) error {
	if g.tx == nil {
		tx, err := s.begin(ctx)
		if err != nil {
			return err
		}
		g.tx = tx
	}
	err := change(g.tx)
	g.failure = errors.Join(g.failure, err)
	return err
}

// AfterWrites calls next once the Writes made with the context have committed: at once, unless this is inside Atomically.
func AfterWrites(ctx context.Context, next func()) {
	if group := openGroup(ctx); group != nil {
		group.after = append(group.after, next)
		return
	}
	next()
}
