package gitlab

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// touchInterval is the time after an item's update in which GitLab does not count a comment as another.
// It is a minute, and a little more for the time that storing a comment takes.
const touchInterval = 65 * time.Second

// Updated takes an item to go on changing for touchInterval after its last update, since nothing tells of a comment in that time.
func (c *client) Updated(ctx context.Context, since time.Time) ([]forge.Update, error) {
	var after *time.Time
	if !since.IsZero() {
		after = new(since.Add(-touchInterval).UTC())
	}
	// now is the forge's time when the reading began.
	var now time.Time
	issues, err := allPages(func(page sdk.ListOptions) ([]*sdk.Issue, *sdk.Response, error) {
		options := &sdk.ListProjectIssuesOptions{ListOptions: page, UpdatedAfter: after, OrderBy: new("updated_at"), Sort: new("desc")}
		issues, response, err := c.api.Issues.ListProjectIssues(c.path, options, sdk.WithContext(ctx))
		if err == nil && now.IsZero() {
			now, _ = http.ParseTime(response.Header.Get("Date")) // Without one, our own clock serves.
		}
		return issues, response, err
	})
	// A project that tracks its issues elsewhere refuses to list them. If it is the token that is refused, the next request fails too.
	if err != nil && forge.Refusal(err).Status != http.StatusForbidden {
		return nil, rest.Wrap(err, "list the issues that changed in %s", c.path)
	}
	now = cmp.Or(now, time.Now())
	pulls, err := allPages(func(page sdk.ListOptions) ([]*sdk.BasicMergeRequest, *sdk.Response, error) {
		options := &sdk.ListProjectMergeRequestsOptions{ListOptions: page, UpdatedAfter: after, OrderBy: new("updated_at"), Sort: new("desc")}
		return c.api.MergeRequests.ListProjectMergeRequests(c.path, options, sdk.WithContext(ctx))
	})
	if err != nil {
		return nil, rest.Wrap(err, "list the merge requests that changed in %s", c.path)
	}

	var updates []forge.Update
	add := func(item forge.Item, state string, updated *time.Time) {
		until := valueOf(updated).Add(touchInterval)
		if until.After(now) {
			until = now
		}
		updates = append(updates, forge.Update{Item: item, Open: isOpen(state), UpdatedAt: until})
	}
	for _, issue := range slices.Backward(issues) {
		add(forge.Item{Number: int(issue.IID)}, issue.State, issue.UpdatedAt)
	}
	for _, pull := range slices.Backward(pulls) {
		add(forge.Item{Number: int(pull.IID), IsPull: true}, pull.State, pull.UpdatedAt)
	}
	return rest.OldestFirst(updates), nil
}

// isOpen includes the state of a merge request that is being merged.
func isOpen(state string) bool { return state == "opened" || state == "locked" }

// reference is how GitLab writes an item's number.
func reference(item forge.Item) string {
	if item.IsPull {
		return fmt.Sprint("!", item.Number)
	}
	return fmt.Sprint("#", item.Number)
}

func (c *client) Issue(ctx context.Context, item forge.Item) (forge.Issue, error) {
	// These fields are the same in an issue and a merge request.
	var found struct {
		WebURL      string `json:"web_url"`
		Title       string
		Description string
		State       string
		Author      sdk.BasicUser
		Assignees   []sdk.BasicUser
		Labels      []string
		CreatedAt   time.Time `json:"created_at"`
	}
	address := c.address("/issues/%d", item.Number)
	if item.IsPull {
		address = c.address("/merge_requests/%d", item.Number)
	}
	if _, err := c.conn.GetJSON(ctx, address, &found); err != nil {
		return forge.Issue{}, rest.Wrap(err, "read %s", reference(item))
	}
	issue := forge.Issue{
		Item:      item,
		URL:       found.WebURL,
		Title:     found.Title,
		Body:      found.Description,
		Author:    found.Author.Username,
		Open:      isOpen(found.State),
		Labels:    found.Labels,
		CreatedAt: found.CreatedAt,
	}
	for _, user := range found.Assignees {
		issue.Assignees = append(issue.Assignees, user.Username)
	}
	return issue, nil
}

var (
	// requestNote matches the start of a system note that gives people a task, such as "assigned to @a, @b and @c and unassigned @d".
	// GitLab writes these in English, whatever its users speak, and has no other record of who made an assignment.
	requestNote = regexp.MustCompile(`^(assigned to|requested review from) (@[\w.-]+(?:(?:,|,? and) @[\w.-]+)*)`)
	mention     = regexp.MustCompile(`@([\w.-]+)`)
)

func (c *client) Events(ctx context.Context, item forge.Item) ([]forge.Event, error) {
	list := c.api.ResourceLabelEvents.ListIssueLabelEvents
	if item.IsPull {
		list = c.api.ResourceLabelEvents.ListMergeRequestsLabelEvents
	}
	labelings, err := allPages(func(page sdk.ListOptions) ([]*sdk.LabelEvent, *sdk.Response, error) {
		return list(c.path, int64(item.Number), &sdk.ListLabelEventsOptions{ListOptions: page}, sdk.WithContext(ctx))
	})
	if err != nil {
		return nil, rest.Wrap(err, "list the events of %s", reference(item))
	}
	notes, err := c.notes(ctx, item)
	if err != nil {
		return nil, err
	}

	var events []forge.Event
	for _, labeling := range labelings {
		// A label that has been deleted has no name.
		if labeling.Action == "add" && labeling.Label.Name != "" {
			events = append(events, forge.Event{
				ID:        fmt.Sprint("label-", labeling.ID),
				Kind:      forge.Labeled,
				Actor:     labeling.User.Username,
				Subject:   labeling.Label.Name,
				CreatedAt: valueOf(labeling.CreatedAt),
			})
		}
	}
	for _, note := range notes {
		parts := requestNote.FindStringSubmatch(note.Body)
		if !note.System || parts == nil {
			continue
		}
		kind := forge.ReviewRequested
		if parts[1] == "assigned to" {
			kind = forge.Assigned
		}
		for i, user := range mention.FindAllStringSubmatch(parts[2], -1) {
			events = append(events, forge.Event{ID: fmt.Sprint("note-", note.ID, "-", i), Kind: kind, Actor: note.author(), Subject: user[1], CreatedAt: note.time()})
		}
	}
	slices.SortStableFunc(events, func(a, b forge.Event) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return events, nil
}

func (c *client) Comments(ctx context.Context, item forge.Item) ([]forge.Comment, error) {
	notes, err := c.notes(ctx, item)
	if err != nil {
		return nil, err
	}
	var comments []forge.Comment
	for _, note := range notes {
		_, _, isSummary := note.summary()
		inReview := note.position != nil || (isSummary && item.IsPull)
		if !note.System && !inReview {
			comments = append(comments, forge.Comment{ID: rest.FormatID(note.ID), Author: note.author(), Body: note.Body, CreatedAt: note.time()})
		}
	}
	return comments, nil
}

func (c *client) PostComment(ctx context.Context, item forge.Item, body string) (err error) {
	if item.IsPull {
		_, _, err = c.api.Notes.CreateMergeRequestNote(c.path, int64(item.Number), &sdk.CreateMergeRequestNoteOptions{Body: asText(body)}, sdk.WithContext(ctx))
	} else {
		_, _, err = c.api.Notes.CreateIssueNote(c.path, int64(item.Number), &sdk.CreateIssueNoteOptions{Body: asText(body)}, sdk.WithContext(ctx))
	}
	return rest.Wrap(err, "comment on %s", reference(item))
}

// uploadPath matches the path of an upload, which may start with that of its project, or with -/project/ID. It captures its secret and its name.
var uploadPath = regexp.MustCompile(`^(?:[\w./+-]+/)?uploads/([0-9a-f]{10,32})/([^/]+)$`)

// Attachment asks the API, since the web address takes no token. It finds only the uploads of the client's own repo.
func (c *client) Attachment(ctx context.Context, _ forge.Item, address string) ([]byte, error) {
	path, onForge := c.conn.Locate(address)
	parts := uploadPath.FindStringSubmatch(path)
	if !onForge || parts == nil || strings.Trim(parts[2], ".") == "" {
		return nil, forge.ErrNotAttachment
	}
	content, err := c.conn.Download(ctx, c.address("/uploads/%s/%s", parts[1], url.PathEscape(parts[2])), rest.AnyType, forge.MaxAttachmentBytes)
	return content, rest.Wrap(err, "download the attachment %q", parts[2])
}
