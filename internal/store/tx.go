package store

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/automation"
)

// Tx is a write transaction. Its Reader sees the transaction's own writes.
//
// On PostgreSQL several transactions run at once, and to avoid deadlocks they lock a space before anything in it:
// its runs, goals, tickets and follow-ups. On SQLite a transaction has the whole database to itself.
type Tx struct {
	Reader
	tx       *sql.Tx
	postgres bool
	// topics, published and after collect what is to happen at the commit. See Notify, Publish and AfterCommit.
	topics    []Topic
	published []automation.DomainEvent
	after     []func()
}

// AfterCommit arranges for callback to be called once the transaction has committed. It is not called after a rollback.
func (tx *Tx) AfterCommit(callback func()) { tx.after = append(tx.after, callback) }

// Write runs change in a transaction, which commits unless change fails. Inside Atomically, it joins that transaction instead.
func (s *Store) Write(ctx context.Context, change func(*Tx) error) error {
	if group := openGroup(ctx); group != nil {
		return group.write(ctx, s, change)
	}
	tx, err := s.begin(ctx)
	if err != nil {
		return err
	}
	defer tx.rollback()
	if err := change(tx); err != nil {
		return err
	}
	return s.commit(ctx, tx)
}

func (s *Store) begin(ctx context.Context) (*Tx, error) {
	raw, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("begin a transaction: %w", QueryError{err})
	}
	return &Tx{Reader: Reader{raw}, tx: raw, postgres: s.Shared()}, nil
}

// rollback abandons the transaction. After a commit it does nothing, so it can be deferred.
func (tx *Tx) rollback() { _ = tx.tx.Rollback() }

// commit stores the transaction's domain events, commits it, and wakes its watchers on every host.
func (s *Store) commit(ctx context.Context, tx *Tx) error {
	if err := s.storePublished(ctx, tx); err != nil {
		return err
	}
	if err := tx.broadcast(ctx); err != nil {
		return err
	}
	if err := tx.tx.Commit(); err != nil {
		return fmt.Errorf("commit the transaction: %w", QueryError{err})
	}
	for _, callback := range tx.after {
		callback()
	}
	s.hub.wake(tx.topics...)
	return nil
}
