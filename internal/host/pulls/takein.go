package pulls

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/control/pullrequests"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/worktree"
	"github.com/dispatch/dispatch/internal/worktree/branch"
)

// outagePolicy rides out a short outage of the forge, which would otherwise fail a run before its start.
var outagePolicy = retry.Policy{
	Delay:      250 * time.Millisecond,
	MaxDelay:   5 * time.Second,
	MaxElapsed: 2 * time.Minute,
	Retryable:  func(err error) bool { return !isRefusal(err) },
}

// TakeIn gives the space of a round's run the pull request's branch as people have left it, and begins the merge of the
// base branch if the round is for a conflict. It returns a note for the agent. It does so once for each round.
func (s *Service) TakeIn(ctx context.Context, r run.Run) (note string, err error) {
	v := &visit{Service: s}
	if v.p, err = s.Records.Get(ctx, r.Terms.PullRequestID); err != nil {
		return "", err
	}
	round := v.p.Round
	if round == nil || round.RunID != r.ChainID || v.p.Review || v.p.Number == 0 {
		return "", nil
	}
	if round.TakenIn != nil {
		return round.TakenIn.Note, nil
	}
	taken, err := retry.Value(ctx, outagePolicy, func() (pull.TakenIn, error) { return v.takeIn(ctx, r) })
	if err != nil {
		return "", fmt.Errorf("take the pull request's branch in: %w", err)
	}
	err = s.Records.Note(ctx, &v.p, func(p *pull.Record) {
		if p.Round != nil && p.Round.RunID == r.ChainID {
			p.Round.TakenIn = &taken
		}
	})
	if errors.Is(err, pullrequests.ErrChanged) {
		err = nil
	}
	return taken.Note, err
}

func (v *visit) takeIn(ctx context.Context, r run.Run) (taken pull.TakenIn, err error) {
	repo, hosted, err := v.Forge.Locate(ctx, v.p.Upstream)
	if err != nil {
		return taken, err
	}
	if !hosted {
		return taken, run.Invalidf("the server no longer has a token for %s: store one with `dispatch credentials set`", v.p.Upstream)
	}
	tree := v.p.Tree
	if tree == "" {
		folder, _ := v.Trees.Lookup(r.SpaceID)
		tree = folder.Trees[0].Name
	}
	x, err := v.Trees.OpenSpaceExchange(ctx, r.SpaceID, tree)
	if err != nil {
		return taken, err
	}
	defer x.Close()
	if taken.Head, err = v.direct(x, repo.Sibling(v.p.HeadRepo)).Fetch(ctx, v.p.Branch); err != nil || taken.Head == "" {
		return taken, err
	}
	if v.p.Round.MergesBase {
		if taken.Base, err = v.direct(x, repo).Fetch(ctx, v.p.Base); err != nil {
			return taken, err
		}
	}

	intake := worktree.Intake{Key: "round " + r.ChainID, Author: r.Terms.Author, Head: taken.Head, Base: taken.Base, BaseName: v.p.Base}
	if x.Saved.Head == v.p.Pushed.Work || x.Saved.Head == x.Saved.Base {
		// The forge has had all of the space's work, so what people have made of it stands.
		intake.Start = x.Saved.Head
		intake.Replace = true
	} else if intake.Start, _, err = v.workOf(x).Onto(ctx, taken.Head); err != nil && !errors.Is(err, branch.ErrConflict) {
		return taken, err
	}
	if x.Work.Commit == taken.Head && taken.Base == "" {
		return taken, nil
	}
	taken.Note, err = x.TakeIn(ctx, intake)
	return taken, err
}
