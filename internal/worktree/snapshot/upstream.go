package snapshot

import (
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
)

const maxReflog = 16 << 20

// findUpstream returns the newest commits in commit's history that came from the source and not from the space.
// The store must have commit.
func (a *attempt) findUpstream(ctx context.Context, commit string) ([]string, error) {
	if commit == a.Last.Commit || commit == "" {
		return a.Last.Upstream, nil
	}
	certain := slices.Clone(a.Last.Upstream)
	if a.Origin != "" && a.Origin != a.Base {
		certain = append(certain, a.Origin)
	}
	var found []string
	for _, tip := range certain {
		shared, err := sharedCommits(ctx, a.Store, commit, tip)
		if err != nil {
			return nil, err
		}
		found = append(found, shared...)
	}
	for _, branch := range slices.Compact(slices.Clone(a.UpstreamBranches)) {
		shared, err := sharedCommits(ctx, a.history, commit, a.lastFetched(branch))
		if err != nil {
			return nil, err
		}
		for _, id := range shared {
			// A commit that the space had at its last save is its own work, even if the source has merged it since.
			own, err := a.Store.IsAncestor(ctx, id, a.Last.Commit)
			if err != nil {
				return nil, err
			}
			if !own {
				found = append(found, id)
			}
		}
	}
	if len(found) < 2 {
		return found, nil
	}
	newest, err := a.Store.Output(ctx, append([]string{"merge-base", "--independent"}, found...)...)
	return strings.Fields(newest), err
}

// sharedCommits returns the merge bases of commit and tip. It returns none if tip is empty or damaged.
func sharedCommits(ctx context.Context, repo git.Git, commit, tip string) ([]string, error) {
	if tip == "" {
		return nil, nil
	}
	out, _, err := repo.Ask(ctx, "merge-base", "--all", commit, tip)
	if isDamage(err) {
		return nil, nil
	}
	return strings.Fields(out), err
}

// lastFetched returns the commit at which the agent's last fetch found a branch of origin, or "". Fetches after the agent
// has pushed to that branch do not count, since the branch then holds the space's own commits.
func (c Capture) lastFetched(branch string) (commit string) {
	var reflog strings.Builder
	if _, err := c.readGitFile("logs/refs/remotes/origin/"+branch, &reflog, maxReflog); err != nil {
		return ""
	}
	for line := range strings.Lines(reflog.String()) {
		meta, message, _ := strings.Cut(line, "\t")
		if strings.HasPrefix(message, "update by push") {
			break
		}
		fields := strings.Fields(meta)
		isFetch := strings.HasPrefix(message, "fetch") || strings.HasPrefix(message, "pull")
		if isFetch && len(fields) > 1 && git.IsID(fields[1]) {
			commit = fields[1]
		}
	}
	return commit
}
