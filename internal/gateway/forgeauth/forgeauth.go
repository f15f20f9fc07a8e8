// Package forgeauth chooses the credential with which a run may reach a repo's upstream, and keeps a record of
// the tokens that it mints so that each one is revoked.
//
// A GitHub App's tokens are limited to a few repos and permissions, so any run may have them. The personal access
// token, and the ssh keys and credential helpers of the server's user, reach everything that the owner can.
// Only the owner's runs may use those.
package forgeauth

import (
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

// Service hands out access to upstreams. It is safe for concurrent use.
type Service struct {
	DB   *store.Store
	Keys *keyring.Keyring
}

// Actor is the user, and the run if there is one, on whose behalf an upstream is reached.
type Actor struct{ RunID, UserID string }

// NewBroker makes a GitHub client from the stored credentials. It takes the first App, and the first personal access
// token for the same GitHub server. Without an App it takes the first personal access token.
func NewBroker(stored credential.Set) (*github.Broker, error) {
	var config github.Config
	for _, c := range stored {
		if c.Provider == credential.GitHub && c.AppID != "" {
			config = github.Config{BaseURL: c.BaseURL, AppID: c.AppID, PrivateKey: []byte(c.Key)}
			break
		}
	}
	for _, c := range stored {
		isPAT := c.Provider == credential.GitHub && c.AppID == "" && c.Key != ""
		sameServer := config.AppID == "" || c.BaseURL == config.BaseURL
		if isPAT && sameServer {
			config.BaseURL = c.BaseURL
			config.PAT = c.Key
			break
		}
	}
	broker, err := github.New(config)
	if err != nil {
		return nil, run.Invalidf("%v", err)
	}
	return broker, nil
}

// broker reads the credentials anew each time, so that a change takes effect at once on every host.
func (s *Service) broker(ctx context.Context) (*github.Broker, error) {
	stored, err := s.Keys.Stored(ctx, s.DB.Reader)
	if err != nil {
		return nil, err
	}
	return NewBroker(stored)
}

// Describe says, for a person to read, which credential the server uses for GitHub.
func (s *Service) Describe(ctx context.Context) (string, error) {
	broker, err := s.broker(ctx)
	if err != nil {
		return "", err
	}
	switch {
	case broker.HasApp():
		return "a GitHub App", nil
	case broker.HasPAT():
		return "a personal access token, for the owner's runs alone", nil
	}
	return "no credential: the owner's pushes use the server user's own git set-up, and no agent can open a pull request", nil
}

// Access returns what git needs for one action on an upstream. The caller calls its Release afterwards, if it has one.
func (s *Service) Access(ctx context.Context, actor Actor, upstream string, need github.Access) (gitgate.Access, error) {
	broker, err := s.broker(ctx)
	if err != nil {
		return gitgate.Access{}, err
	}
	if repo, hosted := broker.Repo(upstream); hosted {
		token, release, err := s.tokenFor(ctx, broker, actor, repo, need)
		if err == nil {
			return gitgate.Access{URL: broker.CloneURL(repo), Token: token.Value, Release: release}, nil
		}
		if !errors.Is(err, errNoToken) {
			return gitgate.Access{}, err
		}
	}

	// No stored credential applies, which leaves the git set-up of the server's user.
	switch {
	case need == github.OpenPullRequest:
		return gitgate.Access{}, errNoPullRequests
	case actor.UserID == run.Owner:
		return gitgate.Access{Ambient: true}, nil
	case need != github.Read:
		return gitgate.Access{}, errors.New("only the owner's runs may push with the server's own credentials: the owner can install a GitHub App on the repo")
	}
	// Other users read a remote anonymously. A local path involves no credential.
	return gitgate.Access{Ambient: filepath.IsAbs(upstream)}, nil
}

var (
	errNoToken        = errors.New("no stored credential applies")
	errNoPullRequests = errors.New("no credential may open a pull request there for this run: the server's owner can install a GitHub App on the repo")
)

// tokenFor returns a new token of the App if it is installed on the repo, or else the personal access token if the actor
// is the owner, or else errNoToken. The release function revokes a new token, and is nil for the personal one.
func (s *Service) tokenFor(ctx context.Context, broker *github.Broker, actor Actor, repo github.Repo, need github.Access) (github.Token, func(), error) {
	if broker.HasApp() {
		token, release, err := s.mint(ctx, broker, actor.RunID, []github.Repo{repo}, need)
		if !errors.Is(err, github.ErrNotInstalled) {
			return token, release, err
		}
	}
	if actor.UserID == run.Owner && broker.HasPAT() {
		return broker.PAT(), nil, nil
	}
	return github.Token{}, nil, errNoToken
}

// OpensPullRequests reports whether any credential could open a pull request on the upstream for this user.
func (s *Service) OpensPullRequests(ctx context.Context, userID, upstream string) (bool, error) {
	broker, err := s.broker(ctx)
	if err != nil {
		return false, err
	}
	_, hosted := broker.Repo(upstream)
	mayUsePAT := broker.HasPAT() && userID == run.Owner
	return hosted && (broker.HasApp() || mayUsePAT), nil
}

// OpenPullRequest opens a pull request, or finds the one that is already open for the same branches.
func (s *Service) OpenPullRequest(ctx context.Context, actor Actor, upstream string, pull github.PullRequest) (github.Created, error) {
	broker, err := s.broker(ctx)
	if err != nil {
		return github.Created{}, err
	}
	repo, hosted := broker.Repo(upstream)
	if !hosted {
		return github.Created{}, errNoPullRequests
	}
	token, release, err := s.tokenFor(ctx, broker, actor, repo, github.OpenPullRequest)
	if errors.Is(err, errNoToken) {
		return github.Created{}, errNoPullRequests
	}
	if err != nil {
		return github.Created{}, err
	}
	if release != nil {
		defer release()
	}
	return broker.CreatePullRequest(ctx, token, repo, pull)
}
