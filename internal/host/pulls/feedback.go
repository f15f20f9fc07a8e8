package pulls

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/digest"
)

// feedback is what people with write access have said that the agent has yet to hear.
type feedback struct {
	text    string
	authors []string
	// round says where the answers go.
	round pull.Round
	// keys has those of the feedback, and of everything else that was new and wakes nobody.
	keys []string
}

func (f *feedback) add(text string, authors ...string) {
	f.text = strings.TrimSpace(f.text + "\n\n" + text)
	f.authors = append(f.authors, authors...)
}

// CommentKey names a comment, both in a record's Handled and among the events of a watch.
func CommentKey(item forge.Item, id string) string {
	return fmt.Sprint("comment ", item.Number, " ", item.IsPull, " ", id)
}
func reviewKey(review forge.Review) string     { return "review " + review.ID }
func lineKey(comment forge.LineComment) string { return "line " + comment.ID }

// keysOf returns the keys of all that some reviews say.
func keysOf(reviews []forge.Review) []string {
	var keys []string
	for _, review := range reviews {
		keys = append(keys, reviewKey(review))
		for _, comment := range review.Comments {
			keys = append(keys, lineKey(comment))
		}
	}
	return keys
}

// readComments adds the new comments on an item that mention Dispatch. People's talk among themselves wakes nobody.
func (v *visit) readComments(ctx context.Context, f *feedback, settings pull.WatchSettings, item forge.Item) error {
	comments, err := v.forge.Comments(ctx, item)
	if err != nil {
		return fmt.Errorf("read the comments on #%d: %w", item.Number, err)
	}
	for _, comment := range comments {
		key := CommentKey(item, comment.ID)
		if settings.AskOf(comment.Body) != pull.AsksForWork || slices.Contains(v.p.Handled, key) {
			continue
		}
		// Without a watch as its origin, the record has no list of what its issue said before.
		if !item.IsPull && v.p.WatchID == "" && comment.CreatedAt.Before(v.p.CreatedAt.Truncate(time.Second)) {
			continue
		}
		trusted, err := v.reader.Trusts(ctx, comment.Author)
		if err != nil {
			return err
		}
		f.keys = append(f.keys, key)
		if trusted {
			f.add(digest.Comment(comment), comment.Author)
			f.round.AnswersOnPull = f.round.AnswersOnPull || item.IsPull
			f.round.AnswersOnIssue = f.round.AnswersOnIssue || !item.IsPull
		}
	}
	return nil
}

// readReviews adds what is new in the reviews. An approval wakes the agent only with comments on lines.
func (v *visit) readReviews(ctx context.Context, f *feedback, reviews []forge.Review) error {
	for _, review := range reviews {
		// A reply may be filed under a review that is not new.
		review.Comments = slices.DeleteFunc(slices.Clone(review.Comments), func(c forge.LineComment) bool { return slices.Contains(v.p.Handled, lineKey(c)) })
		isNew := !slices.Contains(v.p.Handled, reviewKey(review))
		if !isNew && len(review.Comments) == 0 {
			continue
		}
		f.keys = append(f.keys, keysOf([]forge.Review{review})...)
		part, err := v.reader.TrustedPart(ctx, review)
		if err != nil {
			return err
		}
		if !isNew || (part.Verdict == forge.Approved && len(part.Comments) == 0) {
			part.Body = ""
			part.Verdict = forge.Commented
		}
		var authors []string
		if strings.TrimSpace(part.Body) != "" {
			authors = append(authors, part.Author)
			f.round.AnswersOnPull = true
		}
		for _, comment := range part.Comments {
			authors = append(authors, comment.Author)
			f.round.Comments = append(f.round.Comments, comment.ID)
		}
		if len(authors) > 0 {
			f.add(digest.Review(part), authors...)
		}
	}
	return nil
}

// verdictsOf returns the latest approval or request for changes of each person with write access.
func (v *visit) verdictsOf(ctx context.Context, reviews []forge.Review) ([]forge.Review, error) {
	var verdicts []forge.Review
	for _, review := range slices.Backward(reviews) {
		superseded := slices.ContainsFunc(verdicts, func(later forge.Review) bool { return later.Author == review.Author })
		if review.Verdict == forge.Commented || superseded {
			continue
		}
		trusted, err := v.reader.Trusts(ctx, review.Author)
		if err != nil {
			return nil, err
		}
		if trusted {
			verdicts = append(verdicts, review)
		}
	}
	return verdicts, nil
}
