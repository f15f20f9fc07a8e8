// Package approval puts a run's requests to a human, durably, and fails closed.
package approval

import (
	"context"
	"errors"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Ask opens an approval, or returns how the one with the same key stands.
// Whether anybody is there to answer is tested once, on opening: if not, it comes back denied.
func Ask(ctx context.Context, db *store.Store, runID, key string, a run.Approval) (run.Approval, error) {
	return open(ctx, db, runID, key, a, false)
}

// open is Ask. An approval atGateway is also listed among the run's unfinished ones.
func open(ctx context.Context, db *store.Store, runID, key string, a run.Approval, atGateway bool) (run.Approval, error) {
	a.ID = idOf(runID, key)
	if known, err := db.Approval(ctx, a.ID); !errors.Is(err, store.ErrNotFound) {
		return known, err
	}
	err := db.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, runID)
		if err != nil {
			return err
		}
		present, err := answerable(ctx, tx.Reader, r)
		if err != nil {
			return err
		}
		if r.Closed() || !present {
			a.State, a.Answer = run.ApprovalDenied, "nobody is connected to answer"
			return nil
		}
		a.RunID, a.AgentName, a.State, a.CreatedAt = r.ID, r.AgentName, run.ApprovalPending, time.Now().UTC()
		a.ExpiresAt = a.CreatedAt.Add(run.ApprovalTimeout)
		if err := tx.PutApproval(ctx, r.ChainID, a); err != nil {
			return err
		}
		if atGateway {
			addUnfinished(&r, a.ID)
			if err := tx.PutRun(ctx, r); err != nil {
				return err
			}
		}
		return announce(ctx, tx, r, a, run.Debug(run.CodeApprovalAsked, "%s", a.Headline()))
	})
	return a, err
}

func idOf(runID, key string) string { return run.DerivedID(runID, "approval", key) }

// RunsOf stands for a chain in the lease of somebody who is there for all the runs that they may answer for.
func RunsOf(userID string) string { return "user-" + userID }

func answerable(ctx context.Context, db store.Reader, r run.Run) (bool, error) {
	if r.Terms.AwaitApprover {
		return true, nil
	}
	for _, userID := range []string{run.Owner, r.ActingUserID} {
		if present, err := db.HasApprover(ctx, RunsOf(userID)); present || err != nil {
			return present, err
		}
	}
	if present, err := db.HasApprover(ctx, r.ChainID); present || err != nil || !r.Subagent() {
		return present, err
	}
	top, err := db.Run(ctx, r.Terms.Ancestors[0])
	if err != nil {
		return false, err
	}
	return db.HasApprover(ctx, top.ChainID)
}

// Settle records a decision. The first one stands.
func Settle(ctx context.Context, db *store.Store, id, by string, d run.Decision) (a run.Approval, err error) {
	if a, err = db.Approval(ctx, id); err != nil {
		return a, err
	}
	if a.Action == nil && d.Grant && d.Answer == "" {
		return a, run.Invalidf("that is a question: answer it with `dispatch approve %s ANSWER`", run.ShortID(a.ID))
	}
	err = db.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, a.RunID)
		if err != nil {
			return err
		}
		if a, err = tx.Approval(ctx, a.ID); err != nil {
			return err
		}
		if a.State == run.ApprovalWithdrawn {
			return run.Invalidf("approval %s was withdrawn: %s", run.ShortID(a.ID), a.Answer)
		}
		if a.State != run.ApprovalPending {
			return run.Invalidf("approval %s was already %s by %s", run.ShortID(a.ID), a.State, a.DecidedBy)
		}
		a, err = settle(ctx, tx, r, a, by, d)
		return err
	})
	return a, err
}

// Expire denies a locked run's approvals that are due by the given time.
func Expire(ctx context.Context, tx *store.Tx, r run.Run, due time.Time, why string) error {
	pending, err := tx.PendingApprovals(ctx, r.ID)
	for _, a := range pending {
		if err == nil && !a.ExpiresAt.After(due) {
			_, err = settle(ctx, tx, r, a, "Dispatch", run.Decision{Answer: why})
		}
	}
	return err
}

func settle(ctx context.Context, tx *store.Tx, r run.Run, a run.Approval, by string, d run.Decision) (run.Approval, error) {
	a.State, a.DecidedBy, a.Answer = run.ApprovalDenied, by, d.Answer
	if d.Grant {
		a.State = run.ApprovalGranted
	}
	if err := tx.PutApproval(ctx, r.ChainID, a); err != nil {
		return a, err
	}
	return a, announce(ctx, tx, r, a, run.Debug(run.CodeApprovalSettled, "%s by %s: %s", a.State, by, a.Headline()))
}

// announce tells the run's followers and, for a subagent, those of the top run: that is the one that people watch.
func announce(ctx context.Context, tx *store.Tx, r run.Run, a run.Approval, event run.Event) error {
	if event.ID = a.ID; r.Subagent() {
		if err := tx.Append(ctx, r.Terms.Ancestors[0], event); err != nil && !errors.Is(err, store.ErrStale) {
			return err
		}
	}
	return tx.Append(ctx, r.ID, event)
}
