package approval

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// An approval at the gateway is only of use while the agent's request waits for it, and a restart or a timeout can cut that
// request. So the run lists such an approval in Unfinished from when it is asked until its request has been served. If the
// agent sends the request again, the approval stands. If not, it is withdrawn: after retryGrace, or when the run ends.

const (
	// PushTool is the tool in the action of a push.
	PushTool = "git push"
	// retryGrace is how long an approval waits for the agent to send its lost request again.
	retryGrace = time.Minute

	whyLost = "its request was cut off, as by a restart of the server or a timeout, and the agent did not send it again"
)

// Resume takes over the approvals whose requests an earlier server lost.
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
		// A format-1 server did not list it.
		if _, err := g.DB.UpdateRun(ctx, g.Run.ID, func(r *run.Run) { addUnfinished(r, a.ID) }); err != nil {
			return err
		}
	}
	return nil
}

// Close leaves the approvals that wait to the next server, or to the run's end.
func (g *Guard) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	if g.withdrawal != nil {
		g.withdrawal.Stop()
	}
}

// wait counts a request as waiting for an approval, until the function that it returns is called.
func (g *Guard) wait(id string) (leave func()) {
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

func (g *Guard) scheduleWithdrawal() {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
	case g.withdrawal != nil:
		g.withdrawal.Reset(retryGrace)
	default:
		g.withdrawal = time.AfterFunc(retryGrace, func() {
			if err := g.withdrawAbandoned(context.Background()); err != nil {
				slog.Warn("an approval that nothing waits for could not be withdrawn yet", "run", g.Run.ID, "error", err)
				g.scheduleWithdrawal()
			}
		})
	}
}

func (g *Guard) awaited(id string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waiting[id] > 0
}

// withdrawAbandoned takes back the pending approvals that no request waits for.
func (g *Guard) withdrawAbandoned(ctx context.Context) error {
	if pending, err := g.DB.PendingApprovals(ctx, g.Run.ID); len(pending) == 0 {
		return err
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
			if !slices.Contains(r.Unfinished, a.ID) || g.awaited(a.ID) {
				continue
			}
			if err := markWithdrawn(ctx, tx, &r, a, whyLost); err != nil {
				return err
			}
			if err := tx.PutRun(ctx, r); err != nil {
				return err
			}
		}
		return nil
	})
}

// markWithdrawn also lists the approval among the denied actions of r, which the caller stores.
func markWithdrawn(ctx context.Context, tx *store.Tx, r *run.Run, a run.Approval, why string) error {
	a.State, a.DecidedBy, a.Answer = run.ApprovalWithdrawn, "Dispatch", why
	if err := tx.PutApproval(ctx, r.ChainID, a); err != nil {
		return err
	}
	dropUnfinished(r, a.ID)
	addRefusal(r, run.Denied(actionOf(a), "The request for approval was withdrawn: "+why+"."))
	return announce(ctx, tx, *r, a, run.Debug(run.CodeApprovalSettled, "withdrawn, since %s: %s", why, a.Headline()))
}

// WithdrawUnfinished withdraws the approvals of a locked run that is closing, if their requests were never served. The caller stores r.
func WithdrawUnfinished(ctx context.Context, tx *store.Tx, r *run.Run) error {
	for _, id := range slices.Clone(r.Unfinished) {
		a, err := tx.Approval(ctx, id)
		if err != nil {
			return fmt.Errorf("read the unfinished approval %s: %w", id, err)
		}
		switch {
		case a.State == run.ApprovalGranted && a.Action == nil:
			err = markWithdrawn(ctx, tx, r, a, a.DecidedBy+" answered, but the agent's request had been cut off; send the answer as a message")
		case a.State == run.ApprovalGranted:
			err = markWithdrawn(ctx, tx, r, a, a.DecidedBy+" approved, but the request failed or was cut off, as by a restart of the server, "+
				"and was not seen to finish; check, and ask the agent again")
		case a.State == run.ApprovalPending && r.Status == run.Completed:
			// In a run that was stopped or failed, the request may have waited to the end.
			err = markWithdrawn(ctx, tx, r, a, whyLost)
		case a.State == run.ApprovalDenied:
			addRefusal(r, run.Denied(actionOf(a), a.Refusal()))
		}
		if err != nil {
			return err
		}
	}
	r.Unfinished = nil
	return nil
}

func actionOf(a run.Approval) run.Action {
	if a.Action == nil {
		return run.Action{Kind: run.ActionServer, Tool: "ask_user", Command: a.Text}
	}
	return *a.Action
}

// Done records that a permitted request has been carried out.
func (g *Guard) Done(ctx context.Context, request Request) {
	// The agent may hang up as soon as it has its answer.
	ctx = context.WithoutCancel(ctx)
	r, err := g.DB.Run(ctx, g.Run.ID)
	if err == nil && len(r.Unfinished) > 0 {
		var key string
		if key, err = g.currentKey(ctx, request); err == nil {
			err = g.finish(ctx, idOf(r.ID, key))
		}
	}
	if err != nil {
		slog.Warn("an approved action was carried out, but the run's log may say that it was not", "run", g.Run.ID, "error", err)
	}
}

// finish takes an approval off the run's unfinished ones.
func (g *Guard) finish(ctx context.Context, id string) error {
	r, err := g.DB.Run(ctx, g.Run.ID)
	if err != nil {
		return err
	}
	if !slices.Contains(r.Unfinished, id) {
		return nil
	}
	_, err = g.DB.UpdateRun(ctx, r.ID, func(r *run.Run) { dropUnfinished(r, id) })
	return err
}

func addUnfinished(r *run.Run, id string) {
	if !slices.Contains(r.Unfinished, id) {
		r.Unfinished = append(r.Unfinished, id)
	}
}

func dropUnfinished(r *run.Run, id string) {
	r.Unfinished = slices.DeleteFunc(r.Unfinished, func(other string) bool { return other == id })
}

// currentKey is the key of the approval that stands for a request now. A request that was withdrawn is asked anew,
// and so is one that was denied, unless that is final.
func (g *Guard) currentKey(ctx context.Context, request Request) (string, error) {
	for key := request.Key; ; {
		earlier, err := g.DB.Approval(ctx, idOf(g.Run.ID, key))
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return "", err
		}
		askAgain := earlier.State == run.ApprovalWithdrawn || earlier.State == run.ApprovalDenied && !request.Final
		if !askAgain {
			return key, nil
		}
		key = "after " + earlier.ID
	}
}
