package pulls

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
)

// confirmConflict asks git about a conflict that the forge reports, and takes it out of the sight if there is none.
// A forge's word can be out of date, and Gitea says the same while it is still finding out. No agent is woken for that.
func (v *visit) confirmConflict(ctx context.Context, s *sight) error {
	key := conflictKey(*s)
	if slices.Contains(v.p.Handled, key) {
		return nil
	}
	if v.p.MergesCleanly != key {
		clean, err := v.mergesCleanly(ctx)
		if run.IsInvalid(err) {
			return nil // This host lacks the work, which leaves the forge's word.
		}
		if err != nil || !clean {
			return err
		}
		if err := v.Records.Update(ctx, &v.p, func(p *pull.Record) { p.MergesCleanly = key }); err != nil {
			return err
		}
	}
	s.pull.Mergeability = forge.MergeUnknown
	return nil
}

// mergesCleanly reports whether git can merge the pull request's branch with its base, as they are now.
func (v *visit) mergesCleanly(ctx context.Context) (bool, error) {
	// Any saved work of the space will do. It only saves fetching the whole history.
	r, err := v.DB.Run(ctx, cmp.Or(v.p.PushedRunID, v.p.RunID))
	if err != nil {
		return false, err
	}
	x, err := v.Spaces.OpenExchange(ctx, r, v.p.Tree)
	if err != nil {
		return false, err
	}
	defer x.Close()
	base, err := v.direct(x, v.forge.Where).Fetch(ctx, v.p.Base)
	if err != nil {
		return false, err
	}
	head, err := v.direct(x, v.forge.Where.Sibling(v.p.HeadRepo)).Fetch(ctx, v.p.Branch)
	if err != nil || base == "" || head == "" {
		return false, err
	}
	_, clean, err := x.Work.Repo.Ask(ctx, "merge-tree", "--write-tree", "--no-messages", base, head)
	if err != nil {
		return false, fmt.Errorf("try the merge with the base branch, which needs git 2.38: %w", err)
	}
	return clean, nil
}
