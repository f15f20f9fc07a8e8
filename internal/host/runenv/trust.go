package runenv

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Review is what a repo asks for that needs the owner's consent, beside what has that already.
type Review struct {
	environment.Trust
	Wanted environment.Grants
}

// Review reads what a source's settings ask for now. trees must be able to fetch the source.
func (s *Service) Review(ctx context.Context, trees *worktree.Manager, workspaceID string, source run.Source) (Review, error) {
	location, setups, err := trees.SourceSetups(ctx, source)
	if err != nil {
		return Review{}, err
	}
	var review Review
	for _, setup := range setups {
		review.Wanted = review.Wanted.With(environment.Wanted(setup, s.Host.Limits.Run.Memory)...)
	}
	review.Trust, err = s.DB.Trusted(ctx, workspaceID, location)
	return review, err
}

// Locations returns the names under which consent for a repo is stored: its own and, for a checkout, its upstream's.
// The space of a pull request is made from the upstream.
func Locations(ctx context.Context, location string) []string {
	// A repo that is gone, or has no upstream, is known by its own name alone.
	if upstream, _ := gitgate.Upstream(ctx, location); upstream != "" && upstream != location {
		return []string{location, upstream}
	}
	return []string{location}
}
