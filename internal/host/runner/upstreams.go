package runner

import (
	"context"
	"sync"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
)

// upstreamFinder finds what the origin of each worktree stands for. That takes a few git commands for each local repo,
// so it is done while the worktrees are being built.
type upstreamFinder struct {
	running sync.WaitGroup
	// found holds the upstreams of the space's sources by their location, once running is done.
	found map[string]string
}

func findUpstreams(ctx context.Context, sources []run.Source) *upstreamFinder {
	f := &upstreamFinder{found: map[string]string{}}
	f.running.Go(func() {
		for _, source := range sources {
			f.found[source.Location] = upstreamOf(ctx, source.Location)
		}
	})
	return f
}

// of returns the upstream of a worktree's source, or "" if it has none.
func (f *upstreamFinder) of(ctx context.Context, location string) string {
	f.running.Wait()
	if upstream, known := f.found[location]; known {
		return upstream
	}
	return upstreamOf(ctx, location)
}

func upstreamOf(ctx context.Context, location string) string {
	// A source that has been moved or deleted leaves the worktree with no origin, which is no reason to fail the run.
	upstream, _ := gitgate.Upstream(ctx, location)
	return upstream
}
