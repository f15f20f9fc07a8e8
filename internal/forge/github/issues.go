package github

import (
	"cmp"
	"context"
	"slices"
	"time"

	gogithub "github.com/google/go-github/v88/github"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

func (c *repoClient) Updated(ctx context.Context, since time.Time) ([]forge.Update, error) {
	// With the newest first, an item that changes while the pages are read makes no other one slip onto a page that has been read.
	options := &gogithub.IssueListByRepoOptions{State: "all", Sort: "updated", Direction: "desc", Since: since.UTC()}
	issues, err := allPages(func(page gogithub.ListOptions) ([]*gogithub.Issue, *gogithub.Response, error) {
		options.ListOptions = page
		issues, response, err := c.api.Issues.ListByRepo(ctx, c.repo.Owner, c.repo.Name, options)
		if err == nil {
			options.After = response.After // A long list of issues can only be read by its cursors.
		}
		return issues, response, err
	})
	if err != nil {
		return nil, rest.Wrap(err, "list what changed in %s", c.repo)
	}
	var updates []forge.Update
	for _, issue := range slices.Backward(issues) {
		updates = append(updates, forge.Update{Item: itemOf(issue), Open: issue.GetState() == "open", UpdatedAt: issue.GetUpdatedAt().Time})
	}
	return rest.OldestFirst(updates), nil
}

func (c *repoClient) Issue(ctx context.Context, item forge.Item) (forge.Issue, error) {
	found, _, err := c.api.Issues.Get(ctx, c.repo.Owner, c.repo.Name, item.Number)
	if err != nil {
		return forge.Issue{}, rest.Wrap(err, "read #%d", item.Number)
	}
	issue := forge.Issue{
		Item:      itemOf(found),
		URL:       found.GetHTMLURL(),
		Title:     found.GetTitle(),
		Body:      found.GetBody(),
		Author:    found.GetUser().GetLogin(),
		Open:      found.GetState() == "open",
		CreatedAt: found.GetCreatedAt().Time,
	}
	for _, label := range found.Labels {
		issue.Labels = append(issue.Labels, label.GetName())
	}
	for _, user := range found.Assignees {
		issue.Assignees = append(issue.Assignees, user.GetLogin())
	}
	return issue, nil
}

func (c *repoClient) Events(ctx context.Context, item forge.Item) ([]forge.Event, error) {
	found, err := allPages(func(page gogithub.ListOptions) ([]*gogithub.IssueEvent, *gogithub.Response, error) {
		return c.api.Issues.ListIssueEvents(ctx, c.repo.Owner, c.repo.Name, item.Number, &page)
	})
	if err != nil {
		return nil, rest.Wrap(err, "list the events of #%d", item.Number)
	}
	var events []forge.Event
	for _, entry := range found {
		// The actor of an assignment can be its assignee, who must not be taken for the one who made it.
		actor := cmp.Or(entry.Assigner, entry.ReviewRequester, entry.Actor)
		event := forge.Event{ID: rest.FormatID(entry.GetID()), Actor: actor.GetLogin(), CreatedAt: entry.GetCreatedAt().Time}
		switch entry.GetEvent() {
		case "labeled":
			event.Kind, event.Subject = forge.Labeled, entry.GetLabel().GetName()
		case "assigned":
			event.Kind, event.Subject = forge.Assigned, entry.GetAssignee().GetLogin()
		case "review_requested":
			event.Kind, event.Subject = forge.ReviewRequested, entry.GetRequestedReviewer().GetLogin()
		}
		// A request to a team has no subject either.
		if event.Subject != "" {
			events = append(events, event)
		}
	}
	return events, nil
}

func (c *repoClient) Comments(ctx context.Context, item forge.Item) ([]forge.Comment, error) {
	found, err := allPages(func(page gogithub.ListOptions) ([]*gogithub.IssueComment, *gogithub.Response, error) {
		return c.api.Issues.ListComments(ctx, c.repo.Owner, c.repo.Name, item.Number, &gogithub.IssueListCommentsOptions{ListOptions: page})
	})
	if err != nil {
		return nil, rest.Wrap(err, "list the comments of #%d", item.Number)
	}
	var comments []forge.Comment
	for _, comment := range found {
		comments = append(comments, forge.Comment{
			ID:        rest.FormatID(comment.GetID()),
			Author:    comment.GetUser().GetLogin(),
			Body:      comment.GetBody(),
			CreatedAt: comment.GetCreatedAt().Time,
		})
	}
	return comments, nil
}

func (c *repoClient) PostComment(ctx context.Context, item forge.Item, body string) error {
	_, _, err := c.api.Issues.CreateComment(ctx, c.repo.Owner, c.repo.Name, item.Number, &gogithub.IssueComment{Body: &body})
	return rest.Wrap(err, "comment on #%d", item.Number)
}

func itemOf(issue *gogithub.Issue) forge.Item {
	return forge.Item{Number: issue.GetNumber(), IsPull: issue.IsPullRequest()}
}
