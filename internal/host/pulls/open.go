package pulls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/store"
)

// Open has a workflow push a run's work, open its pull request, and look after that. For a review of a pull request, it has the
// findings posted. The caller's request is the approval. It is safe to repeat.
func (s *Service) Open(ctx context.Context, r run.Run, options pull.Options, caller runs.Caller) (pull.Record, error) {
	return s.openFor(ctx, "", r, options, caller)
}

func (s *Service) openFor(ctx context.Context, workflowID string, r run.Run, options pull.Options, caller runs.Caller) (pull.Record, error) {
	if err := options.Validate(caller.UserID); err != nil {
		return pull.Record{}, err
	}
	r, err := s.DB.LastAttempt(ctx, r.ChainID)
	if err != nil {
		return pull.Record{}, err
	}
	id := run.ShortID(r.ID)
	switch {
	case !r.Closed():
		return pull.Record{}, run.Invalidf("run %s is still %s: `dispatch wait %[1]s` first", id, r.Status)
	case !r.Delivered && !options.Force:
		return pull.Record{}, run.Invalidf("run %s did not deliver (%s): read its diff, and give --force to publish it as it is", id, r.Outcome())
	}
	space, err := s.DB.Space(ctx, r.SpaceID)
	if err != nil {
		return pull.Record{}, err
	}
	number := 0
	if len(space.Repos) == 1 {
		number = space.Repos[0].PullNumber()
	}
	isReview := number != 0 && r.Mode == run.Review
	remote, err := chooseRemote(r, options.Repo, number != 0)
	if err != nil {
		return pull.Record{}, err
	}
	connection, err := s.Forge.Connect(ctx, forgeauth.Actor{UserID: caller.UserID, WorkspaceID: r.WorkspaceID}, remote.Upstream, github.Manage)
	if err != nil {
		return pull.Record{}, err
	}
	defer connection.Close()

	draft := draftOf(run.DerivedID(r.ID, "pull request", remote.Name), connection.Where, caller.UserID, options)
	draft.WorkflowID = workflowID
	draft.Tree = remote.Name
	draft.Review = isReview
	draft.Approved = workflowID == ""
	draft.Round = &pull.Round{RunID: r.ChainID, Exact: true, Force: options.Force}
	if number != 0 {
		err = adopt(ctx, connection, &draft, number)
	} else {
		err = s.nameAfterTask(ctx, connection, &draft, space, r)
	}
	if err != nil {
		return pull.Record{}, forgeauth.ExplainRefusal(err)
	}
	if !isReview {
		r.Mode = run.Chat // The rounds must be able to change the work.
	}
	return s.Records.Track(ctx, draft, r, caller)
}

// draftOf returns the record of a pull request that a user has asked for, as far as it does not depend on a space.
func draftOf(id string, repo forgeauth.Repo, userID string, options pull.Options) pull.Record {
	return pull.Record{
		UserID:  userID,
		Granted: true,
		PullRequest: pull.PullRequest{
			ID:       id,
			Repo:     repo.Path,
			Upstream: repo.CloneURL(),
			Title:    options.Title,
			Base:     options.Base,
			Draft:    options.Draft,
			Terms:    options.Terms,
		},
	}
}

// chooseRemote returns the upstream of the worktree that is named, or else of the only one that the run has changed.
func chooseRemote(r run.Run, name string, mayBeUnchanged bool) (run.Remote, error) {
	var changed []string
	for _, work := range r.Latest().Repos {
		if (work.FilesChanged > 0 || mayBeUnchanged) && (name == "" || work.Name == name) {
			changed = append(changed, work.Name)
		}
	}
	if mayBeUnchanged && len(changed) > 0 {
		changed = changed[:1] // Any others are its submodules.
	}
	id := run.ShortID(r.ID)
	switch {
	case len(changed) == 0 && name != "":
		return run.Remote{}, run.Invalidf("run %s changed nothing in %q: `dispatch show %[1]s` lists its repos", id, name)
	case len(changed) == 0:
		return run.Remote{}, run.Invalidf("run %s left no change, so there is nothing for a pull request", id)
	case len(changed) > 1:
		return run.Remote{}, run.Invalidf("run %s changed %s: open a pull request for each, with --only", id, strings.Join(changed, ", "))
	}
	i := slices.IndexFunc(r.Remotes, func(remote run.Remote) bool { return remote.Name == changed[0] })
	if i < 0 {
		return run.Remote{}, run.Invalidf("%s has no upstream to open a pull request on: use `dispatch land`, or `dispatch fetch`", changed[0])
	}
	return r.Remotes[i], nil
}

// nameAfterTask gives a draft the issue of its space, and a title unless it has one: that of the issue, or else the space's first task.
func (s *Service) nameAfterTask(ctx context.Context, client forge.Client, draft *pull.Record, space run.Space, r run.Run) error {
	if len(space.Repos) == 1 {
		draft.Issue = space.Repos[0].Issue
	}
	if draft.Title != "" {
		return nil
	}
	if draft.Issue != 0 {
		issue, err := client.Issue(ctx, forge.Item{Number: draft.Issue})
		draft.Title = run.Headline(issue.Title, pull.MaxTitle)
		return err
	}
	all, err := s.DB.Runs(ctx, store.RunFilter{SpaceID: r.SpaceID, Limit: maxReceiptRuns})
	if err != nil {
		return err
	}
	first, err := s.DB.Message(ctx, all[len(all)-1].MessageID)
	line, _, _ := strings.Cut(strings.TrimSpace(first.Text), "\n")
	draft.Title = run.Headline(cmp.Or(line, r.Task), titleLength)
	return err
}

// titleLength is that of a title which is taken from a task. It is also the subject of a commit.
const titleLength = 72

// adopt makes a draft that of an existing pull request. What was said there so far wakes nobody.
func adopt(ctx context.Context, connection *forgeauth.Connection, draft *pull.Record, number int) error {
	existing, err := connection.PullRequest(ctx, number)
	if err != nil {
		return fmt.Errorf("read pull request #%d: %w", number, err)
	}
	draft.Number = number
	draft.URL = existing.URL
	draft.Title = run.Headline(existing.Title, pull.MaxTitle)
	draft.Base = existing.Base
	draft.Draft = existing.Draft
	draft.Branch = existing.Head.Name
	draft.HeadRepo = existing.Head.Repo
	draft.Head = existing.HeadCommit
	draft.Adopted = true
	if draft.Review {
		return nil
	}
	repo, err := connection.Repo(ctx)
	if err != nil {
		return fmt.Errorf("read the repo %s: %w", draft.Repo, err)
	}
	switch {
	case existing.State != forge.Open:
		return run.Invalidf("pull request #%d is %s, so nothing can be pushed to it", number, existing.State)
	case existing.Head.Repo == "" || !pull.IsBranchName(existing.Head.Name):
		return run.Invalidf("the branch of pull request #%d is gone, so nothing can be pushed to it", number)
	case strings.EqualFold(existing.Head.Repo, repo.Path) && existing.Head.Name == repo.DefaultBranch:
		return run.Invalidf("pull request #%d comes from the repo's default branch, to which Dispatch does not push", number)
	}
	item := forge.Item{Number: number, IsPull: true}
	comments, err := connection.Comments(ctx, item)
	if err != nil {
		return fmt.Errorf("read the comments on #%d: %w", number, err)
	}
	for _, comment := range comments {
		draft.Handled = append(draft.Handled, CommentKey(item, comment.ID))
	}
	reviews, err := connection.Reviews(ctx, number)
	draft.Handled = append(draft.Handled, keysOf(reviews)...)
	return err
}

// AwaitPublished waits until the work that Open took in has reached the forge. It returns a *run.InvalidError if that is held up.
// After the given time it returns the record as it stands.
func (s *Service) AwaitPublished(ctx context.Context, p pull.Record, patience time.Duration) (pull.Record, error) {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	runID := p.RunID
	settled := func() (done bool, err error) {
		p, err = s.Records.Get(ctx, p.ID)
		return p.Round == nil || p.RunID != runID || p.Status != pull.Working, err
	}
	err := s.DB.Await(waiting, settled, store.WorkspaceTopic(p.WorkspaceID))
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return p, nil
	case err == nil && p.Round != nil && p.RunID == runID:
		return p, run.Invalidf("%s", cmp.Or(p.Refusal, p.Problem, p.Reason))
	case err == nil && p.Round != nil && p.PushedRunID != runID:
		return p, run.Invalidf("the work is not pushed yet. %s It is pushed when run %s ends: `dispatch wait %[2]s`", p.Reason, run.ShortID(p.RunID))
	}
	return p, err
}
