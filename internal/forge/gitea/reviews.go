package gitea

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// verdicts has the states of the submitted reviews. Gitea also lists pending ones, and requests for one.
var verdicts = map[sdk.ReviewStateType]forge.Verdict{
	sdk.ReviewStateComment:        forge.Commented,
	sdk.ReviewStateApproved:       forge.Approved,
	sdk.ReviewStateRequestChanges: forge.ChangesRequested,
}

func (c *client) Reviews(ctx context.Context, number int) ([]forge.Review, error) {
	found, err := c.listReviews(ctx, number)
	if err != nil {
		return nil, err
	}
	var reviews []forge.Review
	for _, review := range found {
		verdict, submitted := verdicts[review.State]
		if !submitted {
			continue
		}
		if review.Dismissed {
			verdict = forge.Commented
		}
		comments, err := c.lineComments(ctx, number, review)
		if err != nil {
			return nil, err
		}
		reviews = append(reviews, forge.Review{
			ID:          rest.FormatID(review.ID),
			Author:      loginOf(review.Reviewer),
			Verdict:     verdict,
			Body:        review.Body,
			Commit:      review.CommitID,
			Comments:    comments,
			SubmittedAt: review.Submitted,
		})
	}
	return reviews, nil
}

func (c *client) PostReview(ctx context.Context, number int, review forge.NewReview) error {
	if err := rest.CheckCommit(review.Commit); err != nil {
		return err
	}
	options := sdk.CreatePullReviewOptions{State: sdk.ReviewStateComment, CommitID: review.Commit, Body: review.Body}
	for _, comment := range review.Comments {
		options.Comments = append(options.Comments, sdk.CreatePullReviewComment{Path: comment.Path, NewLineNum: int64(comment.Line), Body: comment.Body})
	}
	return rest.Wrap(c.submit(ctx, number, options), "review pull request #%d", number)
}

// Reply posts a review of one comment, on the same line. Gitea has no other threads than the comments of a line.
func (c *client) Reply(ctx context.Context, number int, to forge.LineComment, body string) error {
	comment := sdk.CreatePullReviewComment{Path: to.Path, Body: body}
	if to.OldSide {
		comment.OldLineNum = int64(to.Line)
	} else {
		comment.NewLineNum = int64(to.Line)
	}
	options := sdk.CreatePullReviewOptions{State: sdk.ReviewStateComment, Comments: []sdk.CreatePullReviewComment{comment}}
	return rest.Wrap(c.submit(ctx, number, options), "reply on pull request #%d", number)
}

func (c *client) submit(ctx context.Context, number int, review sdk.CreatePullReviewOptions) error {
	c.reviewing.Lock()
	defer c.reviewing.Unlock()
	if err := c.discardEarlierTry(ctx, number, review); err != nil {
		return err
	}
	_, _, err := c.api(ctx).CreatePullReview(c.owner, c.name, int64(number), review)
	return err
}

// discardEarlierTry deletes what an interrupted request for the same review has left.
//
// Gitea adds a review's comments to the user's pending review one by one, and then submits all that this holds.
// A pending review with other comments may be a person's work, so it is neither deleted nor published.
func (c *client) discardEarlierTry(ctx context.Context, number int, next sdk.CreatePullReviewOptions) error {
	reviews, err := c.listReviews(ctx, number)
	if err != nil {
		return err
	}
	for _, review := range reviews {
		if review.State != sdk.ReviewStatePending {
			continue
		}
		// An admin sees the pending reviews of others too.
		self, err := c.Self(ctx)
		if err != nil {
			return err
		}
		if !strings.EqualFold(loginOf(review.Reviewer), self) {
			continue
		}
		comments, err := c.lineComments(ctx, number, review)
		if err != nil {
			return err
		}
		for _, left := range comments {
			isOurs := slices.ContainsFunc(next.Comments, func(ours sdk.CreatePullReviewComment) bool { return ours.Path == left.Path && ours.Body == left.Body })
			if !isOurs {
				return rest.Refuse(c.conn.Forge, "%s has a pending review there, which Gitea would publish too: submit it or delete its comments", self)
			}
		}
		if _, err := c.api(ctx).DeletePullReview(c.owner, c.name, int64(number), review.ID); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) listReviews(ctx context.Context, number int) ([]*sdk.PullReview, error) {
	reviews, err := allPages(func(review *sdk.PullReview) int64 { return review.ID }, func(page sdk.ListOptions) ([]*sdk.PullReview, int, error) {
		return withTotal(c.api(ctx).ListPullReviews(c.owner, c.name, int64(number), sdk.ListPullReviewsOptions{ListOptions: page}))
	})
	return reviews, rest.Wrap(err, "list the reviews of pull request #%d", number)
}

func (c *client) lineComments(ctx context.Context, number int, review *sdk.PullReview) ([]forge.LineComment, error) {
	if review.CodeCommentsCount == 0 {
		return nil, nil
	}
	found, _, err := c.api(ctx).ListPullReviewComments(c.owner, c.name, int64(number), review.ID)
	if err != nil {
		return nil, rest.Wrap(err, "read a review of pull request #%d", number)
	}
	// They come in random order.
	slices.SortFunc(found, func(a, b *sdk.PullReviewComment) int { return cmp.Compare(a.ID, b.ID) })
	var comments []forge.LineComment
	for _, comment := range found {
		comments = append(comments, forge.LineComment{
			ID:        rest.FormatID(comment.ID),
			Thread:    fmt.Sprintf("%s:%d:%d", comment.Path, comment.OldLineNum, comment.LineNum),
			Author:    loginOf(comment.Reviewer),
			Path:      comment.Path,
			Line:      int(cmp.Or(comment.LineNum, comment.OldLineNum)),
			OldSide:   comment.OldLineNum != 0,
			Hunk:      comment.DiffHunk,
			Body:      comment.Body,
			CreatedAt: comment.Created,
		})
	}
	return comments, nil
}
