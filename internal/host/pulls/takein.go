package pulls

import (
	"context"
	"errors"
	"fmt"
	"strings"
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
	if round == nil || v.p.Review || v.p.Number == 0 {
		return "", nil
	}
	// The run may be the retry of one that failed before it got this far.
	chains, err := pullrequests.RoundRuns(ctx, s.DB.Reader, *round)
	if err != nil {
		return "", err
	}
	if chains[len(chains)-1].ChainID != r.ChainID {
		return "", nil
	}
	if round.TakenIn != nil && round.RunID != r.ChainID {
		return "", nil // The files have changed since the note was written.
	}
	if round.TakenIn != nil {
		return round.TakenIn.Note, nil
	}
	taken, err := retry.Value(ctx, outagePolicy, func() (pull.TakenIn, error) { return v.takeIn(ctx, r) })
	if err != nil {
		return "", fmt.Errorf("take the pull request's branch in: %w", err)
	}
	err = s.Records.Note(ctx, &v.p, func(p *pull.Record) {
		if p.Round != nil && p.Round.RunID == round.RunID {
			p.Round.TakenIn = &taken
			p.Offered = taken.Head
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

	intake := worktree.Intake{Key: "round " + v.p.Round.RunID, Author: r.Terms.Author, Head: taken.Head, Base: taken.Base, BaseName: v.p.Base}
	advice := ""
	if x.Saved.Head == v.p.Pushed.Work || x.Saved.Head == x.Saved.Base {
		// The forge has had all of the space's work, so what people have made of it stands.
		intake.Start = x.Saved.Head
		intake.Replace = true
	} else if advice, err = keepUnpushed(ctx, v.workOf(x), &intake); err != nil {
		return taken, err
	}
	if x.Work.Commit == taken.Head && x.Saved.Head == taken.Head && intake.Head == taken.Head && advice == "" && taken.Base == "" {
		return taken, nil
	}
	report, err := x.TakeIn(ctx, intake)
	taken.Note = strings.TrimSpace(report + "\n" + advice)
	return taken, err
}

// keepUnpushed completes the intake of a space whose latest work the forge has not had. It returns what the agent must be told beyond the intake's report.
func keepUnpushed(ctx context.Context, work branch.Work, intake *worktree.Intake) (advice string, err error) {
	own, joined, err := work.Onto(ctx, intake.Head)
	conflicts := errors.Is(err, branch.ErrConflict)
	if err != nil && !conflicts {
		return "", err
	}
	intake.Start = own
	dropped, err := work.Dropped(ctx, intake.Head)
	if err != nil || dropped == "" {
		return "", err
	}
	// People have rewritten the branch. A merge would bring back what they dropped, so the worktree leaves its own history behind.
	intake.Replace = true
	if !conflicts {
		intake.Head = joined
		return "", nil
	}
	return fmt.Sprintf("People have rewritten the branch, and your work that was not pushed conflicts with it, so the worktree no longer has that work. "+
		"`git diff %s %s` shows it: make those changes again. Do not merge either commit.", dropped, own), nil
}
