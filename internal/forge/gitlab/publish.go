package gitlab

import (
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// PostReview writes the review as drafts, which nobody else sees, and then publishes them with one request.
func (c *client) PostReview(ctx context.Context, number int, review forge.NewReview) error {
	if err := rest.CheckCommit(review.Commit); err != nil {
		return err
	}
	return rest.Wrap(c.publish(ctx, int64(number), review), "review merge request !%d", number)
}

func (c *client) publish(ctx context.Context, number int64, review forge.NewReview) error {
	drafts, err := c.draftsOf(ctx, number, review)
	if err != nil {
		return err
	}
	if err := c.discardEarlierTry(ctx, number, drafts); err != nil {
		return err
	}
	for _, draft := range drafts {
		if _, _, err := c.api.DraftNotes.CreateDraftNote(c.path, number, draft, sdk.WithContext(ctx)); err != nil {
			return err
		}
	}
	_, err = c.api.DraftNotes.PublishAllDraftNotes(c.path, number, sdk.WithContext(ctx))
	return err
}

// draftsOf returns a review's summary, followed by its comments.
func (c *client) draftsOf(ctx context.Context, number int64, review forge.NewReview) ([]*sdk.CreateDraftNoteOptions, error) {
	drafts := []*sdk.CreateDraftNoteOptions{{Note: asText(markSummary(review.Commit, review.Body))}}
	if len(review.Comments) == 0 {
		return drafts, nil
	}
	versions, err := c.versions(ctx, int(number))
	if err != nil {
		return nil, err
	}
	slices.Reverse(versions)
	i := slices.IndexFunc(versions, func(version *sdk.MergeRequestDiffVersion) bool { return version.HeadCommitSHA == review.Commit })
	if i < 0 {
		return nil, rest.Refuse(product, "%s has not been its head", review.Commit)
	}
	version, _, err := c.api.MergeRequests.GetSingleMergeRequestDiffVersion(c.path, number, versions[i].ID, nil, sdk.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	for _, comment := range review.Comments {
		position, err := positionOf(version, comment)
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, &sdk.CreateDraftNoteOptions{Note: asText(comment.Body), Position: position})
	}
	return drafts, nil
}

// positionOf names a line as GitLab wants it: one that did not change needs its number in the old file too.
// A draft with a wrong position would be accepted, and then dropped without a word when it is published.
func positionOf(version *sdk.MergeRequestDiffVersion, comment forge.NewLineComment) (*sdk.PositionOptions, error) {
	for _, file := range version.Diffs {
		if file.NewPath != comment.Path {
			continue
		}
		oldLine, inDiff := findLine(file.Diff, int64(comment.Line))
		if !inDiff {
			break
		}
		return &sdk.PositionOptions{
			PositionType: new("text"),
			BaseSHA:      &version.BaseCommitSHA,
			StartSHA:     &version.StartCommitSHA,
			HeadSHA:      &version.HeadCommitSHA,
			OldPath:      &file.OldPath,
			NewPath:      &file.NewPath,
			OldLine:      oldLine,
			NewLine:      new(int64(comment.Line)),
		}, nil
	}
	return nil, rest.Refuse(product, "line %d of %q is not in the diff that GitLab shows", comment.Line, comment.Path)
}

// findLine looks for a line of the new file in a file's hunks. It returns its number in the old file, or nil if it was added.
func findLine(hunks string, wanted int64) (oldLine *int64, found bool) {
	var inOld, inNew int64
	for line := range strings.Lines(hunks) {
		switch {
		case strings.HasPrefix(line, "@@ "):
			oldRange, newRange, _ := strings.Cut(line, " +")
			_, _ = fmt.Sscanf(oldRange, "@@ -%d", &inOld) // GitLab made the header.
			_, _ = fmt.Sscanf(newRange, "%d", &inNew)
		case line[0] == '-':
			inOld++
		case line[0] == '+' && inNew == wanted:
			return nil, true
		case line[0] == '+':
			inNew++
		case line[0] == ' ' && inNew == wanted:
			return &inOld, true
		case line[0] == ' ':
			inOld++
			inNew++
		}
	}
	return nil, false
}

// discardEarlierTry deletes the drafts that an interrupted try of the same review has left.
// Any others may be a person's work, so they are neither deleted nor published.
func (c *client) discardEarlierTry(ctx context.Context, number int64, next []*sdk.CreateDraftNoteOptions) error {
	// GitLab gives all of them at once.
	left, _, err := c.api.DraftNotes.ListDraftNotes(c.path, number, nil, sdk.WithContext(ctx))
	if err != nil {
		return err
	}
	for _, draft := range left {
		isOurs := slices.ContainsFunc(next, func(ours *sdk.CreateDraftNoteOptions) bool {
			return strings.TrimSpace(*ours.Note) == strings.TrimSpace(draft.Note)
		})
		if !isOurs {
			return rest.Refuse(product, "the token's user has a pending review there, which GitLab would publish too: submit it or delete its comments")
		}
	}
	for _, draft := range left {
		if _, err := c.api.DraftNotes.DeleteDraftNote(c.path, number, draft.ID, sdk.WithContext(ctx)); err != nil {
			return err
		}
	}
	return nil
}
