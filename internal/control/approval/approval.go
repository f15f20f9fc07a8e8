// Package approval applies a run's policy, and asks a person where the policy says to.
//
// An approval is a row in the database, so it survives a restart of the server. It fails closed: if nobody is
// connected to answer and nobody is notified, or nobody answers in time, the answer is no.
//
// approval.go opens and settles approvals. guard.go and permit.go decide when to ask. withdraw.go takes back the
// approvals whose requests were lost.
package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// systemName is recorded as the decider of an approval that no person decided.
const systemName = "Dispatch"

// Ask opens an approval for a run. If the run has asked under the same key before, Ask returns that approval as it
// now is. If nobody is connected to answer, the approval comes back denied, and is not stored. That is only checked
// on opening: an open approval keeps waiting when the person disconnects.
func Ask(ctx context.Context, db *store.Store, runID, key string, question run.Approval) (run.Approval, error) {
	return open(ctx, db, runID, key, question, false)
}

// open is Ask. With atGateway it also lists the approval among the run's unfinished ones: see withdraw.go.
func open(ctx context.Context, db *store.Store, runID, key string, a run.Approval, atGateway bool) (run.Approval, error) {
	a.ID = idOf(runID, key)
	known, err := db.Approval(ctx, a.ID)
	if !errors.Is(err, store.ErrNotFound) {
		return known, err
	}

	err = db.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, runID)
		if err != nil {
			return err
		}
		answerable, err := canBeAnswered(ctx, tx.Reader, r, a)
		if err != nil {
			return err
		}
		if r.Closed() || !answerable {
			a.State = run.ApprovalDenied
			a.Answer = "nobody is connected to answer"
			return nil
		}

		a.RunID = r.ID
		a.AgentName = r.AgentName
		a.State = run.ApprovalPending
		a.CreatedAt = time.Now().UTC()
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
		if !r.OnlyReplays() {
			tx.Publish(automation.EventOfApproval(r.Log, a))
		}
		return appendEvent(ctx, tx, r, a, run.Debug(run.CodeApprovalAsked, "%s", a.Headline()))
	})
	if err != nil {
		return a, fmt.Errorf("open an approval: %w", err)
	}
	return a, nil
}

// idOf returns the id of the approval that a run asks for under a key.
func idOf(runID, key string) string { return run.DerivedID(runID, "approval", key) }

// RunsOf returns what a user's approver lease has in place of a chain's id, when the user is there to answer for all
// their runs and not just for one chain. The owner's lease covers everybody's runs.
func RunsOf(userID string) string { return "user-" + userID }

// canBeAnswered reports whether an approval of the run is worth opening: either the run was told to wait for an
// answer in any case, or somebody who may answer holds an approver lease, or a trigger will notify people of it.
func canBeAnswered(ctx context.Context, db store.Reader, r run.Run, a run.Approval) (bool, error) {
	if r.Terms.AwaitApprover {
		return true, nil
	}
	leases := []string{RunsOf(run.Owner), RunsOf(r.ActingUserID), r.ChainID}
	if r.Subagent() {
		// People follow the top run, and see its subagents' approvals there.
		top, err := db.Run(ctx, r.Terms.Ancestors[0])
		if err != nil {
			return false, err
		}
		leases = append(leases, top.ChainID)
	}
	for _, lease := range leases {
		present, err := db.HasApprover(ctx, lease)
		if err != nil {
			return false, fmt.Errorf("check whether anybody can answer: %w", err)
		}
		if present {
			return true, nil
		}
	}
	return willNotify(ctx, db, r, a)
}

// willNotify reports whether a trigger tells people of an approval, once it is opened.
func willNotify(ctx context.Context, db store.Reader, r run.Run, a run.Approval) (bool, error) {
	if r.OnlyReplays() {
		return false, nil
	}
	triggers, err := store.Triggers.List(ctx, db, r.WorkspaceID)
	if err != nil {
		return false, fmt.Errorf("check whether anybody is notified: %w", err)
	}
	event := automation.EventOfApproval(r.Log, a)
	return slices.ContainsFunc(triggers, func(trigger automation.Trigger) bool { return trigger.Format != "" && trigger.Matches(event) }), nil
}

// Settle records a person's decision on an approval. The first decision stands, and any later one is refused.
func Settle(ctx context.Context, db *store.Store, id, by string, decision run.Decision) (run.Approval, error) {
	a, err := db.Approval(ctx, id)
	if err != nil {
		return a, err
	}
	decision.Answer = strings.TrimSpace(decision.Answer)
	isQuestion := a.Action == nil
	if isQuestion && decision.Grant && decision.Answer == "" {
		return a, run.Invalidf("that is a question: answer it with `dispatch approve %s ANSWER`", run.ShortID(a.ID))
	}

	err = db.Write(ctx, func(tx *store.Tx) error {
		// The run's lock guards its approvals, so the approval is read again under it.
		r, err := tx.LockRun(ctx, a.RunID)
		if err != nil {
			return err
		}
		a, err = tx.Approval(ctx, a.ID)
		if err != nil {
			return err
		}
		if a.State == run.ApprovalWithdrawn {
			return run.Invalidf("approval %s was withdrawn: %s", run.ShortID(a.ID), a.Answer)
		}
		if a.State != run.ApprovalPending {
			return run.Invalidf("approval %s was already %s by %s", run.ShortID(a.ID), a.State, a.DecidedBy)
		}
		a, err = recordDecision(ctx, tx, r, a, by, decision)
		return err
	})
	return a, err
}

// Expire denies the pending approvals of a locked run that expire at or before the given time.
func Expire(ctx context.Context, tx *store.Tx, r run.Run, due time.Time, reason string) error {
	pending, err := tx.PendingApprovals(ctx, r.ID)
	if err != nil {
		return fmt.Errorf("list the pending approvals: %w", err)
	}
	for _, a := range pending {
		if a.ExpiresAt.After(due) {
			continue
		}
		if _, err := recordDecision(ctx, tx, r, a, systemName, run.Decision{Answer: reason}); err != nil {
			return err
		}
	}
	return nil
}

// recordDecision stores the decision on a pending approval of a locked run, and returns the decided approval.
func recordDecision(ctx context.Context, tx *store.Tx, r run.Run, a run.Approval, by string, decision run.Decision) (run.Approval, error) {
	a.State = run.ApprovalDenied
	if decision.Grant {
		a.State = run.ApprovalGranted
	}
	a.DecidedBy = by
	a.Answer = decision.Answer
	if err := tx.PutApproval(ctx, r.ChainID, a); err != nil {
		return a, fmt.Errorf("store the decision: %w", err)
	}
	return a, appendEvent(ctx, tx, r, a, run.Debug(run.CodeApprovalSettled, "%s", describeDecision(a)))
}

// describeDecision words a decided approval for the transcript, which already has the question.
func describeDecision(a run.Approval) string {
	answer := run.Headline(a.Answer, maxShownAnswer)
	switch {
	case a.Action == nil && a.State == run.ApprovalGranted:
		return fmt.Sprintf("answered by %s: %s", a.DecidedBy, answer)
	case a.Action == nil:
		return fmt.Sprintf("declined by %s: %s", a.DecidedBy, cmp.Or(answer, "no reason given"))
	case answer != "":
		return fmt.Sprintf("%s by %s: %s (%s)", a.State, a.DecidedBy, a.Headline(), answer)
	}
	return fmt.Sprintf("%s by %s: %s", a.State, a.DecidedBy, a.Headline())
}

// maxShownAnswer is how much of an answer the transcript repeats. The agent gets all of it.
const maxShownAnswer = 500

// appendEvent adds an event about an approval to its run. A subagent's event also goes to the top run, since that
// is the one that people follow.
func appendEvent(ctx context.Context, tx *store.Tx, r run.Run, a run.Approval, event run.Event) error {
	event.ID = a.ID
	if r.Subagent() {
		// ErrStale means that the top run has closed, and takes no more events.
		err := tx.Append(ctx, r.Terms.Ancestors[0], event)
		if err != nil && !errors.Is(err, store.ErrStale) {
			return err
		}
	}
	return tx.Append(ctx, r.ID, event)
}
