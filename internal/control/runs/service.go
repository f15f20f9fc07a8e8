package runs

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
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
	// Automation and Placer are called inside this service's transactions. control.Connect sets them.
	Automation Automation
	Placer     Placer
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

// SpaceTx is a transaction that holds the lock on a space, and so on its queue of runs.
type SpaceTx struct {
	*store.Tx
	// Space is the locked space. Changes to it are stored when the transaction's function returns.
	Space     *run.Space
	Workspace team.Workspace
}

// InSpace calls change in a new transaction that has locked a space.
func (s *Service) InSpace(ctx context.Context, spaceID string, change func(SpaceTx) error) error {
	return s.DB.Write(ctx, func(tx *store.Tx) error { return LockSpace(ctx, tx, spaceID, change) })
}

// LockSpace locks a space within an open transaction, calls change, and stores the space.
func LockSpace(ctx context.Context, tx *store.Tx, spaceID string, change func(SpaceTx) error) error {
	space, err := tx.LockSpace(ctx, spaceID)
	if err != nil {
		return err
	}
	workspace, err := tx.Workspace(ctx, space.WorkspaceID)
	if err != nil {
		return err
	}
	if err := change(SpaceTx{tx, &space, workspace}); err != nil {
		return err
	}
	return tx.PutSpace(ctx, space)
}

// InChain runs change on the last attempt of a run's chain, with it and its space locked, and returns what change does.
func (s *Service) InChain(ctx context.Context, r run.Run, change func(SpaceTx, run.Run) (run.Run, error)) (result run.Run, err error) {
	err = s.InSpace(ctx, r.SpaceID, func(tx SpaceTx) error {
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
