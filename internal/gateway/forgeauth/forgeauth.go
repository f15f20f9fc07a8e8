// Package forgeauth decides with what a run may reach a repo's upstream, and keeps account of the tokens that it mints.
//
// A GitHub App's tokens are narrow, so any run may have them. The personal access token, and the ssh keys and
// credential helpers of the server's user, reach all that the owner can, so they serve the owner's runs alone.
package forgeauth

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/store"
)

// Service is safe for concurrent use.
type Service struct {
	DB   *store.Store
	Keys *keyring.Keyring
}

// Actor is on whose behalf an upstream is reached. RunID is empty outside a run.
type Actor struct{ RunID, UserID string }

// NewBroker makes the broker of the stored GitHub credentials. They are for one GitHub: the App's, if there is one.
func NewBroker(stored credential.Set) (*github.Broker, error) {
	var config github.Config
	for _, c := range stored {
		if c.Provider == credential.GitHub && c.AppID != "" && config.AppID == "" {
			config.BaseURL, config.AppID, config.PrivateKey = c.BaseURL, c.AppID, []byte(c.Key)
		}
	}
	for _, c := range stored {
		if c.Provider == credential.GitHub && c.AppID == "" && config.PAT == "" && (config.AppID == "" || c.BaseURL == config.BaseURL) {
			config.BaseURL, config.PAT = c.BaseURL, c.Key
		}
	}
	broker, err := github.New(config)
	if err != nil {
		return nil, run.Invalidf("%v", err)
	}
	return broker, nil
}

func (s *Service) broker(ctx context.Context) (*github.Broker, error) {
	stored, err := s.Keys.Stored(ctx, s.DB.Reader)
	if err != nil {
		return nil, err
	}
	return NewBroker(stored)
}

// Describe says what the server reaches GitHub with.
func (s *Service) Describe(ctx context.Context) (string, error) {
	switch broker, err := s.broker(ctx); {
	case err != nil:
		return "", err
	case broker.HasApp():
		return "a GitHub App", nil
	case broker.HasPAT():
		return "a personal access token, for the owner's runs alone", nil
	}
	return "no credential: the owner's pushes use the server user's own git set-up, and no agent can open a pull request", nil
}

// Access returns the means for one action on an upstream. The caller releases it afterwards.
func (s *Service) Access(ctx context.Context, actor Actor, upstream string, need github.Access) (gitgate.Access, error) {
	broker, err := s.broker(ctx)
	if err != nil {
		return gitgate.Access{}, err
	}
	owner := actor.UserID == run.Owner
	repo, hosted := broker.Repo(upstream)
	if hosted && broker.HasApp() {
		token, release, err := s.mint(ctx, broker, actor.RunID, []github.Repo{repo}, need)
		if !errors.Is(err, github.ErrNotInstalled) {
			return gitgate.Access{URL: broker.CloneURL(repo), Token: token, Release: release}, err
		}
	}
	switch {
	case owner && hosted && broker.HasPAT():
		return gitgate.Access{URL: broker.CloneURL(repo), Token: broker.PAT().Value}, nil
	case need == github.OpenPullRequest:
		return gitgate.Access{}, errors.New("no credential may open a pull request there for this run: the server's owner can install a GitHub App on the repo")
	case owner:
		return gitgate.Access{Ambient: true}, nil
	case need != github.Read:
		return gitgate.Access{}, errors.New("only the owner's runs may push with the server's own credentials: the owner can install a GitHub App on the repo")
	}
	return gitgate.Access{Ambient: filepath.IsAbs(upstream)}, nil
}

// OpensPullRequests reports whether any credential could open a pull request on the upstream for this user.
func (s *Service) OpensPullRequests(ctx context.Context, userID, upstream string) (bool, error) {
	broker, err := s.broker(ctx)
	if err != nil {
		return false, err
	}
	_, hosted := broker.Repo(upstream)
	return hosted && (broker.HasApp() || (broker.HasPAT() && userID == run.Owner)), nil
}

// OpenPullRequest opens a pull request, or finds the one that is open for the same branches.
func (s *Service) OpenPullRequest(ctx context.Context, actor Actor, upstream string, pull github.PullRequest) (github.Created, error) {
	broker, err := s.broker(ctx)
	access, refusal := s.Access(ctx, actor, upstream, github.OpenPullRequest)
	if access.Release != nil {
		defer access.Release()
	}
	if err := cmp.Or(err, refusal); err != nil {
		return github.Created{}, err
	}
	repo, _ := broker.Repo(upstream)
	return broker.CreatePullRequest(ctx, access.Token, repo, pull)
}
