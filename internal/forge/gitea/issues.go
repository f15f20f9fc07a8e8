package gitea

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

func (c *client) Updated(ctx context.Context, since time.Time) ([]forge.Update, error) {
	issues, err := allPages(func(issue *sdk.Issue) int64 { return issue.ID }, func(page sdk.ListOptions) ([]*sdk.Issue, int, error) {
		return withTotal(c.api(ctx).ListRepoIssues(c.owner, c.name, sdk.ListIssueOption{ListOptions: page, State: sdk.StateAll, Since: since.UTC()}))
	})
	if err != nil {
		return nil, rest.Wrap(err, "list what changed in %s", c.path())
	}
	var updates []forge.Update
	for _, issue := range slices.Backward(issues) {
		updates = append(updates, forge.Update{Item: itemOf(issue), Open: issue.State == sdk.StateOpen, UpdatedAt: issue.Updated})
	}
	return rest.OldestFirst(updates), nil
}

func (c *client) Issue(ctx context.Context, item forge.Item) (forge.Issue, error) {
	// The SDK's type lacks the attachments.
	var found struct {
		sdk.Issue
		Attachments []*sdk.Attachment `json:"assets"`
	}
	if _, err := c.conn.GetJSON(ctx, c.address("/issues/%d", item.Number), &found); err != nil {
		return forge.Issue{}, rest.Wrap(err, "read #%d", item.Number)
	}
	issue := forge.Issue{
		Item:        itemOf(&found.Issue),
		URL:         found.HTMLURL,
		Title:       found.Title,
		Body:        found.Body,
		Author:      authorOf(found.Poster, found.OriginalAuthor),
		Open:        found.State == sdk.StateOpen,
		Attachments: notNamedIn(found.Body, found.Attachments),
		CreatedAt:   found.Created,
	}
	for _, label := range found.Labels {
		issue.Labels = append(issue.Labels, label.Name)
	}
	for _, user := range found.Assignees {
		issue.Assignees = append(issue.Assignees, loginOf(user))
	}
	return issue, nil
}

// timelineEntry replaces the SDK's type, which lacks the assignee and cannot decode the label.
type timelineEntry struct {
	ID       int64      `json:"id"`
	Type     string     `json:"type"`
	Actor    *sdk.User  `json:"user"`
	Body     string     `json:"body"`
	Label    *sdk.Label `json:"label"`
	Assignee *sdk.User  `json:"assignee"`
	Removed  bool       `json:"removed_assignee"`
	Created  time.Time  `json:"created_at"`
}

// labelAdded is the body of a label's entry in the timeline if the label was added, and not removed.
const labelAdded = "1"

func (c *client) Events(ctx context.Context, item forge.Item) ([]forge.Event, error) {
	timeline, err := allPages(func(entry timelineEntry) int64 { return entry.ID }, func(page sdk.ListOptions) (entries []timelineEntry, total int, err error) {
		// The total that this list states is only that of the page.
		_, err = c.conn.GetJSON(ctx, c.address("/issues/%d/timeline?%s", item.Number, pageQuery(page)), &entries)
		return entries, unknownTotal, err
	})
	if err != nil {
		return nil, rest.Wrap(c.explainMissing(ctx, item, err), "list the events of #%d", item.Number)
	}
	var events []forge.Event
	for _, entry := range timeline {
		event := forge.Event{ID: rest.FormatID(entry.ID), Actor: loginOf(entry.Actor), CreatedAt: entry.Created}
		addsUser := entry.Assignee != nil && !entry.Removed
		switch {
		case entry.Type == "label" && entry.Body == labelAdded && entry.Label != nil:
			event.Kind, event.Subject = forge.Labeled, entry.Label.Name
		case entry.Type == "assignees" && addsUser:
			event.Kind, event.Subject = forge.Assigned, entry.Assignee.UserName
		case entry.Type == "review_request" && addsUser:
			event.Kind, event.Subject = forge.ReviewRequested, entry.Assignee.UserName
		default:
			continue
		}
		events = append(events, event)
	}
	return events, nil
}

func (c *client) Comments(ctx context.Context, item forge.Item) ([]forge.Comment, error) {
	found, err := allPages(func(comment *sdk.Comment) int64 { return comment.ID }, func(page sdk.ListOptions) ([]*sdk.Comment, int, error) {
		return withTotal(c.api(ctx).ListIssueComments(c.owner, c.name, int64(item.Number), sdk.ListIssueCommentOptions{ListOptions: page}))
	})
	if err != nil {
		return nil, rest.Wrap(c.explainMissing(ctx, item, err), "list the comments of #%d", item.Number)
	}
	var comments []forge.Comment
	for _, comment := range found {
		comments = append(comments, forge.Comment{
			ID:          rest.FormatID(comment.ID),
			Author:      authorOf(comment.Poster, comment.OriginalAuthor),
			Body:        comment.Body,
			Attachments: notNamedIn(comment.Body, comment.Attachments),
			CreatedAt:   comment.Created,
		})
	}
	return comments, nil
}

func (c *client) PostComment(ctx context.Context, item forge.Item, body string) error {
	_, _, err := c.api(ctx).CreateIssueComment(c.owner, c.name, int64(item.Number), sdk.CreateIssueCommentOption{Body: body})
	return rest.Wrap(c.explainMissing(ctx, item, err), "comment on #%d", item.Number)
}

// explainMissing replaces the status 500 that Gitea gives for the comments of an issue that does not exist,
// which would be tried again for ever, with the 404 of the issue itself.
func (c *client) explainMissing(ctx context.Context, item forge.Item, err error) error {
	if !rest.IsServerError(err) {
		return err
	}
	if _, _, missing := c.api(ctx).GetIssue(c.owner, c.name, int64(item.Number)); rest.IsNotFound(missing) {
		return missing
	}
	return err
}

// attachmentPath matches the path of an attachment, which may start with that of its repo.
var attachmentPath = regexp.MustCompile(`^(?:([^/]+/[^/]+)/)?attachments/([0-9a-f-]{36})$`)

func (c *client) Attachment(ctx context.Context, _ forge.Item, address string) ([]byte, error) {
	path, onForge := c.conn.Locate(address)
	parts := attachmentPath.FindStringSubmatch(path)
	if !onForge || parts == nil {
		return nil, forge.ErrNotAttachment
	}
	if repo := parts[1]; repo != "" && !strings.EqualFold(repo, c.path()) {
		return nil, forge.ErrNotAttachment
	}
	// Below the repo's path, Gitea refuses the attachments of the other repos that the token can read.
	content, err := c.conn.Download(ctx, c.conn.Web.JoinPath(c.path(), "attachments", parts[2]).String(), rest.AnyType, forge.MaxAttachmentBytes)
	return content, rest.Wrap(err, "download the attachment %s", parts[2])
}

// notNamedIn returns the addresses of the attachments that a text does not link to.
func notNamedIn(text string, attachments []*sdk.Attachment) (addresses []string) {
	for _, attachment := range attachments {
		if !strings.Contains(text, attachment.UUID) {
			addresses = append(addresses, attachment.DownloadURL)
		}
	}
	return addresses
}

func itemOf(issue *sdk.Issue) forge.Item {
	return forge.Item{Number: int(issue.Index), IsPull: issue.PullRequest != nil}
}
