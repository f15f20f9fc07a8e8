package pullrequests

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Wake is a reason to wake the agent of a pull request.
type Wake struct {
	Round   pull.Round
	Message run.Message
	// Keys are those of the comments, the failure or the conflict that the round deals with.
	Keys []string
	// Users are those whose words the agent gets. From then on it has the owner's rights only if all of them do.
	Users []string
}

// StartRound creates the run of a pull request's next round, and records in the same transaction that its causes are
// handled. So none of them wakes the agent twice. It fails with ErrChanged if p is out of date.
func (s *Service) StartRound(ctx context.Context, p *pull.Record, wake Wake) error {
	rounds := p.Rounds
	return s.decide(ctx, p, func(tx runs.SpaceTx, locked *pull.Record) error {
		if locked.Rounds != rounds {
			return ErrChanged
		}
		for _, userID := range wake.Users {
			runs.ActFor(&locked.Template, runs.Caller{UserID: run.Origin{UserID: locked.Template.ActingUserID}.With(userID).UserID})
		}
		locked.Handled = append(locked.Handled, wake.Keys...)
		round := wake.Round
		if locked.Round != nil {
			round = carryOver(round, *locked.Round)
			// The worktree may still have the conflict markers of that merge.
			round.MergesBase = round.MergesBase || locked.Round.MergesBase
		}
		return s.startRound(ctx, tx, locked, round, wake.Message)
	})
}

// carryOver gives a round the answers that are still owed from one whose work never reached the forge.
func carryOver(round, unfinished pull.Round) pull.Round {
	round.Comments = slices.Concat(unfinished.Comments, round.Comments)
	round.AnswersOnPull = round.AnswersOnPull || unfinished.AnswersOnPull
	round.AnswersOnIssue = round.AnswersOnIssue || unfinished.AnswersOnIssue
	return round
}

func (s *Service) startRound(ctx context.Context, tx runs.SpaceTx, p *pull.Record, round pull.Round, message run.Message) error {
	p.Rounds++
	r := runs.Successor(p.Template, run.DerivedID(p.ID, "round", fmt.Sprint(p.Rounds)))
	r.WakeReason = run.WakeFollowUp
	if tx.Space.Turns == 0 {
		r.WakeReason = run.WakeAssignment
	}
	r.Starter = p.WorkflowID
	r.Terms.Ceiling = p.Ceiling()
	r.Terms.PullRequestID = p.ID
	r.Terms.AnswersReview = len(round.Comments) > 0
	if err := s.runs.Start(ctx, tx, &r, message, runs.Caller{KeysOf: p.ID, Unattended: true}); err != nil {
		return err
	}
	round.RunID = r.ID
	p.Round = &round
	p.RunID = r.ID
	p.Approved = false
	p.Refusal = ""
	p.Resumed = false
	return setStatus(ctx, tx, p, pull.Working, "The agent works on "+round.Cause+".")
}

// FinishRound records that the work of a round, which ended with the given run, has reached the forge. It fails with ErrChanged if p is out of date.
func (s *Service) FinishRound(ctx context.Context, p *pull.Record, runID string, status pull.Status, reason string) error {
	return s.decide(ctx, p, func(tx runs.SpaceTx, locked *pull.Record) error {
		locked.Round = nil
		locked.RunID = runID
		locked.PushedRunID = runID
		locked.Approved = false
		locked.Resumed = false
		locked.Problem = ""
		return setStatus(ctx, tx, locked, status, reason)
	})
}

// RoundRuns returns the last attempt of each of a round's chains, in order: its own, and then those that retried or continued it.
func RoundRuns(ctx context.Context, db store.Reader, round pull.Round) ([]run.Run, error) {
	var chains []run.Run
	for chainID := round.RunID; chainID != ""; {
		last, err := db.LastAttempt(ctx, chainID)
		if err != nil {
			return nil, fmt.Errorf("read the run of the pull request: %w", err)
		}
		chains = append(chains, last)
		if round.Exact {
			break
		}
		chainID = cmp.Or(last.RetriedAs, last.FollowedBy)
	}
	return chains, nil
}

// RunChanged has the workflows that wait for a run in the locked space look at it. It is called when a chain starts or ends.
func RunChanged(ctx context.Context, tx runs.SpaceTx) error {
	records, err := store.PullRequests.Group(ctx, tx.Reader, tx.Space.ID)
	if err != nil {
		return err
	}
	for _, p := range records {
		if p.Round == nil || p.Status.Ended() {
			continue
		}
		if err := look(ctx, tx.Tx, p); err != nil {
			return err
		}
	}
	return nil
}
