package pulls

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
)

// maxReviewBody bounds the part of a review that is not on lines.
const maxReviewBody = 60_000

// postReview posts the findings of a review run as one review, unless that has been done.
func (v *visit) postReview(ctx context.Context, r run.Run) error {
	if err := v.permit(ctx, policy.PRPublish, "the review"); err != nil {
		return err
	}
	marker := pull.Marker(v.p.ID, "review")
	reviews, err := v.forge.Reviews(ctx, v.p.Number)
	if err != nil {
		return fmt.Errorf("read the reviews: %w", err)
	}
	if slices.ContainsFunc(reviews, func(review forge.Review) bool { return v.isPosted(review.Author, review.Body, marker) }) {
		return nil
	}
	if len(r.Repos) == 0 {
		return run.Invalidf("run %s never got the pull request's files, so it has reviewed nothing", run.ShortID(r.ID))
	}
	words, err := v.closingWords(ctx, r)
	if err != nil {
		return err
	}
	// The head is read after the diff, so that the diff cannot be newer than it.
	diff, err := v.forge.Diff(ctx, v.p.Number)
	if err != nil && !isRefusal(err) && !errors.Is(err, forge.ErrTooLarge) {
		return fmt.Errorf("read the pull request's diff: %w", err)
	}
	current, err := v.forge.PullRequest(ctx, v.p.Number)
	if err != nil {
		return fmt.Errorf("read the pull request: %w", err)
	}
	reviewed := r.Repos[0].Base
	if current.HeadCommit != reviewed {
		diff = "" // Its lines are no longer those that the agent read.
		words += fmt.Sprintf("\n\nThis is about %.10s. The pull request has moved on since.", reviewed)
	}
	review := reviewOf(r.Findings, r.Repos[0].Name, diff, words, marker)
	review.Commit = current.HeadCommit
	if err := v.forge.PostReview(ctx, v.p.Number, review); err != nil {
		return fmt.Errorf("post the review: %w", err)
	}
	return nil
}

// reviewOf puts each finding on its line, if the diff shows that. A forge refuses any other line, so the rest go in the review's body.
// tree is the name of the worktree's folder, with which an agent may begin a path.
func reviewOf(findings []run.Finding, tree, diff, words, marker string) forge.NewReview {
	// A diff that cannot be read to its end still has its first files.
	files, _, _ := gitdiff.Parse(strings.NewReader(diff))
	var review forge.NewReview
	body := []string{pull.Blockquote(words)}
	for _, finding := range findings {
		text := strings.TrimSpace(fmt.Sprintf("**%s:** %s\n\n%s", finding.Severity, finding.Title, finding.Detail))
		if file, shown := findLine(files, tree, finding); shown {
			review.Comments = append(review.Comments, forge.NewLineComment{Path: file, Line: finding.Line, Body: pull.Blockquote(text) + "\n\n" + marker})
			continue
		}
		place := ""
		if finding.Path != "" {
			place = pull.Code(strings.TrimSuffix(fmt.Sprint(finding.Path, ":", finding.Line), ":0"), 300) + "\n\n"
		}
		body = append(body, place+pull.Blockquote(text))
	}
	review.Body = run.Clip(strings.Join(body, "\n\n"), maxReviewBody) + "\n\n" + marker
	return review
}

// findLine returns the path of a finding's file in the repo, if the diff shows its line in the new file.
func findLine(files []*gitdiff.File, tree string, finding run.Finding) (string, bool) {
	given := path.Clean(finding.Path)
	_, belowTree, _ := strings.Cut("/"+given, "/"+tree+"/")
	for _, name := range []string{given, belowTree} {
		for _, file := range files {
			if file.NewName != name || file.IsDelete {
				continue
			}
			line := int64(finding.Line)
			return name, slices.ContainsFunc(file.TextFragments, func(hunk *gitdiff.TextFragment) bool {
				return line >= hunk.NewPosition && line < hunk.NewPosition+hunk.NewLines
			})
		}
	}
	return "", false
}
