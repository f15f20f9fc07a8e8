package pulls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/worktree"
	"github.com/dispatch/dispatch/internal/worktree/branch"
)

// direct returns the way from an exchange to a repo on the pull request's forge: its own, or its fork.
func (v *visit) direct(x *worktree.Exchange, repo forgeauth.Repo) gitgate.Direct {
	access := func(ctx context.Context, write bool) (gitgate.Access, error) {
		// A watch lends its token for the workflow's own branch, or one that a person on the forge has named. Any other push is the user's own.
		need := github.Manage
		if write && v.p.Adopted && v.p.WatchID == "" {
			need = github.Push
		}
		access, err := v.Forge.Access(ctx, v.actor(), v.p.Upstream, need)
		access.URL = repo.CloneURL()
		return access, err
	}
	return gitgate.Direct{Dir: x.Dir, Upstream: repo.CloneURL(), Access: access}
}

// workOf returns an exchange's work with what the record knows of its branch.
func (v *visit) workOf(x *worktree.Exchange) branch.Work {
	work := x.Work
	work.Pushed = v.p.Pushed.Own
	work.Offered = v.p.Offered
	work.Subject = v.p.Title
	if v.p.Number != 0 {
		work.Subject = "Update " + subjectOf(v.p)
	}
	if v.p.Round.Cause != "" && v.p.Number != 0 {
		work.Subject = "Address " + v.p.Round.Cause
	}
	if taken := v.p.Round.TakenIn; taken != nil {
		work.Offered = taken.Head
	}
	if work.Pushed == "" && work.Offered == "" && v.p.Adopted {
		work.Offered = x.Saved.Base
	}
	return work
}

// errNoChange means that a first round changed nothing, so that there is no pull request to open.
var errNoChange = errors.New("the work changes nothing")

// push puts a run's work on the pull request's branch, and records that. If the work cannot go there as it is, it records why in the round.
func (v *visit) push(ctx context.Context, last run.Run) error {
	x, err := v.Spaces.OpenExchange(ctx, last, v.p.Tree)
	if err != nil {
		return err
	}
	defer x.Close()
	if v.p.Number == 0 && x.Saved.FilesChanged == 0 {
		return errNoChange
	}
	if v.p.HeadRepo == "" {
		if err := v.chooseBranches(ctx, x.Branch); err != nil {
			return err
		}
	}
	base, err := v.direct(x, v.forge.Where).Fetch(ctx, v.p.Base)
	if err != nil {
		return err
	}
	head := v.direct(x, v.forge.Where.Sibling(v.p.HeadRepo))
	remote, err := head.Fetch(ctx, v.p.Branch)
	if err != nil {
		return err
	}
	if err := v.checkStart(ctx, x, base, remote); err != nil {
		return err
	}

	if marked := x.Saved.Conflicts; len(marked) > 0 && !v.p.Round.Force {
		return run.Invalidf("the work has unresolved conflicts in %s: have the agent resolve them with `dispatch sync %s`, and then run `dispatch pr %[2]s`",
			run.ListPaths(marked), v.p.SpaceName)
	}

	work := v.workOf(x)
	taken := cmp.Or(v.p.Round.TakenIn, &pull.TakenIn{})
	if taken.Base != "" && !v.p.Round.Force {
		// Without this, files with conflict markers could be pushed.
		if merged, _ := work.Repo.IsAncestor(ctx, taken.Base, work.Commit); !merged {
			return v.Records.Update(ctx, &v.p, func(p *pull.Record) { p.Round.Failure = "The agent did not finish its merge of the base branch." })
		}
	}
	pushed := pull.Pushed{Work: x.Saved.Head, Turn: last.Turn, Replaced: remote}
	pushed.Own, pushed.Head, err = work.Onto(ctx, remote)
	if errors.Is(err, branch.ErrConflict) && remote == taken.Head {
		// The agent has been given this very commit, so waking it for that again could go on until the budget is spent.
		return v.Records.Update(ctx, &v.p, func(p *pull.Record) { p.Round.Failure = "The agent did not finish its merge of people's commits." })
	}
	if errors.Is(err, branch.ErrConflict) {
		return v.Records.Update(ctx, &v.p, func(p *pull.Record) { p.Round.CollidesWith = remote })
	}
	if err != nil {
		return err
	}
	if pushed.Head != remote {
		if err := v.permit(ctx, policy.GitPush, "the push to "+v.p.Branch); err != nil {
			return err
		}
		objects, err := x.LFS(ctx)
		if err != nil {
			return err
		}
		if err := head.Push(ctx, v.p.Branch, remote, pushed.Head, objects); err != nil {
			return err
		}
	}
	hasBase, err := work.Repo.IsAncestor(ctx, base, pushed.Head)
	if err != nil {
		return err
	}
	if hasBase {
		pushed.Base = base
	}
	pushed.At = time.Now().UTC()
	return v.Records.Note(ctx, &v.p, func(p *pull.Record) {
		// If this push is a repetition, the forge may still show the head from before the first.
		if pushed.Replaced == pushed.Head {
			pushed.Replaced = p.Pushed.Replaced
			if p.Head != pushed.Head {
				pushed.Replaced = p.Head
			}
		}
		p.Pushed = pushed
		p.Offered = ""
		p.Head = pushed.Head
		p.ChangedAt = pushed.At
	})
}

// chooseBranches decides on the base of a new pull request, and on the repo for its branch. started is the branch that the space started on.
func (v *visit) chooseBranches(ctx context.Context, started string) error {
	// Nothing is forked or pushed for a pull request that could not be opened.
	if err := v.permit(ctx, policy.PRCreate, "opening the pull request"); err != nil {
		return err
	}
	repo, err := v.forge.Repo(ctx)
	if err != nil {
		return fmt.Errorf("read the repo %s: %w", v.p.Repo, err)
	}
	base := v.p.Base
	if base == "" && started != "" {
		commit, err := v.forge.BranchHead(ctx, started)
		if err != nil {
			return err
		}
		if commit != "" {
			base = started
		}
	}
	head := repo
	if !repo.CanPush {
		if err := v.permit(ctx, policy.GitPush, "the push to a fork"); err != nil {
			return err
		}
		if head, err = v.forge.Fork(ctx); err != nil {
			return fmt.Errorf("fork %s, to which the token may not push: %w", v.p.Repo, err)
		}
	}
	return v.Records.Update(ctx, &v.p, func(p *pull.Record) {
		p.Base = cmp.Or(base, repo.DefaultBranch)
		p.HeadRepo = head.Path
	})
}

// checkStart refuses a push that would publish more than the agent's work: commits from the user's checkout that the forge
// has never had. The space may have begun on those, or have got them from a sync.
func (v *visit) checkStart(ctx context.Context, x *worktree.Exchange, base, remote string) error {
	if base == "" {
		return run.Invalidf("%s has no branch %s: name the base with --base", v.p.Repo, v.p.Base)
	}
	if remote == "" && v.p.Number != 0 {
		return run.Invalidf("the branch %s has been deleted: restore it and resume the pull request, or close that", v.p.Branch)
	}
	// A space that began on the pull request's own branch began on nothing private, even if that branch has been rewritten since.
	if v.p.Round.Force || (v.p.Adopted && v.p.Pushed.Work == "") {
		return nil
	}
	published := strings.Fields(base + " " + remote + " " + v.p.Pushed.Work)
	count, err := x.Work.Repo.Output(ctx, append([]string{"rev-list", "--count", "--ignore-missing", x.Saved.Base, "--not"}, published...)...)
	if err != nil || count == "0" {
		return err
	}
	if v.p.Number != 0 {
		return run.Invalidf("the work builds on commits that %s lacks (%s), and the push would publish them too: push them first and resume the pull request, or run `dispatch pr %s --force`",
			v.p.Base, count, v.p.SpaceName)
	}
	return run.Invalidf("the work builds on commits that %s lacks (%s), and the pull request would publish them too: push them first, or choose another --base, or give --force", v.p.Base, count)
}
