package approval

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// An approval that the gateway asks for is only of use while the agent's request waits for it, and a restart of the
// server or a timeout can cut that request off. A person must not then believe that their approval had an effect.
//
// So the run lists such an approval in Unfinished, from when it is opened until its request has been served. If the
// agent sends the request again, the same approval applies. If it does not, the approval is withdrawn: after
// retryGrace if it is still pending, and otherwise when the run ends.

const (
	// PushTool is the Tool of the run.Action that describes a push.
	PushTool = "git push"
	// retryGrace is how long an approval waits for the agent to send its lost request again.
	retryGrace = time.Minute

	// reasonLost is why a pending approval is withdrawn.
	reasonLost = "its request was cut off, as by a restart of the server or a timeout, and the agent did not send it again"
)

// Resume takes over the approvals whose requests were cut off when an earlier server stopped. They are withdrawn
// unless the agent sends those requests again in time.
func (g *Guard) Resume(ctx context.Context) error {
	g.scheduleWithdrawal()
	pending, err := g.DB.PendingApprovals(ctx, g.Run.ID)
	if err != nil {
		return err
	}
	for _, a := range pending {
		if a.Action == nil || a.Action.Tool != PushTool {
			continue
		}
		// A server of data format 1 did not list the approval of a push as unfinished.
		if _, err := g.DB.UpdateRun(ctx, g.Run.ID, func(r *run.Run) { addUnfinished(r, a.ID) }); err != nil {
			return err
		}
	}
	return nil
}

// Close stops the guard's timer. The approvals that are still open are left for the next server, or for the run's end.
func (g *Guard) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	if g.withdrawal != nil {
		g.withdrawal.Stop()
	}
}

// countAsWaiting counts a request as waiting for an approval, until the function that it returns is called.
func (g *Guard) countAsWaiting(id string) (stop func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting == nil {
		g.waiting = map[string]int{}
	}
	g.waiting[id]++
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.waiting[id]--
	}
}

// hasWaitingRequest reports whether any request is waiting for an approval.
func (g *Guard) hasWaitingRequest(id string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waiting[id] > 0
}

// scheduleWithdrawal has withdrawAbandoned called once retryGrace has passed, counted from now.
func (g *Guard) scheduleWithdrawal() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return
	}
	if g.withdrawal != nil {
		g.withdrawal.Reset(retryGrace)
		return
	}
	g.withdrawal = time.AfterFunc(retryGrace, func() {
		if err := g.withdrawAbandoned(context.Background()); err != nil {
			slog.Warn("an approval that nothing waits for could not be withdrawn yet", "run", g.Run.ID, "error", err)
			g.scheduleWithdrawal()
		}
	})
}

// withdrawAbandoned takes back the pending approvals that no request waits for.
func (g *Guard) withdrawAbandoned(ctx context.Context) error {
	// There is usually nothing to do, so that is checked before a lock is taken.
	pending, err := g.DB.PendingApprovals(ctx, g.Run.ID)
	if err != nil {
		return err
	}
	if len(pending) == 0 {
		return nil
	}
	return g.DB.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, g.Run.ID)
		if err != nil {
			return err
		}
		pending, err := tx.PendingApprovals(ctx, r.ID)
		if err != nil {
			return err
		}
		for _, a := range pending {
			if !slices.Contains(r.Unfinished, a.ID) || g.hasWaitingRequest(a.ID) {
				continue
			}
			if err := withdraw(ctx, tx, &r, a, reasonLost); err != nil {
				return err
			}
			if err := tx.PutRun(ctx, r); err != nil {
				return err
			}
		}
		return nil
	})
}

// withdraw stores an approval as withdrawn, and lists it among the denied actions of the locked run r. The caller stores r.
func withdraw(ctx context.Context, tx *store.Tx, r *run.Run, a run.Approval, reason string) error {
	a.State = run.ApprovalWithdrawn
	a.DecidedBy = systemName
	a.Answer = reason
	if err := tx.PutApproval(ctx, r.ChainID, a); err != nil {
		return fmt.Errorf("withdraw approval %s: %w", run.ShortID(a.ID), err)
	}
	removeUnfinished(r, a.ID)
	addRefusal(r, run.Denied(actionOf(a), "The request for approval was withdrawn: "+reason+"."))
	return appendEvent(ctx, tx, *r, a, run.Debug(run.CodeApprovalSettled, "withdrawn, since %s: %s", reason, a.Headline()))
}

// WithdrawUnfinished withdraws the approvals of a locked, concluded run whose requests were never served. The caller stores r.
func WithdrawUnfinished(ctx context.Context, tx *store.Tx, r *run.Run) error {
	for _, id := range slices.Clone(r.Unfinished) {
		a, err := tx.Approval(ctx, id)
		if err != nil {
			return fmt.Errorf("read the unfinished approval %s: %w", id, err)
		}
		switch {
		case a.State == run.ApprovalGranted && a.Action == nil:
			err = withdraw(ctx, tx, r, a, a.DecidedBy+" answered, but the agent's request had been cut off; send the answer as a message")
		case a.State == run.ApprovalGranted:
			err = withdraw(ctx, tx, r, a, a.DecidedBy+" approved, but the request failed or was cut off, as by a restart of the server, "+
				"and was not seen to finish; check, and ask the agent again")
		case a.State == run.ApprovalPending && r.Status == run.Completed:
			// An agent that finished cannot have been waiting. One that was stopped or failed may have waited to
			// the end, so its approval is left to expire.
			err = withdraw(ctx, tx, r, a, reasonLost)
		case a.State == run.ApprovalDenied:
			// The request was gone before it could log the denial.
			addRefusal(r, run.Denied(actionOf(a), a.Refusal()))
		}
		if err != nil {
			return err
		}
	}
	r.Unfinished = nil
	return nil
}

// actionOf returns the action that an approval is about. For a question, that is the call of the tool that asked it.
func actionOf(a run.Approval) run.Action {
	if a.Action == nil {
		return run.Action{Kind: run.ActionServer, Tool: run.ToolAskUser, Command: a.Text}
	}
	return *a.Action
}

// markFinished takes an approval off the run's list of unfinished ones, if it is there.
func (g *Guard) markFinished(ctx context.Context, id string) error {
	r, err := g.DB.Run(ctx, g.Run.ID)
	if err != nil {
		return err
	}
	if !slices.Contains(r.Unfinished, id) {
		return nil
	}
	_, err = g.DB.UpdateRun(ctx, r.ID, func(r *run.Run) { removeUnfinished(r, id) })
	return err
}

func addUnfinished(r *run.Run, id string) {
	if !slices.Contains(r.Unfinished, id) {
		r.Unfinished = append(r.Unfinished, id)
	}
}

func removeUnfinished(r *run.Run, id string) {
	r.Unfinished = slices.DeleteFunc(r.Unfinished, func(other string) bool { return other == id })
}
