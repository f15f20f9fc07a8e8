package lifecycle

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Service changes runs.
type Service struct {
	DB   *store.Store
	Keys *keyring.Keyring
	// Host is this server's name.
	Host string
	// Backoff is the wait before a chain's first recovery. Later ones wait longer.
	Backoff time.Duration
	// Limits are this host's.
	Limits run.HostLimits
	// Shortage, if set, says what this host has too little of to start a run.
	Shortage func() string
}

// Caller is who asks, and what they bring along.
type Caller struct {
	Name string
	// UserID is the acting user.
	UserID string
	// Keys are the caller's own. KeysOf, in their place, is the id under which those of the cause are kept.
	Keys     credential.Set
	KeysOf   string
	CoAuthor *run.GitIdentity
	// Attached says that a human is about to follow the run, and can answer approvals.
	Attached bool
	// Unattended says that nobody would read a refusal, so a missing key must fail the run instead.
	Unattended bool
	// Automatic says that no person asks, so the space's own settings stay as they are.
	Automatic bool
}

// locked is a transaction that holds a space, and so its queue. The space is written back at the end.
type locked struct {
	*store.Tx
	space     *run.Space
	workspace team.Workspace
}

func (s *Service) inSpace(ctx context.Context, spaceID string, change func(locked) error) error {
	return s.DB.Write(ctx, func(tx *store.Tx) error { return lock(ctx, tx, spaceID, change) })
}

func lock(ctx context.Context, tx *store.Tx, spaceID string, change func(locked) error) error {
	space, err := tx.LockSpace(ctx, spaceID)
	if err != nil {
		return err
	}
	workspace, err := tx.Workspace(ctx, space.WorkspaceID)
	if err != nil {
		return err
	}
	if err := change(locked{tx, &space, workspace}); err != nil {
		return err
	}
	return tx.PutSpace(ctx, space)
}

// inChain runs change on the last attempt of a run's chain, with it and its space locked, and returns what change does.
func (s *Service) inChain(ctx context.Context, r run.Run, change func(locked, run.Run) (run.Run, error)) (result run.Run, err error) {
	err = s.inSpace(ctx, r.SpaceID, func(tx locked) error {
		last, err := tx.LastAttempt(ctx, r.ChainID)
		if err == nil {
			last, err = tx.LockRun(ctx, last.ID)
		}
		if err == nil {
			result, err = change(tx, last)
		}
		return err
	})
	return result, err
}

// beginWorkflow has the relay start a workflow, once, when the transaction has committed.
func beginWorkflow[In any](ctx context.Context, tx locked, name, id, about string, input In) error {
	return store.EnqueueWithInput(ctx, tx.Tx, store.OutboxMessage{Kind: store.StartWorkflow, Name: name, WorkflowID: id, Summary: contract.Summary(about)}, input)
}
