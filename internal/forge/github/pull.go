package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	gogithub "github.com/google/go-github/v88/github"

	"github.com/dispatch/dispatch/internal/platform/retry"
)

// PullRequest asks to merge one branch of a repo into another.
type PullRequest struct {
	// Head is the branch that holds the changes.
	Head string `json:"head"`
	// Base is the branch to merge into. If empty, it is the repo's default branch.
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

// CreatePullRequest opens a pull request, or returns the one that is already open for the same two branches.
func (b *Broker) CreatePullRequest(ctx context.Context, token Token, repo Repo, pull PullRequest) (Created, error) {
	pull.Head = strings.TrimPrefix(pull.Head, "refs/heads/")
	pull.Base = strings.TrimPrefix(pull.Base, "refs/heads/")
	if pull.Head == "" || strings.Contains(pull.Head, ":") || strings.TrimSpace(pull.Title) == "" {
		return Created{}, errors.New("a pull request needs a title, and as its head the plain name of a branch of the same repo")
	}
	client, err := b.tokenClient(token.Value)
	if err != nil {
		return Created{}, err
	}
	created, err := retry.Value(ctx, token.retryPolicy(), func() (Created, error) {
		return b.createOrFind(ctx, client, repo, pull)
	})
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

func (b *Broker) createOrFind(ctx context.Context, client *gogithub.Client, repo Repo, pull PullRequest) (Created, error) {
	if pull.Base == "" {
		about, response, err := client.Repositories.Get(ctx, repo.Owner, repo.Name)
		if err != nil {
			return Created{}, b.translate(response, err)
		}
		pull.Base = about.GetDefaultBranch()
	}
	// This Broker's calls for one branch go one at a time. In a race with anyone else, GitHub refuses the duplicate.
	release, err := b.pulls.Take(ctx, strings.ToLower(repo.String())+":"+pull.Head)
	if err != nil {
		return Created{}, err
	}
	defer release()

	made, response, err := client.PullRequests.Create(ctx, repo.Owner, repo.Name, &gogithub.NewPullRequest{
		Head: &pull.Head, Base: &pull.Base, Title: &pull.Title, Body: &pull.Body, Draft: &pull.Draft,
	})
	if err == nil {
		return Created{URL: made.GetHTMLURL(), Number: made.GetNumber()}, nil
	}
	createErr := b.translate(response, err)
	if refusal(createErr).Status != http.StatusUnprocessableEntity {
		return Created{}, createErr
	}

	// GitHub gives a duplicate the same status as any other invalid request, so look for one.
	filter := &gogithub.PullRequestListOptions{State: "open", Head: repo.Owner + ":" + pull.Head, Base: pull.Base}
	open, response, err := client.PullRequests.List(ctx, repo.Owner, repo.Name, filter)
	if err != nil {
		return Created{}, errors.Join(b.translate(response, err), createErr)
	}
	if len(open) == 0 {
		return Created{}, createErr
	}
	return Created{URL: open[0].GetHTMLURL(), Number: open[0].GetNumber(), Existed: true}, nil
}
