package github

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	gogithub "github.com/google/go-github/v88/github"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

func (c *repoClient) PullRequest(ctx context.Context, number int) (forge.PullRequest, error) {
	pull, _, err := c.api.PullRequests.Get(ctx, c.repo.Owner, c.repo.Name, number)
	if err != nil {
		return forge.PullRequest{}, rest.Wrap(err, "read pull request #%d", number)
	}
	return toPullRequest(pull), nil
}

func (c *repoClient) FindPullRequest(ctx context.Context, head forge.Branch) (forge.PullRequest, bool, error) {
	pulls, err := allPages(func(page gogithub.ListOptions) ([]*gogithub.PullRequest, *gogithub.Response, error) {
		options := &gogithub.PullRequestListOptions{State: "all", Head: c.label(head), Sort: "created", Direction: "desc", ListOptions: page}
		return c.api.PullRequests.List(ctx, c.repo.Owner, c.repo.Name, options)
	})
	if err != nil {
		return forge.PullRequest{}, false, rest.Wrap(err, "look for a pull request from %q", head.Name)
	}
	for _, pull := range pulls {
		// The filter names only the owner, who may have a fork beside the repo.
		from := toPullRequest(pull).Head
		if from.Name == head.Name && strings.EqualFold(from.Repo, cmp.Or(head.Repo, c.repo.String())) {
			// The list does not tell of conflicts.
			found, err := c.PullRequest(ctx, pull.GetNumber())
			return found, err == nil, err
		}
	}
	return forge.PullRequest{}, false, nil
}

// label returns OWNER:BRANCH, which is how GitHub names the head of a pull request.
func (c *repoClient) label(head forge.Branch) string {
	owner, _, _ := strings.Cut(cmp.Or(head.Repo, c.repo.String()), "/")
	return owner + ":" + head.Name
}

func (c *repoClient) OpenPullRequest(ctx context.Context, request forge.NewPullRequest) (forge.PullRequest, error) {
	pull, _, err := c.api.PullRequests.Create(ctx, c.repo.Owner, c.repo.Name, &gogithub.NewPullRequest{
		Head: new(c.label(request.Head)), Base: &request.Base, Title: &request.Title, Body: &request.Body, Draft: &request.Draft,
	})
	if err != nil {
		return forge.PullRequest{}, rest.Wrap(err, "open a pull request from %q", request.Head.Name)
	}
	return toPullRequest(pull), nil
}

func (c *repoClient) SetDescription(ctx context.Context, number int, body string) error {
	_, _, err := c.api.PullRequests.Edit(ctx, c.repo.Owner, c.repo.Name, number, &gogithub.PullRequest{Body: &body})
	return rest.Wrap(err, "describe pull request #%d", number)
}

func (c *repoClient) Diff(ctx context.Context, number int) (string, error) {
	diff, err := c.conn.Download(ctx, c.address("/pulls/%d", number), "application/vnd.github.diff", forge.MaxDiffBytes)
	if forge.Refusal(err).Status == http.StatusNotAcceptable {
		// GitHub has lower limits of its own.
		return "", rest.Wrap(forge.ErrTooLarge, "read the diff of pull request #%d (%s)", number, forge.Refusal(err).Message)
	}
	return string(diff), rest.Wrap(err, "read the diff of pull request #%d", number)
}

func (c *repoClient) Merge(ctx context.Context, number int, commit string, method forge.MergeMethod) error {
	if err := rest.CheckMerge(commit, method); err != nil {
		return err
	}
	result, _, err := c.api.PullRequests.Merge(ctx, c.repo.Owner, c.repo.Name, number, "", &gogithub.PullRequestOptions{SHA: commit, MergeMethod: string(method)})
	if err == nil && !result.GetMerged() {
		err = errors.New("the answer does not say that it was merged")
	}
	return rest.ExplainMerge(ctx, c, number, commit, err)
}

func toPullRequest(found *gogithub.PullRequest) forge.PullRequest {
	pull := forge.PullRequest{
		Number:       found.GetNumber(),
		URL:          found.GetHTMLURL(),
		Title:        found.GetTitle(),
		Body:         found.GetBody(),
		Author:       found.GetUser().GetLogin(),
		State:        forge.Open,
		Draft:        found.GetDraft(),
		Head:         forge.Branch{Repo: found.GetHead().GetRepo().GetFullName(), Name: found.GetHead().GetRef()},
		HeadCommit:   found.GetHead().GetSHA(),
		Base:         found.GetBase().GetRef(),
		Mergeability: forge.MergeUnknown,
	}
	switch {
	case found.MergedAt != nil:
		pull.State = forge.Merged
	case found.GetState() != "open":
		pull.State = forge.Closed
	case found.GetMergeable():
		pull.Mergeability = forge.MergeClean
	case found.Mergeable != nil:
		pull.Mergeability = forge.MergeConflict
	}
	return pull
}
