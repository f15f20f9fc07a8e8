package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/pullrequests"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
)

type newPullRequest struct {
	Repo  string `json:"repo,omitempty" jsonschema:"the worktree's folder name, if there are several"`
	Head  string `json:"head,omitempty" jsonschema:"a branch that you have pushed to origin; leave it out to have your work pushed for you when you stop"`
	Base  string `json:"base,omitempty" jsonschema:"the default branch unless given"`
	Title string `json:"title"`
	Body  string `json:"body,omitempty"`
	Draft bool   `json:"draft,omitempty"`
}

// connect connects to the forge of the worktree that is named, or of the only one that has a forge. The caller closes the connection.
func (t toolbox) connect(ctx context.Context, name string, need github.Access) (*forgeauth.Connection, run.Remote, error) {
	remotes := slices.DeleteFunc(slices.Clone(t.Run.Remotes), func(r run.Remote) bool { return !r.PullRequests || (name != "" && r.Name != name) })
	if len(remotes) != 1 {
		return nil, run.Remote{}, errors.New("set repo to the folder name of one of your worktrees that is on a forge")
	}
	actor := forgeauth.Actor{RunID: t.Run.ID, UserID: t.Run.ActingUserID, WorkspaceID: t.Run.WorkspaceID}
	connection, err := t.Forge.Connect(ctx, actor, remotes[0].Upstream, need)
	return connection, remotes[0], err
}

func (t toolbox) createPullRequest(ctx context.Context, in newPullRequest) (string, error) {
	in.Head = strings.TrimPrefix(in.Head, "refs/heads/")
	options := pull.Options{Title: run.Headline(in.Title, pull.MaxTitle), Base: strings.TrimPrefix(in.Base, "refs/heads/")}
	if options.Title == "" || (in.Head != "" && !pull.IsBranchName(in.Head)) {
		return "", errors.New("give a title, and as head either nothing or the plain name of a branch that you have pushed")
	}
	if err := options.Validate(t.Run.ActingUserID); err != nil {
		return "", err
	}
	connection, remote, err := t.connect(ctx, in.Repo, github.Manage)
	if err != nil {
		return "", err
	}
	defer connection.Close()
	draft := pull.Record{UserID: t.Run.ActingUserID, Tree: remote.Name, Account: in.Body, PullRequest: pull.PullRequest{
		ID:       run.DerivedID(t.Run.ChainID, "pull request", remote.Name, in.Head),
		Repo:     connection.Where.Path,
		Upstream: connection.Where.CloneURL(),
		Title:    options.Title,
		Base:     options.Base,
		Draft:    in.Draft,
	}}
	if in.Head != "" {
		return t.openForBranch(ctx, connection, draft, in.Head)
	}
	// The policy has let this call through, which covers a new branch of the pull request's own, unless a rule for pushes says otherwise.
	draft.Granted = true
	draft.AskedByAgent = true
	draft.Round = &pull.Round{RunID: t.Run.ChainID}
	return "When you stop, your work is pushed to a branch of its own and the pull request is opened, provided that the run delivers. Commit it, and do not push.",
		t.track(ctx, draft)
}

// track hands a pull request to a workflow, whose rounds go on with this run's keys.
func (t toolbox) track(ctx context.Context, draft pull.Record) error {
	_, err := pullrequests.New(t.Runs).Track(ctx, draft, t.Run, runs.Caller{UserID: t.Run.ActingUserID, KeysOf: t.Run.ChainID})
	return err
}

// openForBranch opens a pull request for a branch that the agent has pushed, or finds the one that is open for it.
func (t toolbox) openForBranch(ctx context.Context, connection *forgeauth.Connection, draft pull.Record, branch string) (string, error) {
	head := forge.Branch{Repo: draft.Repo, Name: branch}
	opened, existed, err := connection.FindPullRequest(ctx, head)
	if err != nil {
		return "", err
	}
	state := "was already open, and is unchanged"
	marker := pull.Marker(draft.ID)
	if !existed || opened.State != forge.Open {
		state = "is now open"
		repo, err := connection.Repo(ctx)
		if err != nil {
			return "", err
		}
		request := forge.NewPullRequest{Head: head, Base: cmp.Or(draft.Base, repo.DefaultBranch), Title: draft.Title, Draft: draft.Draft}
		request.Body = pull.Description(draft.Account, 0) + "\n\n" + marker
		if opened, err = connection.OpenPullRequest(ctx, request); err != nil {
			return "", fmt.Errorf("check that %q is pushed and has commits that its base lacks: %w", branch, err)
		}
	}
	// Only a pull request that this run has opened is looked after. The agent chose its branch, so no push there is granted.
	if strings.Contains(opened.Body, marker) {
		draft.Number = opened.Number
		draft.URL = opened.URL
		draft.Base = opened.Base
		draft.Branch = branch
		draft.HeadRepo = draft.Repo
		draft.Head = opened.HeadCommit
		draft.Adopted = true
		draft.Round = &pull.Round{RunID: t.Run.ChainID, PushedByAgent: true}
		if err := t.track(ctx, draft); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("Pull request #%d %s: %s", opened.Number, state, opened.URL), t.deliver(ctx, func(d *run.Deliverables) error {
		if !slices.Contains(d.PullRequests, opened.URL) {
			d.PullRequests = append(d.PullRequests, opened.URL)
		}
		return nil
	})
}

// maxReplyBytes keeps the replies to a large review inside a Temporal payload.
const maxReplyBytes = 4000

func (t toolbox) replyToReview(ctx context.Context, reply run.Reply) (string, error) {
	p, err := pullrequests.New(t.Runs).Get(ctx, t.Run.Terms.PullRequestID)
	switch {
	case err != nil:
		return "", err
	case p.Round == nil:
		return "", errors.New("no comment waits for an answer")
	case !slices.Contains(p.Round.Comments, reply.Comment):
		return "", fmt.Errorf("the comments that wait for an answer are %s", strings.Join(p.Round.Comments, ", "))
	case strings.TrimSpace(reply.Text) == "" || len(reply.Text) > maxReplyBytes:
		return "", fmt.Errorf("give a text of up to %d bytes", maxReplyBytes)
	}
	return "It is posted once your work has been pushed.", t.deliver(ctx, func(d *run.Deliverables) error {
		d.Replies = append(slices.DeleteFunc(d.Replies, func(earlier run.Reply) bool { return earlier.Comment == reply.Comment }), reply)
		if len(d.Replies) > maxFindings {
			return fmt.Errorf("a run may give %d replies: your closing words answer the rest", maxFindings)
		}
		return nil
	})
}
