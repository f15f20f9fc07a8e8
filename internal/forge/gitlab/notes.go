package gitlab

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// note is a comment, or an entry that GitLab itself wrote, with what it has from its thread.
type note struct {
	*sdk.Note
	thread string
	// position is nil unless the thread is on the diff.
	position *sdk.NotePosition
}

func (n note) author() string  { return n.Author.Username }
func (n note) time() time.Time { return valueOf(n.CreatedAt) }

// notes returns an item's notes, oldest first. It leaves out the internal ones, since an agent's answer can be read by more people than they can.
func (c *client) notes(ctx context.Context, item forge.Item) ([]note, error) {
	threads, err := allPages(func(page sdk.ListOptions) ([]*sdk.Discussion, *sdk.Response, error) {
		if item.IsPull {
			return c.api.Discussions.ListMergeRequestDiscussions(c.path, int64(item.Number), &sdk.ListMergeRequestDiscussionsOptions{ListOptions: page}, sdk.WithContext(ctx))
		}
		return c.api.Discussions.ListIssueDiscussions(c.path, int64(item.Number), &sdk.ListIssueDiscussionsOptions{ListOptions: page}, sdk.WithContext(ctx))
	})
	if err != nil {
		return nil, rest.Wrap(err, "list the comments of %s", reference(item))
	}
	var notes []note
	for _, thread := range threads {
		for _, entry := range thread.Notes {
			if !entry.Internal {
				notes = append(notes, note{Note: entry, thread: thread.ID, position: thread.Notes[0].Position})
			}
		}
	}
	slices.SortFunc(notes, func(a, b note) int { return cmp.Compare(a.ID, b.ID) })
	return notes, nil
}

// summaryMark matches the hidden start of the summary of a review that we posted, and captures its commit.
// GitLab's API does not tell a summary from any other comment.
var summaryMark = regexp.MustCompile(`^<!-- review of ([0-9a-f]+) -->\n*`)

func markSummary(commit, body string) string { return "<!-- review of " + commit + " -->\n\n" + body }

// summary returns the commit and the text of a review's summary. It reports false for any other note.
func (n note) summary() (commit, body string, ok bool) {
	parts := summaryMark.FindStringSubmatch(n.Body)
	if parts == nil || n.System || n.position != nil {
		return "", "", false
	}
	return parts[1], n.Body[len(parts[0]):], true
}

// quickAction matches the start of a line that GitLab could take for a command, such as /merge.
var quickAction = regexp.MustCompile(`(?m)^/[^\s/]+(?:[^\S\n]|$)`)

// asText makes a text safe to post. GitLab runs the quick actions in every comment and description, with the token's rights,
// so an agent could otherwise merge or approve by saying so. A command must start its line, and a space before it does not show.
func asText(text string) *string {
	// GitLab drops carriage returns before it looks for commands.
	text = quickAction.ReplaceAllString(strings.ReplaceAll(text, "\r", ""), " $0")
	// At the very start the space could be trimmed, so there the slash is escaped.
	if trimmed := strings.TrimLeft(text, " \t\n\v\f\x00"); strings.HasPrefix(trimmed, "/") {
		text = `\` + trimmed
	}
	return &text
}
