package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
)

type pull struct {
	Repo  string `json:"repo,omitempty" jsonschema:"the worktree's folder name, if there are several"`
	Head  string `json:"head" jsonschema:"a branch that you have pushed to origin"`
	Base  string `json:"base,omitempty" jsonschema:"the default branch unless given"`
	Title string `json:"title"`
	Body  string `json:"body,omitempty"`
	Draft bool   `json:"draft,omitempty"`
}

func (t toolbox) createPullRequest(ctx context.Context, p pull) (string, error) {
	remotes := slices.DeleteFunc(slices.Clone(t.Run.Remotes), func(r run.Remote) bool { return !r.PullRequests || (p.Repo != "" && r.Name != p.Repo) })
	switch {
	case len(remotes) != 1:
		return "", errors.New("set repo to the folder name of one of your worktrees that is on GitHub")
	case strings.TrimSpace(p.Title) == "" || p.Head == "":
		return "", errors.New("give a title, and the branch that you have pushed as head")
	}
	created, err := t.Forge.OpenPullRequest(ctx, forgeauth.Actor{RunID: t.Run.ID, UserID: t.Run.ActingUserID}, remotes[0].Upstream,
		github.PullRequest{Head: p.Head, Base: p.Base, Title: p.Title, Body: p.Body, Draft: p.Draft})
	if err != nil {
		return "", err
	}
	state := "is now open"
	if created.Existed {
		state = "was already open, and is unchanged"
	}
	return fmt.Sprintf("Pull request #%d %s: %s", created.Number, state, created.URL), t.deliver(ctx, func(d *run.Deliverables) error {
		if !slices.Contains(d.PullRequests, created.URL) {
			d.PullRequests = append(d.PullRequests, created.URL)
		}
		return nil
	})
}
