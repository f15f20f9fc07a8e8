package runs

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// Service changes runs and spaces. Build it with control.Connect.
type Service struct {
	DB   *store.Store
	Keys *keyring.Keyring
	// Catalog knows the models.
	Catalog *catalog.Catalog
	// Host is this server's name.
	Host string
	// Backoff is the wait before a chain's first recovery. Later ones wait longer.
	Backoff time.Duration
	// Limits are this host's resource limits. A request for more memory than they allow is refused.
	Limits run.HostLimits
	// Traces decides which runs are traced. If it is nil, none is.
	Traces TraceSampler
	// Automation and Placer are called inside this service's transactions. control.Connect sets them.
	Automation Automation
	Placer     Placer
}

// Caller describes who asks for a run.
type Caller struct {
	// Name is shown as the author of the caller's messages.
	Name string
	// UserID is the user with whose rights the run acts.
	UserID string
	// Keys are the provider keys that the caller sent with the request.
	Keys credential.Set
	// KeysOf is for a run that is started automatically, and so has no Keys. It is the id under which the keys of
	// whatever caused the run are stored.
	KeysOf string
	// CoAuthor is the identity with which the run's commits credit the caller.
	CoAuthor *run.GitIdentity
	// Attached says that a person is about to follow the run, and can answer approvals.
	Attached bool
	// Unattended says that nobody would read a refusal. A run that lacks a key is then accepted, and fails visibly later.
	Unattended bool
	// Automatic says that the request is not a person's choice, so the space does not remember its adapter or model.
	Automatic bool
	// TraceParent is the caller's span, if it has named one.
	TraceParent run.TraceParent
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
	if err := change(SpaceTx{Tx: tx, Space: &space, Workspace: workspace}); err != nil {
		return err
	}
	return tx.PutSpace(ctx, space)
}

// InChain calls change on the last attempt of a run's chain, in a new transaction that has locked that attempt and
// its space. It returns what change returns.
func (s *Service) InChain(ctx context.Context, r run.Run, change func(tx SpaceTx, last run.Run) (run.Run, error)) (run.Run, error) {
	var result run.Run
	err := s.InSpace(ctx, r.SpaceID, func(tx SpaceTx) error {
		last, err := tx.LastAttempt(ctx, r.ChainID)
		if err != nil {
			return err
		}
		// The space's lock keeps new attempts out, but a host can still change this one until it is locked too.
		last, err = tx.LockRun(ctx, last.ID)
		if err != nil {
			return err
		}
		result, err = change(tx, last)
		return err
	})
	return result, err
}
