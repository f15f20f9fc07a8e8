package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// PullRequest asks to merge one branch of a repo into another.
type PullRequest struct {
	Head string `json:"head"`
	// Base is the repo's default branch if empty.
	Base  string `json:"base"`
	Title string `json:"title"`
	Body  string `json:"body"`
	Draft bool   `json:"draft"`
}

// Created is an open pull request.
type Created struct {
	URL    string
	Number int
	// Existed is true if it was open before the call, which then changed nothing.
	Existed bool
}

type pullReply struct {
	URL    string `json:"html_url"`
	Number int
}

// CreatePullRequest opens a pull request, or returns the one that is open for the same two branches.
func (b *Broker) CreatePullRequest(ctx context.Context, token string, repo Repo, pull PullRequest) (Created, error) {
	pull.Head, pull.Base = strings.TrimPrefix(pull.Head, "refs/heads/"), strings.TrimPrefix(pull.Base, "refs/heads/")
	if pull.Head == "" || strings.Contains(pull.Head, ":") || strings.TrimSpace(pull.Title) == "" {
		return Created{}, errors.New("a pull request needs a title, and as its head the plain name of a branch of the same repo")
	}
	created, err := b.open(ctx, token, repo, pull)
	switch refusal(err).Status {
	case http.StatusUnauthorized:
		err = fmt.Errorf("GitHub does not accept the token, which may have expired: replace it (%w)", err)
	case http.StatusForbidden, http.StatusNotFound:
		err = fmt.Errorf("the token may not open pull requests on %s: give it write access to that repo's pull requests (%w)", repo, err)
	case http.StatusUnprocessableEntity:
		err = fmt.Errorf("GitHub refuses the pull request: check that %q is pushed to %s and has commits that its base lacks (%w)", pull.Head, repo, err)
	}
	return created, err
}

func (b *Broker) open(ctx context.Context, token string, repo Repo, pull PullRequest) (Created, error) {
	if pull.Base == "" {
		var about struct {
			DefaultBranch string `json:"default_branch"`
		}
		if err := b.call(ctx, token, http.MethodGet, repo.apiPath(), nil, &about); err != nil {
			return Created{}, err
		}
		pull.Base = about.DefaultBranch
	}
	// Our own calls take turns. GitHub's check for a duplicate settles a race with anyone else.
	release, err := b.pulls.Take(ctx, strings.ToLower(repo.String())+":"+pull.Head)
	if err != nil {
		return Created{}, err
	}
	defer release()
	var made pullReply
	err = b.call(ctx, token, http.MethodPost, repo.apiPath()+"/pulls", pull, &made)
	if refusal(err).Status != http.StatusUnprocessableEntity {
		return Created{URL: made.URL, Number: made.Number}, err
	}
	var open []pullReply
	query := url.Values{"state": {"open"}, "head": {repo.Owner + ":" + pull.Head}, "base": {pull.Base}}
	if listErr := b.call(ctx, token, http.MethodGet, repo.apiPath()+"/pulls?"+query.Encode(), nil, &open); listErr != nil || len(open) == 0 {
		return Created{}, errors.Join(listErr, err)
	}
	return Created{URL: open[0].URL, Number: open[0].Number, Existed: true}, nil
}
