// Package forgeauth chooses the credential with which a run may reach a repo's upstream, and keeps a record of
// the tokens that it mints so that each one is revoked.
//
// A GitHub App's tokens are limited to a few repos and permissions, so any run may have them. The personal access
// token, and the ssh keys and credential helpers of the server's user, reach everything that the owner can.
// Only the owner's runs may use those. The same goes for a token of Gitea or GitLab. By watching a repo, the owner lends the token
// to the workspace for that repo alone: to its runs for reading, and to the workflows of its pull requests.
package forgeauth

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"sync"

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

	// mu guards the fields below it.
	mu   sync.Mutex
	http *http.Client
	// logins holds whom each credential acts as, by its id. serverTokens holds the App's tokens for the server's own use, by their repo.
	logins       map[string]string
	serverTokens map[string]github.Token
}

// Actor is the user, and the run if there is one, on whose behalf an upstream is reached.
type Actor struct{ RunID, UserID, WorkspaceID string }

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

// Describe says, for a person to read, which credentials the server has for forges.
func (s *Service) Describe(ctx context.Context) (string, error) {
	stored, err := s.Keys.Stored(ctx, s.DB.Reader)
	if err != nil {
		return "", err
	}
	broker, err := NewBroker(stored)
	if err != nil {
		return "", err
	}
	var found []string
	if broker.HasApp() {
		found = append(found, "a GitHub App")
	} else if broker.HasPAT() {
		found = append(found, "a personal access token, for the owner's runs alone")
	}
	for _, c := range stored {
		if c.IsForge() && c.Provider != credential.GitHub {
			found = append(found, "a token for "+baseURLOf(c))
		}
	}
	if len(found) == 0 {
		return "no credential: the owner's pushes use the server user's own git set-up, and no agent can open a pull request", nil
	}
	return strings.Join(found, "; "), nil
}

// Access returns what git needs for one action on an upstream. The caller calls its Release afterwards, if it has one.
func (s *Service) Access(ctx context.Context, actor Actor, upstream string, need github.Access) (gitgate.Access, error) {
	repo, hosted, err := s.Locate(ctx, upstream)
	if err != nil {
		return gitgate.Access{}, err
	}
	if hosted {
		granted, err := s.grant(ctx, actor, repo, need)
		if err == nil {
			return gitgate.Access{URL: repo.CloneURL(), Token: granted.token, Release: granted.release}, nil
		}
		if !errors.Is(err, errNoToken) {
			return gitgate.Access{}, err
		}
	}

	// No stored credential applies, which leaves the git set-up of the server's user.
	switch {
	case actor.UserID == run.Owner:
		return gitgate.Access{Ambient: true}, nil
	case need != github.Read:
		return gitgate.Access{}, run.Invalidf("only the owner's runs may push with the server's own credentials: the owner can install a GitHub App on the repo")
	}
	// Other users read a remote anonymously. A local path involves no credential.
	return gitgate.Access{Ambient: filepath.IsAbs(upstream)}, nil
}

var errNoToken = errors.New("no stored credential applies")

// grant is a token for one repo.
type grant struct {
	token string
	// fromApp is set for a token of the GitHub App. release revokes it, and is nil for a token that outlasts its use.
	fromApp bool
	release func()
}

// grant returns a token of the App if that is installed on the repo, or else the stored token if the actor may use it, or else errNoToken.
func (s *Service) grant(ctx context.Context, actor Actor, repo Repo, need github.Access) (grant, error) {
	if repo.hasApp() {
		granted, err := s.appGrant(ctx, actor, repo, need)
		if !errors.Is(err, github.ErrNotInstalled) {
			return granted, err
		}
	}
	allowed, err := s.mayUseStored(ctx, actor, repo, need)
	if err != nil {
		return grant{}, err
	}
	if !allowed {
		return grant{}, errNoToken
	}
	return grant{token: *repo.token}, nil
}

func (s *Service) mayUseStored(ctx context.Context, actor Actor, repo Repo, need github.Access) (bool, error) {
	switch {
	case *repo.token == "":
		return false, nil
	case actor.UserID == run.Owner:
		return true, nil
	case need == github.Push:
		return false, nil
	}
	_, watched, err := s.DB.WatchOf(ctx, actor.WorkspaceID, repo.CloneURL())
	return watched, err
}

// OpensPullRequests reports whether any credential could read issues and open a pull request on the upstream for this actor.
func (s *Service) OpensPullRequests(ctx context.Context, actor Actor, upstream string) (bool, error) {
	repo, hosted, err := s.Locate(ctx, upstream)
	if err != nil || !hosted {
		return false, err
	}
	if repo.hasApp() {
		return true, nil
	}
	return s.mayUseStored(ctx, actor, repo, github.Manage)
}
