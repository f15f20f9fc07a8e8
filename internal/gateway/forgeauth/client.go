package forgeauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/gitea"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/forge/gitlab"
)

// implementations has the package that serves each forge.
var implementations = map[run.Provider]struct {
	newClient    func(forge.Config) (forge.Client, error)
	parseWebhook func(header http.Header, body []byte, secret string) (forge.Delivery, error)
}{
	credential.GitHub: {github.NewClient, github.ParseWebhook},
	credential.Gitea:  {gitea.NewClient, gitea.ParseWebhook},
	credential.GitLab: {gitlab.NewClient, gitlab.ParseWebhook},
}

// ParseWebhook checks the signature of a webhook from the repo's forge, and says what has changed.
func (r Repo) ParseWebhook(header http.Header, body []byte, secret string) (forge.Delivery, error) {
	return implementations[r.Forge].parseWebhook(header, body, secret)
}

// Connection is a client for one repo, with a credential that its actor may use.
type Connection struct {
	forge.Client
	Where Repo
	// Login is whom the credential acts as.
	Login   string
	release func()
}

// Close revokes the connection's token, if that was minted for it.
func (c *Connection) Close() {
	if c.release != nil {
		c.release()
	}
}

// Connect returns a client for an upstream. The caller closes it. With no credential for the actor, the error is a *run.InvalidError.
func (s *Service) Connect(ctx context.Context, actor Actor, upstream string, need github.Access) (*Connection, error) {
	repo, hosted, err := s.Locate(ctx, upstream)
	if err != nil {
		return nil, err
	}
	if !hosted {
		return nil, run.Invalidf("%s is on no forge that the server has a token for: the owner can store one with "+
			"`dispatch credentials set NAME --provider github|gitea|gitlab --base-url URL`", upstream)
	}
	granted, err := s.grant(ctx, actor, repo, need)
	switch {
	case errors.Is(err, errNoToken) && *repo.token != "":
		return nil, run.Invalidf("the server's token for %s is its owner's: the owner can watch the repo with `dispatch watch add`, or install a GitHub App on it", repo.Path)
	case errors.Is(err, errNoToken):
		return nil, run.Invalidf("the server has no credential for %s: the owner can install a GitHub App on it, or store a token with `dispatch credentials set github`", repo.Path)
	case err != nil:
		return nil, err
	}
	connection := &Connection{Where: repo, release: granted.release}
	if err := s.signIn(ctx, connection, granted); err != nil {
		connection.Close()
		return nil, ExplainRefusal(fmt.Errorf("sign in to %s: %w", repo.BaseURL, err))
	}
	return connection, nil
}

// ExplainRefusal makes a forge's refusal a *run.InvalidError, with the remedy if the token may be at fault. It returns any other error as it is.
func ExplainRefusal(err error) error {
	switch forge.Refusal(err).Status {
	case 0:
		return err
	case http.StatusUnauthorized:
		return run.Invalidf("the forge does not accept the server's token: the owner can store a new one with `dispatch credentials set` (%v)", err)
	case http.StatusForbidden, http.StatusNotFound:
		return run.Invalidf("%v: check that this exists, and that the server's token has access to it", err)
	}
	return run.Invalidf("%v", err)
}

// signIn gives a connection its client and its login. The forge is asked for that once for each credential.
func (s *Service) signIn(ctx context.Context, c *Connection, granted grant) (err error) {
	key := fmt.Sprint(c.Where.credentialID, granted.fromApp)
	s.mu.Lock()
	if s.http == nil {
		s.http = forge.NewHTTPClient()
		s.logins = map[string]string{}
	}
	config := forge.Config{BaseURL: c.Where.BaseURL, Repo: c.Where.Path, Token: granted.token, Login: s.logins[key], HTTP: s.http}
	s.mu.Unlock()

	if config.Login == "" && granted.fromApp {
		if config.Login, err = c.Where.broker.AppLogin(ctx); err != nil {
			return err
		}
	}
	if c.Client, err = implementations[c.Where.Forge].newClient(config); err != nil {
		return err
	}
	if c.Login = config.Login; c.Login == "" {
		if c.Login, err = c.Self(ctx); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logins[key] = c.Login
	return nil
}
