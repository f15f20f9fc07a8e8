package pulls

import (
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/digest"
)

// handOver ends the task of every round.
const handOver = "Commit your work, and do not push or rewrite commits: Dispatch pushes it when you stop. " +
	"Your closing words may be posted on the forge, where other people read them."

const resumeTask = "Your last run on this task did not finish it, and a person has asked you to go on. See how the files stand, and finish it."

// subjectOf names a pull request in a task.
func subjectOf(p pull.Record) string {
	if p.Number == 0 {
		return fmt.Sprintf("issue #%d", p.Issue)
	}
	return fmt.Sprintf("pull request #%d", p.Number)
}

func feedbackTask(p pull.Record, f feedback) string {
	task := "Address the new comments on " + subjectOf(p) + ". Change what they ask for, and answer their questions.\n\n" + f.text
	if len(f.round.Comments) > 0 {
		task += "\n\nAnswer each comment on a line with `" + run.ToolReplyToReview + "`."
	}
	return task
}

func failedCheckTask(p pull.Record, results string) string {
	return "Fix the failed CI of " + subjectOf(p) + ". Mend the cause, and do not weaken a test to make it pass. " +
		"If the failure has nothing to do with this change, change nothing and say why.\n\n" + results
}

func conflictTask(p pull.Record) string {
	return "Resolve the conflict of " + subjectOf(p) + " with its base branch, " + pull.Code(p.Base, 255) + ". " +
		"Dispatch has begun that merge in your worktree. Keep what both sides meant, and finish the merge with a commit."
}

func collisionTask(p pull.Record) string {
	return "Resolve the conflict of your work with what people have pushed to " + subjectOf(p) + " meanwhile. " +
		"Unless you are told that they rewrote the branch, Dispatch has begun that merge in your worktree. Keep their changes, and finish with a commit."
}

// issueTask returns the task for an issue. asked is what the user added, if anything.
func issueTask(issue digest.Conversation, asked string, missing []string) string {
	parts := []string{fmt.Sprintf("Issue #%d: %s", issue.Issue.Number, pull.Code(issue.Issue.Title, pull.MaxTitle))}
	if asked = strings.TrimSpace(asked); asked != "" {
		parts = append(parts, asked)
	} else {
		parts = append(parts, "Do what this issue calls for. If it only asks a question, change nothing and answer it.")
	}
	parts = append(parts, issue.Text)
	for _, address := range missing {
		parts = append(parts, "This file of the issue could not be attached: "+pull.Code(address, 300))
	}
	return strings.Join(parts, "\n\n")
}

// pullTask returns the task for a pull request that Dispatch did not open: a review, or else what its last comment asks.
func pullTask(read digest.Conversation, base string, review bool) string {
	title := fmt.Sprintf("pull request #%d: %s", read.Issue.Number, pull.Code(read.Issue.Title, pull.MaxTitle))
	if review {
		return "Review " + title + "\n\nYour worktree is at its head, and its base branch is " + pull.Code(base, 255) + ". Review what it changes. " +
			"Give each finding the path and the line in the new file. Your findings and closing words are posted on the forge.\n\n" + read.Text
	}
	return "Work on " + title + "\n\nYour worktree is at its head. Do what the last comment that mentions you asks.\n\n" + read.Text + "\n\n" + handOver
}
