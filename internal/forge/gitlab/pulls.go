package gitlab

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// draftPrefix matches the start of a title that makes a merge request a draft.
var draftPrefix = regexp.MustCompile(`(?i)^(?:Draft:|\[Draft\]|\(Draft\))\s*`)

func (c *client) PullRequest(ctx context.Context, number int) (forge.PullRequest, error) {
	// The SDK lacks merge_status. Its successor names only one obstacle, such as being a draft, and so can hide that GitLab is still checking.
	var found struct {
		sdk.BasicMergeRequest
		MergeStatus string `json:"merge_status"`
	}
	if _, err := c.conn.GetJSON(ctx, c.address("/merge_requests/%d", number), &found); err != nil {
		return forge.PullRequest{}, rest.Wrap(err, "read merge request !%d", number)
	}
	source, err := c.sourceOf(ctx, &found.BasicMergeRequest)
	if err != nil {
		return forge.PullRequest{}, err
	}
	pull := toPullRequest(&found.BasicMergeRequest, source)
	switch status := cmp.Or(found.MergeStatus, found.DetailedMergeStatus); {
	case pull.State != forge.Open || status == "preparing" || strings.Contains(status, "check"):
	case found.HasConflicts:
		pull.Mergeability = forge.MergeConflict
	default:
		pull.Mergeability = forge.MergeClean
	}
	return pull, nil
}

// sourceOf returns the path of the repo that has a merge request's branch, or "" if that is gone or hidden.
func (c *client) sourceOf(ctx context.Context, pull *sdk.BasicMergeRequest) (string, error) {
	if pull.SourceProjectID == pull.TargetProjectID {
		return c.path, nil
	}
	if pull.SourceProjectID == 0 {
		return "", nil
	}
	project, _, err := c.api.Projects.GetProject(pull.SourceProjectID, nil, sdk.WithContext(ctx))
	if rest.IsNotFound(err) {
		return "", nil
	}
	return valueOf(project).PathWithNamespace, rest.Wrap(err, "read the fork of merge request !%d", pull.IID)
}

func (c *client) FindPullRequest(ctx context.Context, head forge.Branch) (forge.PullRequest, bool, error) {
	pulls, err := allPages(func(page sdk.ListOptions) ([]*sdk.BasicMergeRequest, *sdk.Response, error) {
		options := &sdk.ListProjectMergeRequestsOptions{ListOptions: page, SourceBranch: &head.Name, OrderBy: new("created_at"), Sort: new("desc")}
		return c.api.MergeRequests.ListProjectMergeRequests(c.path, options, sdk.WithContext(ctx))
	})
	if err != nil {
		return forge.PullRequest{}, false, rest.Wrap(err, "look for a merge request from %q", head.Name)
	}
	for _, pull := range pulls {
		source, err := c.sourceOf(ctx, pull)
		if err != nil {
			return forge.PullRequest{}, false, err
		}
		if pull.SourceBranch == head.Name && strings.EqualFold(source, cmp.Or(head.Repo, c.path)) {
			found, err := c.PullRequest(ctx, int(pull.IID))
			return found, err == nil, err
		}
	}
	return forge.PullRequest{}, false, nil
}

func (c *client) OpenPullRequest(ctx context.Context, request forge.NewPullRequest) (forge.PullRequest, error) {
	options := &sdk.CreateMergeRequestOptions{SourceBranch: &request.Head.Name, TargetBranch: &request.Base, Title: &request.Title, Description: asText(request.Body)}
	if request.Draft {
		options.Title = new("Draft: " + request.Title)
	}
	// A merge request is opened from the project that has the branch, and a fork's would otherwise go to wherever its settings say.
	project, err := c.project(ctx)
	if err != nil {
		return forge.PullRequest{}, err
	}
	options.TargetProjectID = &project.ID
	source := cmp.Or(request.Head.Repo, c.path)
	pull, _, err := c.api.MergeRequests.CreateMergeRequest(source, options, sdk.WithContext(ctx))
	if err != nil {
		return forge.PullRequest{}, rest.Wrap(err, "open a merge request from %q", request.Head.Name)
	}
	return toPullRequest(&pull.BasicMergeRequest, source), nil
}

func (c *client) SetDescription(ctx context.Context, number int, body string) error {
	_, _, err := c.api.MergeRequests.UpdateMergeRequest(c.path, int64(number), &sdk.UpdateMergeRequestOptions{Description: asText(body)}, sdk.WithContext(ctx))
	return rest.Wrap(err, "describe merge request !%d", number)
}

func (c *client) Diff(ctx context.Context, number int) (string, error) {
	diff, err := c.conn.Download(ctx, c.address("/merge_requests/%d/raw_diffs", number), rest.AnyType, forge.MaxDiffBytes)
	return string(diff), rest.Wrap(err, "read the diff of merge request !%d", number)
}

// Merge can choose only whether to squash. Whether there is a merge commit is a setting of the project.
func (c *client) Merge(ctx context.Context, number int, commit string, method forge.MergeMethod) error {
	if err := rest.CheckMerge(commit, method); err != nil {
		return err
	}
	if method == forge.Rebase {
		project, err := c.project(ctx)
		if err != nil {
			return err
		}
		if project.MergeMethod != sdk.FastForwardMerge {
			return rest.Refuse(product, "GitLab would make a merge commit in %s: set the project's merge method to fast-forward, or merge with another method than rebase", c.path)
		}
	}
	options := &sdk.AcceptMergeRequestOptions{SHA: &commit, Squash: new(method == forge.Squash)}
	pull, _, err := c.api.MergeRequests.AcceptMergeRequest(c.path, int64(number), options, sdk.WithContext(ctx))
	if err == nil && pull.State != "merged" {
		err = fmt.Errorf("GitLab took the request, but the merge request is %s", pull.State)
	}
	return rest.ExplainMerge(ctx, c, number, commit, err)
}

func toPullRequest(found *sdk.BasicMergeRequest, source string) forge.PullRequest {
	pull := forge.PullRequest{
		Number:       int(found.IID),
		URL:          found.WebURL,
		Title:        draftPrefix.ReplaceAllString(found.Title, ""),
		Body:         found.Description,
		Author:       valueOf(found.Author).Username,
		State:        forge.Closed,
		Draft:        found.Draft,
		Head:         forge.Branch{Repo: source, Name: found.SourceBranch},
		HeadCommit:   found.SHA,
		Base:         found.TargetBranch,
		Mergeability: forge.MergeUnknown,
	}
	if isOpen(found.State) {
		pull.State = forge.Open
	} else if found.State == "merged" {
		pull.State = forge.Merged
	}
	return pull
}
