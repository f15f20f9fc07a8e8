package gitea

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
	"github.com/dispatch/dispatch/internal/platform/retry"
)

// draftPrefix matches the start of a title that makes a pull request a draft, unless Gitea's owner has chosen others.
var draftPrefix = regexp.MustCompile(`(?i)^(?:WIP:|\[WIP\])\s*`)

// checkTime is how long Gitea is given to check a pull request for conflicts. Its queue alone may take two seconds.
const checkTime = 6 * time.Second

var errNotMergeable = errors.New("the pull request is not mergeable")

// PullRequest may report a conflict that is none: Gitea also says "not mergeable" while it is checking for one.
func (c *client) PullRequest(ctx context.Context, number int) (forge.PullRequest, error) {
	pull, err := c.readPull(ctx, number)
	if err != nil {
		return forge.PullRequest{}, err
	}
	return toPullRequest(pull), nil
}

func (c *client) readPull(ctx context.Context, number int) (*sdk.PullRequest, error) {
	pull, _, err := c.api(ctx).GetPullRequest(c.owner, c.name, int64(number))
	if err == nil && (pull.Head == nil || pull.Base == nil) {
		err = errors.New("the answer names no branches")
	}
	return pull, rest.Wrap(err, "read pull request #%d", number)
}

// awaitCheck reads a pull request, and again for up to checkTime while Gitea may be checking the commit for conflicts.
func (c *client) awaitCheck(ctx context.Context, number int, commit string) (*sdk.PullRequest, error) {
	var pull *sdk.PullRequest
	deadline := time.Now().Add(checkTime)
	policy := retry.Policy{
		Delay:     250 * time.Millisecond,
		MaxDelay:  2 * time.Second,
		Retryable: func(err error) bool { return errors.Is(err, errNotMergeable) },
	}
	err := policy.Do(ctx, func() (err error) {
		pull, err = c.readPull(ctx, number)
		if err != nil {
			return err
		}
		mayBeChecking := pull.State == sdk.StateOpen && !pull.Draft && !pull.Mergeable && pull.Head.Sha == commit
		if mayBeChecking && time.Now().Before(deadline) {
			return errNotMergeable
		}
		return nil
	})
	return pull, err
}

// FindPullRequest goes through the pull requests, newest first, because Gitea cannot look one up by its head alone.
func (c *client) FindPullRequest(ctx context.Context, head forge.Branch) (forge.PullRequest, bool, error) {
	options := sdk.ListPullRequestsOptions{State: sdk.StateAll, ListOptions: sdk.ListOptions{Page: 1, PageSize: pageSize}}
	for options.Page != 0 {
		pulls, response, err := c.api(ctx).ListRepoPullRequests(c.owner, c.name, options)
		if err != nil {
			return forge.PullRequest{}, false, rest.Wrap(err, "look for a pull request from %q", head.Name)
		}
		for _, pull := range pulls {
			if from := headOf(pull); from.Name == head.Name && strings.EqualFold(from.Repo, cmp.Or(head.Repo, c.path())) {
				found, err := c.PullRequest(ctx, int(pull.Index))
				return found, err == nil, err
			}
		}
		options.Page = response.NextPage
	}
	return forge.PullRequest{}, false, nil
}

func (c *client) OpenPullRequest(ctx context.Context, request forge.NewPullRequest) (forge.PullRequest, error) {
	options := sdk.CreatePullRequestOption{Head: request.Head.Name, Base: request.Base, Title: request.Title, Body: request.Body}
	if repo := cmp.Or(request.Head.Repo, c.path()); !strings.EqualFold(repo, c.path()) {
		owner, _, _ := strings.Cut(repo, "/")
		options.Head = owner + ":" + request.Head.Name
	}
	if request.Draft {
		options.Title = "WIP: " + request.Title
	}
	pull, _, err := c.api(ctx).CreatePullRequest(c.owner, c.name, options)
	if err != nil {
		return forge.PullRequest{}, rest.Wrap(err, "open a pull request from %q", request.Head.Name)
	}
	opened := toPullRequest(pull)
	if opened.Mergeability == forge.MergeConflict {
		opened.Mergeability = forge.MergeUnknown // Gitea may still be checking.
	}
	return opened, nil
}

func (c *client) SetDescription(ctx context.Context, number int, body string) error {
	_, _, err := c.api(ctx).EditPullRequest(c.owner, c.name, int64(number), sdk.EditPullRequestOption{Body: &body})
	return rest.Wrap(err, "describe pull request #%d", number)
}

func (c *client) Diff(ctx context.Context, number int) (string, error) {
	diff, err := c.conn.Download(ctx, c.address("/pulls/%d.diff", number), rest.AnyType, forge.MaxDiffBytes)
	return string(diff), rest.Wrap(err, "read the diff of pull request #%d", number)
}

func (c *client) Merge(ctx context.Context, number int, commit string, method forge.MergeMethod) error {
	if err := rest.CheckMerge(commit, method); err != nil {
		return err
	}
	// Gitea refuses a merge while it checks for conflicts.
	pull, err := c.awaitCheck(ctx, number, commit)
	if err != nil {
		return err
	}
	if pull.Head.Sha != commit {
		return forge.ErrHeadMoved
	}
	merged, _, err := c.api(ctx).MergePullRequest(c.owner, c.name, int64(number), sdk.MergePullRequestOption{Style: sdk.MergeStyle(method), HeadCommitId: commit})
	if forge.Refusal(err).Status != 0 {
		// A push since the reading above is refused in more than one way.
		now, _, readErr := c.api(ctx).GetPullRequest(c.owner, c.name, int64(number))
		if readErr == nil && now.Head != nil && now.Head.Sha != commit {
			return forge.ErrHeadMoved
		}
	}
	if err == nil && !merged {
		err = errors.New("the answer does not say that it was merged")
	}
	return rest.Wrap(err, "merge pull request #%d", number)
}

func toPullRequest(found *sdk.PullRequest) forge.PullRequest {
	pull := forge.PullRequest{
		Number:       int(found.Index),
		URL:          found.HTMLURL,
		Title:        found.Title,
		Body:         found.Body,
		Author:       loginOf(found.Poster),
		State:        forge.Open,
		Draft:        found.Draft,
		Head:         headOf(found),
		Mergeability: forge.MergeUnknown,
	}
	if found.Head != nil && found.Base != nil {
		pull.HeadCommit = found.Head.Sha
		pull.Base = found.Base.Name
		pull.Mergeability = mergeabilityOf(found)
	}
	if found.Draft {
		pull.Title = draftPrefix.ReplaceAllString(found.Title, "")
	}
	if found.HasMerged {
		pull.State = forge.Merged
	} else if found.State == sdk.StateClosed {
		pull.State = forge.Closed
	}
	return pull
}

func headOf(pull *sdk.PullRequest) forge.Branch {
	if pull.Head == nil {
		return forge.Branch{}
	}
	// Ref, unlike Name, changes when the branch is deleted.
	head := forge.Branch{Name: pull.Head.Name}
	if pull.Head.Repository != nil {
		head.Repo = pull.Head.Repository.FullName
	}
	return head
}

func mergeabilityOf(pull *sdk.PullRequest) forge.Mergeability {
	switch {
	case pull.State != sdk.StateOpen:
		return forge.MergeUnknown
	case pull.Mergeable, pull.MergeBase == pull.Base.Sha: // A branch that has all of its base cannot conflict with it.
		return forge.MergeClean
	case pull.Draft: // Gitea calls no draft mergeable.
		return forge.MergeUnknown
	}
	return forge.MergeConflict
}
