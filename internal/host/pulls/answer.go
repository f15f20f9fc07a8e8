package pulls

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
	"github.com/dispatch/dispatch/internal/forge"
)

// closingWords returns what a run's agent said last.
func (v *visit) closingWords(ctx context.Context, r run.Run) (string, error) {
	if r.EventsExpired {
		return r.Summary, nil
	}
	var output transcript.Transcript
	if err := v.DB.EachEvent(ctx, r.ID, output.Add); err != nil {
		return "", fmt.Errorf("read the events of run %s: %w", run.ShortID(r.ID), err)
	}
	return cmp.Or(output.LastWords(), r.Summary), nil
}

// isPosted reports whether a text is the one that this client posted with a marker. Anybody could copy the marker.
func (v *visit) isPosted(author, text, marker string) bool {
	return strings.EqualFold(author, v.forge.Login) && strings.Contains(text, marker)
}

// comment posts a comment, unless one with that marker has been posted.
func (v *visit) comment(ctx context.Context, item forge.Item, text, marker string) error {
	comments, err := v.forge.Comments(ctx, item)
	if err != nil {
		return fmt.Errorf("read the comments on #%d: %w", item.Number, err)
	}
	if slices.ContainsFunc(comments, func(c forge.Comment) bool { return v.isPosted(c.Author, c.Body, marker) }) {
		return nil
	}
	if err := v.forge.PostComment(ctx, item, text+"\n\n"+marker); err != nil {
		return fmt.Errorf("comment on #%d: %w", item.Number, err)
	}
	return nil
}

// answer posts what the agent of a round has to say to the people who woke it.
func (v *visit) answer(ctx context.Context, chains []run.Run) error {
	round := *v.p.Round
	if len(round.Comments) == 0 && !round.AnswersOnPull && !round.AnswersOnIssue {
		return nil
	}
	if err := v.permit(ctx, policy.PRPublish, "the agent's answers"); err != nil {
		return err
	}
	words, err := v.closingWords(ctx, chains[len(chains)-1])
	if err != nil {
		return err
	}
	if err := v.replyInThreads(ctx, round, chains, words); err != nil {
		return err
	}
	marker := pull.Marker(v.p.ID, "answer", round.RunID)
	if round.AnswersOnPull {
		if err := v.comment(ctx, forge.Item{Number: v.p.Number, IsPull: true}, pull.Blockquote(words), marker); err != nil {
			return err
		}
	}
	if round.AnswersOnIssue {
		return v.comment(ctx, forge.Item{Number: v.p.Issue}, pull.Blockquote(words), marker)
	}
	return nil
}

// replyInThreads posts one reply in each thread that the round was woken for. A thread that the agent did not answer gets its closing words.
func (v *visit) replyInThreads(ctx context.Context, round pull.Round, chains []run.Run, words string) error {
	if len(round.Comments) == 0 {
		return nil
	}
	reviews, err := v.forge.Reviews(ctx, v.p.Number)
	if err != nil {
		return fmt.Errorf("read the reviews: %w", err)
	}
	replies := map[string]string{}
	for _, chain := range chains {
		for _, reply := range chain.Replies {
			replies[reply.Comment] = reply.Text
		}
	}
	var all, due []forge.LineComment
	answers := map[string][]string{}
	for _, review := range reviews {
		all = append(all, review.Comments...)
	}
	for _, comment := range all {
		if !slices.Contains(round.Comments, comment.ID) {
			continue
		}
		if !slices.ContainsFunc(due, func(first forge.LineComment) bool { return first.Thread == comment.Thread }) {
			due = append(due, comment)
		}
		if text := replies[comment.ID]; text != "" {
			answers[comment.Thread] = append(answers[comment.Thread], text)
		}
	}
	for _, comment := range due {
		// The marker follows from the comment, so it is answered once even if a later round has taken it over.
		marker := pull.Marker(v.p.ID, "reply", comment.ID)
		if slices.ContainsFunc(all, func(c forge.LineComment) bool { return v.isPosted(c.Author, c.Body, marker) }) {
			continue
		}
		text := cmp.Or(strings.Join(answers[comment.Thread], "\n\n"), words)
		if err := v.forge.Reply(ctx, v.p.Number, comment, pull.Blockquote(text)+"\n\n"+marker); err != nil {
			return fmt.Errorf("answer the comment on %s: %w", comment.Path, err)
		}
	}
	return nil
}
