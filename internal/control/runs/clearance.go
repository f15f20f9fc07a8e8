package runs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// This file holds the steps that take a pending run to a host, in the order in which its workflow takes them.
// Each can be repeated. Each lets a run pass that no longer needs a host, and Place then says what became of it.

// needsHost reports whether a run is still to be given a host. One that has a host may meet these steps again after a reset.
func needsHost(r run.Run) bool {
	return r.May(run.OpPrepare) && !r.WasProvisioned()
}

// ResolveCredential chooses the credentials for the run's model and its fallbacks, and records the choice. It fails if one is missing.
func (s *Service) ResolveCredential(ctx context.Context, runID string) error {
	r, err := s.DB.Run(ctx, runID)
	if err != nil {
		return err
	}
	if !needsHost(r) {
		return nil
	}
	resolved, err := s.Keys.Resolve(ctx, s.DB.Reader, r)
	if err != nil {
		return err
	}
	if slices.Equal(limitIDs(resolved), r.LimitIDs()) && r.CredentialSource == resolved[0].Source {
		return nil // It was recorded when the run was accepted, or before its last wait.
	}
	return s.ifStillNeedsHost(ctx, r, func(tx *store.Tx, _ run.Space, r run.Run) error {
		return s.recordCredential(ctx, tx, r, resolved)
	})
}

// recordCredential notes in a run which credentials it uses, and keeps those from the server's environment for its chain.
func (s *Service) recordCredential(ctx context.Context, tx *store.Tx, r run.Run, resolved []keyring.Resolved) error {
	_, err := tx.UpdateRun(ctx, r.ID, func(r *run.Run) {
		r.CredentialID = resolved[0].LimitID()
		r.CredentialSource = resolved[0].Source
		r.FallbackIDs = limitIDs(resolved[1:])
	})
	if err != nil {
		return fmt.Errorf("record the run's credential: %w", err)
	}
	return s.Keys.Hold(ctx, tx, r.ChainID, resolved)
}

func limitIDs(resolved []keyring.Resolved) []string {
	var ids []string
	for _, one := range resolved {
		ids = append(ids, one.LimitID())
	}
	return ids
}

// CheckBudget fails with a *run.Failure if the run's workspace has reached its monthly ceiling, or its agent has used up a monthly budget that is enforced.
func (s *Service) CheckBudget(ctx context.Context, runID string) error {
	r, err := s.DB.Run(ctx, runID)
	if err != nil {
		return err
	}
	if !needsHost(r) {
		return nil
	}
	return enforceBudget(ctx, s.DB.Reader, r)
}

// CheckTurn says whether the run must wait for its space. If so, its log says the same, and a signal will end the wait.
func (s *Service) CheckTurn(ctx context.Context, runID string) (contract.Wait, error) {
	r, err := s.DB.Run(ctx, runID)
	if err != nil {
		return contract.Wait{}, err
	}
	if !needsHost(r) {
		return contract.Wait{}, nil
	}
	space, err := s.DB.Space(ctx, r.SpaceID)
	if err != nil {
		return contract.Wait{}, err
	}
	reason, err := obstacle(ctx, s.DB.Reader, space, r)
	if err != nil {
		return contract.Wait{}, err
	}
	if reason == "" || reason == r.WaitingFor {
		return contract.Wait{Reason: reason}, nil
	}

	// Whoever frees the space signals only a run whose log says that it waits. So the question is put again
	// under the space's lock: either the space is free by now, or whoever frees it will see this wait.
	var wait contract.Wait
	err = s.ifStillNeedsHost(ctx, r, func(tx *store.Tx, space run.Space, r run.Run) error {
		reason, err := obstacle(ctx, tx.Reader, space, r)
		if err != nil {
			return err
		}
		if reason == "" {
			return nil
		}
		wait.Reason = reason
		return s.recordWait(ctx, tx, r, reason)
	})
	return wait, err
}

// obstacle says what keeps a run from having its space, or "" if nothing does.
func obstacle(ctx context.Context, db store.Reader, space run.Space, r run.Run) (string, error) {
	if r.Subagent() {
		return earlierWriter(ctx, db, r)
	}
	ahead, err := db.Ahead(ctx, space.ID, r.Turn, true)
	if err != nil {
		return "", fmt.Errorf("read the queue of the space %s: %w", space.Name, err)
	}
	switch {
	case len(ahead) > 0:
		return "its turn in the space, behind run " + run.ShortID(ahead[0].ChainID), nil
	case space.TakeOver != nil && space.TakeOver.ForSync:
		return "the end of a sync of its space, or a hand-back if its host is lost", nil
	case space.TakeOver != nil:
		return "a hand-back: " + space.TakeOver.By + " has taken the space over", nil
	}
	return "", nil
}

// CheckBackoff says whether the run must wait for its provider's rate limit to reset, or for the time set for its retry.
// If so, its log says the same.
func (s *Service) CheckBackoff(ctx context.Context, runID string) (contract.Wait, error) {
	r, err := s.DB.Run(ctx, runID)
	if err != nil {
		return contract.Wait{}, err
	}
	if !needsHost(r) {
		return contract.Wait{}, nil
	}
	_, limitedUntil, err := ledger.FirstFree(ctx, s.DB.Reader, r.LimitIDs())
	if err != nil {
		return contract.Wait{}, fmt.Errorf("read the provider's rate limit: %w", err)
	}

	var wait contract.Wait
	now := time.Now()
	switch {
	case limitedUntil.After(now):
		wait = contract.Wait{Reason: run.RateLimitWait(limitedUntil), Duration: limitedUntil.Sub(now)}
	case r.NotBefore.After(now):
		wait = contract.Wait{Reason: "its retry time, " + r.NotBefore.UTC().Format(time.RFC3339), Duration: r.NotBefore.Sub(now)}
	}
	if !wait.Needed() || wait.Reason == r.WaitingFor {
		return wait, nil
	}
	err = s.ifStillNeedsHost(ctx, r, func(tx *store.Tx, _ run.Space, r run.Run) error {
		return s.recordWait(ctx, tx, r, wait.Reason)
	})
	return wait, err
}

// recordWait records that a run waits for something other than a host. Any room that was kept for it goes to the next run.
func (s *Service) recordWait(ctx context.Context, tx *store.Tx, r run.Run, reason string) error {
	if err := recordPlacement(ctx, tx, r, contract.Placement{Wait: contract.Wait{Reason: reason}}); err != nil {
		return err
	}
	return s.Placer.Release(ctx, tx, r.ID)
}

// Place gives a host to a run whose turn it is. If none has room, the run joins the queue for one, and a signal will end its wait.
func (s *Service) Place(ctx context.Context, runID string) (contract.Placement, error) {
	r, err := s.DB.Run(ctx, runID)
	if err != nil {
		return contract.Placement{}, err
	}
	var placement contract.Placement
	err = s.withSpaceLocked(ctx, r, func(tx *store.Tx, space run.Space, r run.Run) error {
		if !needsHost(r) {
			endedBeforeProvisioning := !r.WasProvisioned()
			placement = contract.Placement{Host: r.Host, Over: endedBeforeProvisioning}
			return nil
		}
		formerHost := space.Host
		host, waitingFor, err := s.Placer.Place(ctx, tx, &space, r)
		if err != nil {
			return fmt.Errorf("choose a host: %w", err)
		}
		placement = contract.Placement{Host: host, Wait: contract.Wait{Reason: waitingFor}}
		// Storing a space notifies all who watch it, so that is done only if it has moved.
		if space.Host != formerHost {
			if err := tx.PutSpace(ctx, space); err != nil {
				return err
			}
		}
		return recordPlacement(ctx, tx, r, placement)
	})
	if err != nil {
		return contract.Placement{}, err
	}
	return placement, nil
}

// recordPlacement puts a run's host, or what it waits for, in its log.
func recordPlacement(ctx context.Context, tx *store.Tx, r run.Run, placement contract.Placement) error {
	if r.Placed == placement.Host && r.WaitingFor == placement.Reason {
		return nil
	}
	_, err := tx.UpdateRun(ctx, r.ID, func(r *run.Run) {
		if placement.Needed() {
			r.Requeue(placement.Reason)
		} else {
			r.Place(placement.Host)
		}
	})
	if err != nil {
		return fmt.Errorf("record where the run stands: %w", err)
	}
	return nil
}

// withSpaceLocked calls change in a transaction that has locked the run's space, with the run as it is under that lock.
// Unlike InSpace it does not store the space, whose time of last use thus stays as it is.
func (s *Service) withSpaceLocked(ctx context.Context, r run.Run, change func(*store.Tx, run.Space, run.Run) error) error {
	return s.DB.Write(ctx, func(tx *store.Tx) error {
		space, err := tx.LockSpace(ctx, r.SpaceID)
		if err != nil {
			return err
		}
		current, err := tx.Run(ctx, r.ID)
		if err != nil {
			return err
		}
		return change(tx, space, current)
	})
}

// ifStillNeedsHost is withSpaceLocked for a run that still needs a host, and does nothing for any other.
// The run may have been stopped since it was read. Or this host was cut off meanwhile, and another has placed it.
func (s *Service) ifStillNeedsHost(ctx context.Context, r run.Run, change func(*store.Tx, run.Space, run.Run) error) error {
	return s.withSpaceLocked(ctx, r, func(tx *store.Tx, space run.Space, current run.Run) error {
		if !needsHost(current) {
			return nil
		}
		return change(tx, space, current)
	})
}
