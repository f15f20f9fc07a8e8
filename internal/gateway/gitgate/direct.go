package gitgate

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
)

// Direct is the server's own way to an upstream, for a repo of its own and with no agent involved. Its caller asks the policy.
type Direct struct {
	// Dir is a bare repo that no agent can write to.
	Dir      string
	Upstream string
	// Access is as in Config.
	Access func(ctx context.Context, write bool) (Access, error)
}

func (d Direct) mirror() *mirror {
	access := func(ctx context.Context, _ Repo, write bool) (Access, error) { return d.Access(ctx, write) }
	return &mirror{Repo: Repo{Name: d.Upstream, Upstream: d.Upstream}, dir: d.Dir, config: &Config{Dir: filepath.Dir(d.Dir), Access: access}}
}

// Fetch fetches a branch, and returns its commit, or "" if the upstream has no such branch.
func (d Direct) Fetch(ctx context.Context, branch string) (string, error) {
	m := d.mirror()
	local := "refs/fetched/" + fileName(m.Repo) + "/" + branch
	missing := false
	err := m.withRemote(ctx, false, func(upstream remote) error {
		err := upstream.With("GIT_DIR="+d.Dir).Run(ctx, "fetch", "--quiet", "--no-tags", "--update-shallow", "--no-auto-gc",
			"--no-recurse-submodules", "--no-write-fetch-head", "--", upstream.url, "+refs/heads/"+branch+":"+local)
		if refusal := git.Refusal(err); refusal != nil && strings.Contains(refusal.Stderr, "couldn't find remote ref") {
			missing = true
			return nil
		}
		return upstream.describeError("the branch "+branch+" could not be fetched", err)
	})
	if err != nil || missing {
		return "", err
	}
	return m.git().Commit(ctx, local)
}

// Push moves a branch from one commit to another, with the Git LFS objects that it needs. from is empty for a new branch.
// It changes nothing if the branch is not at from. It returns a *run.InvalidError if the upstream refuses the push for good.
func (d Direct) Push(ctx context.Context, branch, from, to string, objects []lfs.Source) error {
	m := d.mirror()
	m.config.Review = func(context.Context, Repo, string, []string, []string) ([]lfs.Source, error) { return objects, nil }
	update := Update{Ref: "refs/heads/" + branch, Old: from, New: to}
	p := pendingPush{mirror: m, request: request{updates: []Update{update}}, objects: filepath.Join(d.Dir, "objects")}
	lfsFiles, err := p.review(ctx)
	if err != nil {
		return err
	}
	result, err := p.forward(ctx, lfsFiles)
	reason, refused := result.refused[update.Ref]
	if err == nil || !refused || strings.Contains(reason, "remote failed to report") {
		return err
	}
	// An upstream also refuses a push that another has overtaken, which may even be an earlier try of this one.
	now, fetchErr := d.Fetch(ctx, branch)
	switch {
	case fetchErr != nil:
		return errors.Join(err, fetchErr)
	case now == to:
		return nil
	case now != from || strings.Contains(err.Error(), "cannot lock ref"):
		return errors.New("the branch " + branch + " was pushed to meanwhile")
	}
	return run.Invalidf("the forge refuses the push (%s): %v", reason, err)
}
