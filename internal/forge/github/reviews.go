package github

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	gogithub "github.com/google/go-github/v88/github"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// verdicts has the states of the submitted reviews.
var verdicts = map[string]forge.Verdict{
	"COMMENTED":         forge.Commented,
	"DISMISSED":         forge.Commented,
	"APPROVED":          forge.Approved,
	"CHANGES_REQUESTED": forge.ChangesRequested,
}

func (c *repoClient) Reviews(ctx context.Context, number int) ([]forge.Review, error) {
	// The reviews are read first, so that one which is submitted meanwhile is not returned without its comments.
	found, err := allPages(func(page gogithub.ListOptions) ([]*gogithub.PullRequestReview, *gogithub.Response, error) {
		return c.api.PullRequests.ListReviews(ctx, c.repo.Owner, c.repo.Name, number, &page)
	})
	if err != nil {
		return nil, rest.Wrap(err, "list the reviews of pull request #%d", number)
	}
	comments, err := allPages(func(page gogithub.ListOptions) ([]*gogithub.PullRequestComment, *gogithub.Response, error) {
		return c.api.PullRequests.ListComments(ctx, c.repo.Owner, c.repo.Name, number, &gogithub.PullRequestListCommentsOptions{ListOptions: page})
	})
	if err != nil {
		return nil, rest.Wrap(err, "list the line comments of pull request #%d", number)
	}

	var reviews []forge.Review
	byReview := map[int64][]forge.LineComment{}
	for _, comment := range comments {
		line := toLineComment(comment)
		if comment.PullRequestReviewID != nil {
			byReview[*comment.PullRequestReviewID] = append(byReview[*comment.PullRequestReviewID], line)
			continue
		}
		reviews = append(reviews, forge.Review{
			ID:          "comment-" + line.ID,
			Author:      line.Author,
			Verdict:     forge.Commented,
			Commit:      comment.GetOriginalCommitID(),
			Comments:    []forge.LineComment{line},
			SubmittedAt: line.CreatedAt,
		})
	}
	for _, review := range found {
		if verdict, submitted := verdicts[review.GetState()]; submitted {
			reviews = append(reviews, forge.Review{
				ID:          rest.FormatID(review.GetID()),
				Author:      review.GetUser().GetLogin(),
				Verdict:     verdict,
				Body:        review.GetBody(),
				Commit:      review.GetCommitID(),
				Comments:    byReview[review.GetID()],
				SubmittedAt: review.GetSubmittedAt().Time,
			})
		}
	}
	slices.SortStableFunc(reviews, func(a, b forge.Review) int { return a.SubmittedAt.Compare(b.SubmittedAt) })
	return reviews, nil
}

func toLineComment(comment *gogithub.PullRequestComment) forge.LineComment {
	return forge.LineComment{
		ID:     rest.FormatID(comment.GetID()),
		Thread: rest.FormatID(cmp.Or(comment.GetInReplyTo(), comment.GetID())),
		Author: comment.GetUser().GetLogin(),
		Path:   comment.GetPath(),
		// A comment on a line that has changed since has only its original one.
		Line:      cmp.Or(comment.GetLine(), comment.GetOriginalLine()),
		OldSide:   comment.GetSide() == "LEFT",
		Hunk:      comment.GetDiffHunk(),
		Body:      comment.GetBody(),
		CreatedAt: comment.GetCreatedAt().Time,
	}
}

func (c *repoClient) PostReview(ctx context.Context, number int, review forge.NewReview) error {
	if err := rest.CheckCommit(review.Commit); err != nil {
		return err
	}
	request := &gogithub.PullRequestReviewRequest{CommitID: &review.Commit, Body: &review.Body, Event: new("COMMENT")}
	for _, comment := range review.Comments {
		request.Comments = append(request.Comments, &gogithub.DraftReviewComment{Path: &comment.Path, Line: &comment.Line, Side: new("RIGHT"), Body: &comment.Body})
	}
	_, _, err := c.api.PullRequests.CreateReview(ctx, c.repo.Owner, c.repo.Name, number, request)
	return rest.Wrap(err, "review pull request #%d", number)
}

// Reply answers the thread's first comment, since GitHub takes no reply to a reply.
func (c *repoClient) Reply(ctx context.Context, number int, to forge.LineComment, body string) error {
	path := fmt.Sprintf("repos/%s/pulls/%d/comments/%s/replies", c.repo, number, url.PathEscape(to.Thread))
	request, err := c.api.NewRequest(ctx, http.MethodPost, path, &gogithub.PullRequestComment{Body: &body})
	if err == nil {
		_, err = c.api.Do(request, nil)
	}
	return rest.Wrap(err, "reply on pull request #%d", number)
}
