package gitlab

import (
	"cmp"
	"context"
	"slices"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

const (
	// publishGap is the longest time between two notes that one person published together.
	publishGap = 5 * time.Second
	// noteDelay is how long after an approval GitLab may write its note, which it does in the background.
	noteDelay = time.Minute
)

// verdictNotes has the texts of the system notes that record a verdict.
var verdictNotes = map[string]forge.Verdict{"approved this merge request": forge.Approved, "requested changes": forge.ChangesRequested}

// Reviews makes reviews out of notes, since GitLab's API has none. The comments on lines that one person published together are one,
// and a verdict is one of its own. What a note belongs to depends only on the notes before it, so that it never changes.
func (c *client) Reviews(ctx context.Context, number int) ([]forge.Review, error) {
	notes, err := c.notes(ctx, forge.Item{Number: number, IsPull: true})
	if err != nil {
		return nil, err
	}
	approvals, _, err := c.api.MergeRequests.GetMergeRequestApprovals(c.path, int64(number), sdk.WithContext(ctx))
	if err != nil {
		return nil, rest.Wrap(err, "read the approvals of merge request !%d", number)
	}
	versions, err := c.versions(ctx, number)
	if err != nil {
		return nil, err
	}
	reviews := groupNotes(notes, versions)
	settleVerdicts(reviews, approvals.ApprovedBy, versions)
	return reviews, nil
}

// history has one version for each head that a merge request has had, oldest first.
type history []*sdk.MergeRequestDiffVersion

func (c *client) versions(ctx context.Context, number int) (history, error) {
	versions, err := allPages(func(page sdk.ListOptions) ([]*sdk.MergeRequestDiffVersion, *sdk.Response, error) {
		return c.api.MergeRequests.GetMergeRequestDiffVersions(c.path, int64(number), &sdk.GetMergeRequestDiffVersionsOptions{ListOptions: page}, sdk.WithContext(ctx))
	})
	slices.SortFunc(versions, func(a, b *sdk.MergeRequestDiffVersion) int { return cmp.Compare(a.ID, b.ID) })
	return versions, rest.Wrap(err, "list the versions of merge request !%d", number)
}

// headBefore returns the head that the merge request had just before a time, or else its first.
func (h history) headBefore(t time.Time) (commit string) {
	for i, version := range h {
		if i == 0 || valueOf(version.CreatedAt).Before(t) {
			commit = version.HeadCommitSHA
		}
	}
	return commit
}

func groupNotes(notes []note, versions history) []forge.Review {
	var reviews []forge.Review
	// continued is when the last review was last added to. It is zero if that can take no more comments.
	var continued time.Time
	for _, note := range notes {
		review := forge.Review{ID: rest.FormatID(note.ID), Author: note.author(), Verdict: forge.Commented, Commit: versions.headBefore(note.time()), SubmittedAt: note.time()}
		if verdict, isVerdict := verdictNotes[note.Body]; isVerdict && note.System {
			review.Verdict = verdict
			reviews = append(reviews, review)
			continued = time.Time{}
			continue
		}
		if commit, body, isSummary := note.summary(); isSummary {
			review.Commit, review.Body = commit, body
			reviews = append(reviews, review)
			continued = note.time()
			continue
		}
		if note.System || note.position == nil {
			continue
		}
		if note.time().Sub(continued) > publishGap || len(reviews) == 0 || reviews[len(reviews)-1].Author != note.author() {
			reviews = append(reviews, review)
		}
		last := &reviews[len(reviews)-1]
		last.Comments = append(last.Comments, toLineComment(note))
		continued = note.time()
	}
	return reviews
}

// settleVerdicts takes back the approvals that no longer stand, and gives each of the others the commit that it was for.
// GitLab does not record that commit, and by default keeps an approval through later pushes. In doubt it is the earlier one.
func settleVerdicts(reviews []forge.Review, standing []*sdk.MergeRequestApproverUser, versions history) {
	hasLater := map[string]bool{}
	for i := range slices.Backward(reviews) {
		review := &reviews[i]
		if review.Verdict == forge.Commented {
			continue
		}
		isLatest := !hasLater[review.Author]
		hasLater[review.Author] = true
		if review.Verdict != forge.Approved {
			continue
		}
		review.Commit = versions.headBefore(review.SubmittedAt.Add(-noteDelay))
		j := slices.IndexFunc(standing, func(approver *sdk.MergeRequestApproverUser) bool {
			return valueOf(approver.User).Username == review.Author
		})
		if j < 0 || !isLatest {
			review.Verdict = forge.Commented
		} else if exact := standing[j].ApprovedAt; exact != nil { // Older GitLabs do not tell.
			review.Commit = versions.headBefore(*exact)
		}
	}
}

func toLineComment(note note) forge.LineComment {
	position := note.position
	comment := forge.LineComment{
		ID:        rest.FormatID(note.ID),
		Thread:    note.thread,
		Author:    note.author(),
		Path:      cmp.Or(position.NewPath, position.OldPath),
		Line:      int(position.NewLine),
		Body:      note.Body,
		CreatedAt: note.time(),
	}
	if position.NewLine == 0 && position.OldLine != 0 {
		comment.Line, comment.OldSide = int(position.OldLine), true
	}
	return comment
}

func (c *client) Reply(ctx context.Context, number int, to forge.LineComment, body string) error {
	options := &sdk.AddMergeRequestDiscussionNoteOptions{Body: asText(body)}
	_, _, err := c.api.Discussions.AddMergeRequestDiscussionNote(c.path, int64(number), to.Thread, options, sdk.WithContext(ctx))
	return rest.Wrap(err, "reply on merge request !%d", number)
}
