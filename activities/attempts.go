package activities

import (
	"context"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"go.temporal.io/sdk/activity"
)

// AdmitAttempts returns the first ranking of the workflow's attempt set. If the request came straight to Temporal, it creates the set first.
func (a *Activities) AdmitAttempts(ctx context.Context, admission contract.Admission) (attempts.Ranking, error) {
	info := activity.GetInfo(ctx)
	if !info.IsLocalActivity {
		defer a.startHeartbeats(ctx, "").stop()
	}
	ranking, err := a.Intake.AdmitAttempts(ctx, admission.Request, info.WorkflowExecution.ID, admission.Pipeline)
	return ranking.Shortened(contract.MaxRankingBytes), err
}

// RankAttempts ranks the runs of an attempt set as they stand.
func (a *Activities) RankAttempts(ctx context.Context, ref contract.Ref) (attempts.Ranking, error) {
	set, err := store.AttemptSets.Get(ctx, a.Runs.DB.Reader, ref.ID)
	if err != nil {
		return attempts.Ranking{}, err
	}
	ranking, err := runs.RankSet(ctx, a.Runs.DB.Reader, run.Owner, set, attempts.Cost)
	return ranking.Shortened(contract.MaxRankingBytes), err
}
