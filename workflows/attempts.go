package workflows

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// attemptSet is the state of one Attempts workflow.
type attemptSet struct {
	// ranking is as the database last gave it.
	ranking attempts.Ranking
	status  contract.AttemptsStatus
}

// Attempts runs one task in several spaces at once, each as a child Dispatch, and returns their ranking.
// It completes however they end. Cancelling it stops them all, and the error then carries the ranking.
//
// The workflow does not watch the budget: the runs share one, which the gateway checks before each model call.
func Attempts(ctx workflow.Context, request run.Request) (attempts.Ranking, error) {
	always := withoutCancel(ctx)
	set := &attemptSet{}
	if err := set.admit(always, request); err != nil {
		return attempts.Ranking{}, err
	}

	// There is a second round only if a person has meanwhile retried one of the runs, or sent it a late message.
	for !set.ranking.Done {
		if err := set.awaitRuns(ctx); err != nil {
			return attempts.Ranking{}, err
		}
		ranking, err := local(always, contract.RankAttempts, contract.Ref{ID: set.status.SetID})
		if err != nil {
			return attempts.Ranking{}, unwrapActivityError(err)
		}
		set.ranking = ranking
	}

	set.show(always)
	if ctx.Err() != nil {
		return set.ranking, temporal.NewCanceledError(set.ranking)
	}
	return set.ranking, nil
}

// admit binds the workflow to its set in the database.
func (s *attemptSet) admit(ctx workflow.Context, request run.Request) error {
	err := workflow.SetQueryHandler(ctx, contract.QueryStatus, func() (contract.AttemptsStatus, error) { return s.status, nil })
	if err != nil {
		return err
	}
	admission := admissionOf(ctx, request)
	if request.RunID != "" {
		s.ranking, err = local(ctx, contract.AdmitAttempts, admission)
	} else {
		// A pipeline's request has yet to be accepted, which may have to ask a repo's server for its commit.
		s.ranking, err = remote(ctx, onAnyHost("Pin the starting commit, and make the runs"), contract.AdmitAttempts, admission)
	}
	if err != nil {
		return unwrapActivityError(err)
	}
	s.status.SetID = s.ranking.Set.ID
	return nil
}

// awaitRuns carries out the runs that are open, all at once, and returns when they have ended.
func (s *attemptSet) awaitRuns(ctx workflow.Context) error {
	var failure error
	for _, entry := range s.ranking.Entries {
		if entry.Run.Closed() {
			continue
		}
		// A recovery is the child of the run before it, so this workflow only ever deals with a chain's first run.
		child := contract.RunInfoOf(entry.Run)
		child.RunID = entry.Run.ChainID
		s.status.Open = append(s.status.Open, child.RunID)
		workflow.Go(ctx, func(ctx workflow.Context) {
			if _, err := runChild(ctx, child); err != nil {
				failure = err
			}
			s.status.Open = slices.DeleteFunc(s.status.Open, func(id string) bool { return id == child.RunID })
			s.show(ctx)
		})
	}
	s.show(ctx)
	if err := workflow.Await(withoutCancel(ctx), func() bool { return len(s.status.Open) == 0 }); err != nil {
		return err
	}
	return failure
}

// show puts the set's progress, and in the end its ranking, on the workflow's page in the Temporal UI.
func (s *attemptSet) show(ctx workflow.Context) {
	set := s.ranking.Set
	lines := []string{contract.Markdown(set.Task), ""}
	if s.ranking.Done {
		for _, entry := range s.ranking.Entries {
			lines = append(lines, fmt.Sprintf("%d. Run %s on %s: %s, %s",
				entry.Rank, run.ShortID(entry.Run.ID), contract.Markdown(string(entry.Run.Model)), entry.Outcome, run.Dollars(entry.CostMicros)))
		}
	} else {
		lines = append(lines, fmt.Sprintf("**Now:** %d of %d runs have yet to end.", len(s.status.Open), len(set.RunIDs)))
	}
	lines = append(lines, "", fmt.Sprintf("See `dispatch compare %s`.", run.ShortID(set.RunIDs[0])))
	workflow.SetCurrentDetails(ctx, strings.Join(lines, "\n"))
}
