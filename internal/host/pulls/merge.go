package pulls

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Merge merges a commit of a pull request, if a new look at the forge finds it still green and approved.
// The forge itself refuses if the head is another by then.
func (s *Service) Merge(ctx context.Context, id, workflowID, commit string) (contract.PullRequestStep, error) {
	return s.step(ctx, id, workflowID, func(v *visit, ctx context.Context) (contract.PullRequestStep, error) {
		seen, err := v.readState(ctx)
		if err != nil || v.p.Status.Ended() {
			return lookAgain, err
		}
		if err := v.readRest(ctx, &seen); err != nil {
			return lookAgain, err
		}
		if seen.pull.HeadCommit != commit || v.p.Round != nil || !decide(v.p, seen, "", time.Now()).merge {
			return lookAgain, nil
		}
		if err := v.permitMerge(ctx, commit); err != nil {
			return v.holdIfRefused(ctx, err)
		}
		err = v.forge.Merge(ctx, v.p.Number, commit, forge.MergeMethod(v.p.Merge))
		if err == nil || errors.Is(err, forge.ErrHeadMoved) {
			return contract.PullRequestStep{Action: contract.AwaitChange, Wait: shortestWait}, nil
		}
		// A forge also refuses for reasons that pass, such as a second approval that it requires. So this is tried again.
		return lookAgain, fmt.Errorf("merge %.10s: %w", commit, err)
	})
}

// permitMerge asks the policy. If a watch turned merging on, that watch must still have it on.
func (v *visit) permitMerge(ctx context.Context, commit string) error {
	settings, err := v.settings(ctx)
	if err != nil {
		return err
	}
	if v.p.WatchID != "" && settings.Merge == "" && !v.p.Approved {
		return run.Invalidf("the repo's watch does not have merging on: merge on the forge, or resume the pull request to approve it")
	}
	return v.permit(ctx, policy.PRPublish, fmt.Sprintf("the merge of %.10s", commit))
}
