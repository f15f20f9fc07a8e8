package tools

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/digest"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// maxForgeText bounds what one call reads from a forge.
const maxForgeText = 100 << 10

type issueQuery struct {
	Repo        string `json:"repo,omitempty" jsonschema:"the worktree's folder name, if there are several"`
	Number      int    `json:"number"`
	PullRequest bool   `json:"pullRequest,omitempty" jsonschema:"true for a pull request or a merge request"`
}

func (t toolbox) readIssue(ctx context.Context, query issueQuery) (string, error) {
	if query.Number <= 0 {
		return "", errors.New("give the number")
	}
	connection, _, err := t.connect(ctx, query.Repo, github.ReadItems)
	if err != nil {
		return "", err
	}
	defer connection.Close()
	reader := digest.NewReader(connection)
	read, err := reader.Conversation(ctx, forge.Item{Number: query.Number, IsPull: query.PullRequest})
	if err != nil {
		return "", err
	}
	state := "closed"
	if read.Issue.Open {
		state = "open"
	}
	text := fmt.Sprintf("#%d is %s, with the labels %q.\n\n%s", query.Number, state, read.Issue.Labels, read.Text)
	if read.Issue.IsPull {
		reviews, err := reader.Reviews(ctx, query.Number)
		if err != nil {
			return "", err
		}
		text += "\n\n" + reviews
	}
	return run.Clip(text, maxForgeText), nil
}

type checksQuery struct {
	Repo        string `json:"repo,omitempty" jsonschema:"the worktree's folder name, if there are several"`
	PullRequest int    `json:"pullRequest,omitempty" jsonschema:"a pull request's number"`
	Ref         string `json:"ref,omitempty" jsonschema:"or else a branch on origin, or a full commit id"`
}

func (t toolbox) readChecks(ctx context.Context, query checksQuery) (string, error) {
	if query.PullRequest <= 0 && !pull.IsBranchName(query.Ref) {
		return "", errors.New("give a pull request's number, a branch or a commit")
	}
	connection, _, err := t.connect(ctx, query.Repo, github.ReadItems)
	if err != nil {
		return "", err
	}
	defer connection.Close()
	commit, err := commitOf(ctx, connection, query)
	if err != nil {
		return "", err
	}
	checks, err := connection.Checks(ctx, commit)
	if err != nil {
		return "", err
	}
	if len(checks) == 0 {
		return "No check has reported on " + commit + ".", nil
	}
	results, err := digest.NewReader(connection).Checks(ctx, checks)
	return run.Clip("The checks of "+commit+". "+results, maxForgeText), err
}

func commitOf(ctx context.Context, client forge.Client, query checksQuery) (string, error) {
	if query.PullRequest > 0 {
		found, err := client.PullRequest(ctx, query.PullRequest)
		return found.HeadCommit, err
	}
	if git.IsID(query.Ref) {
		return query.Ref, nil
	}
	commit, err := client.BranchHead(ctx, query.Ref)
	if err == nil && commit == "" {
		err = fmt.Errorf("origin has no branch %q", query.Ref)
	}
	return commit, err
}
