package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v88/github"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
	"github.com/dispatch/dispatch/internal/platform/retry"
)

// forkTime is how long GitHub is given to fill a new fork.
const forkTime = time.Minute

// repoClient is the forge.Client.
type repoClient struct {
	conn *rest.Connection
	// anonymous sends no token.
	anonymous *rest.Connection
	api       *gogithub.Client
	apiURL    string
	repo      Repo
	login     string
	// token is a pointer for the same reason as Broker.pat.
	token *Token
}

// NewClient returns the client of one repo. It makes no request. An empty BaseURL means github.com.
func NewClient(config forge.Config) (forge.Client, error) {
	server, err := New(Config{BaseURL: config.BaseURL})
	if err != nil {
		return nil, err
	}
	config.BaseURL = server.BaseURL()
	c := &repoClient{apiURL: server.api, login: config.Login, token: &Token{Value: config.Token}}
	if c.repo.Owner, c.repo.Name, err = rest.SplitRepo(config.Repo); err != nil {
		return nil, err
	}
	apiOrigin, err := url.Parse(server.api)
	if err != nil {
		return nil, fmt.Errorf("read the address of GitHub's API: %w", err)
	}
	if c.conn, err = rest.Connect(product, config, apiOrigin); err != nil {
		return nil, err
	}
	config.Token = ""
	if c.anonymous, err = rest.Connect(product, config); err != nil {
		return nil, err
	}
	c.api, err = gogithub.NewClient(gogithub.WithHTTPClient(c.conn.HTTP), gogithub.WithURLs(new(server.api+"/"), nil), gogithub.WithDisableRateLimitCheck())
	if err != nil {
		return nil, fmt.Errorf("make a GitHub client: %w", err)
	}
	return c, nil
}

// address returns the API's address of something in the repo.
func (c *repoClient) address(format string, args ...any) string {
	return c.apiURL + "/repos/" + c.repo.String() + fmt.Sprintf(format, args...)
}

// allPages reads one of the SDK's lists to its end.
func allPages[T any](read func(gogithub.ListOptions) ([]T, *gogithub.Response, error)) ([]T, error) {
	return rest.AllPages(func(page int) ([]T, bool, error) {
		entries, response, err := read(gogithub.ListOptions{Page: page, PerPage: rest.PageSize})
		if err != nil {
			return nil, false, err
		}
		return entries, response.NextPage != 0 || response.After != "", nil
	})
}

func (c *repoClient) isApp() bool {
	return strings.HasSuffix(c.login, appSuffix) || strings.HasPrefix(c.token.Value, "ghs_")
}

func (c *repoClient) Self(ctx context.Context) (string, error) {
	if c.login != "" {
		return c.login, nil
	}
	user, _, err := c.api.Users.Get(ctx, "")
	return user.GetLogin(), rest.Wrap(err, "ask GitHub whose token this is")
}

func (c *repoClient) Repo(ctx context.Context) (forge.Repo, error) {
	found, _, err := c.api.Repositories.Get(ctx, c.repo.Owner, c.repo.Name)
	if err != nil {
		return forge.Repo{}, rest.Wrap(err, "read the repo %s", c.repo)
	}
	repo := forge.Repo{Path: found.GetFullName(), DefaultBranch: found.GetDefaultBranch(), CanPush: found.GetPermissions().GetPush()}
	if c.isApp() {
		repo.CanPush, err = c.gitAcceptsPush(ctx)
	}
	return repo, rest.Wrap(err, "ask whether the App may push to %s", c.repo)
}

// gitAcceptsPush makes the first request of a push, which changes nothing.
// The permissions that GitHub states with a repo are those of a user, so they do not tell what an App may do.
func (c *repoClient) gitAcceptsPush(ctx context.Context) (bool, error) {
	address := fmt.Sprintf("%s/%s.git/info/refs?service=git-receive-pack", c.conn.Web, c.repo)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false, err
	}
	request.SetBasicAuth("x-access-token", c.token.Value)
	response, err := c.conn.HTTP.Do(request)
	if forge.Refusal(err).Status == http.StatusForbidden {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, response.Body.Close()
}

// CanWrite is false for an App, which has no role in a repo.
func (c *repoClient) CanWrite(ctx context.Context, login string) (bool, error) {
	if !rest.IsName(login) {
		return false, nil
	}
	level, _, err := c.api.Repositories.GetPermissionLevel(ctx, c.repo.Owner, c.repo.Name, login)
	if rest.IsNotFound(err) {
		return false, c.checkVisible(ctx)
	}
	// These two include the role maintain, and the custom roles that are based on them.
	canWrite := level.GetPermission() == "write" || level.GetPermission() == "admin"
	return canWrite, rest.Wrap(err, "read the access of %s", login)
}

// checkVisible fails if the token cannot see the repo, in which case GitHub finds nothing that is asked for.
func (c *repoClient) checkVisible(ctx context.Context) error {
	_, _, err := c.api.Repositories.Get(ctx, c.repo.Owner, c.repo.Name)
	return rest.Wrap(err, "read the repo %s", c.repo)
}

func (c *repoClient) Fork(ctx context.Context) (forge.Repo, error) {
	if c.isApp() {
		return forge.Repo{}, rest.Refuse(product, "a GitHub App has no account to fork %s into: grant it write access to the repo's contents, or use a personal access token", c.repo)
	}
	// GitHub answers with the user's fork if there already is one.
	fork, _, err := c.api.Repositories.CreateFork(ctx, c.repo.Owner, c.repo.Name, &gogithub.RepositoryCreateForkOptions{DefaultBranchOnly: true})
	if _, accepted := errors.AsType[*gogithub.AcceptedError](err); err != nil && !accepted {
		return forge.Repo{}, rest.Wrap(err, "fork %s", c.repo)
	}
	policy := retry.Policy{Delay: 250 * time.Millisecond, MaxDelay: 4 * time.Second, MaxElapsed: forkTime, Retryable: isMissingRef}
	err = policy.Do(ctx, func() error {
		_, _, err := c.api.Git.GetRef(ctx, fork.GetOwner().GetLogin(), fork.GetName(), "heads/"+fork.GetDefaultBranch())
		return err
	})
	if err != nil {
		return forge.Repo{}, rest.Wrap(err, "wait for GitHub to fill the fork %s", fork.GetFullName())
	}
	return forge.Repo{Path: fork.GetFullName(), DefaultBranch: fork.GetDefaultBranch(), CanPush: true}, nil
}

func (c *repoClient) BranchHead(ctx context.Context, branch string) (string, error) {
	ref, _, err := c.api.Git.GetRef(ctx, c.repo.Owner, c.repo.Name, "heads/"+branch)
	if isMissingRef(err) {
		return "", c.checkVisible(ctx)
	}
	return ref.GetObject().GetSHA(), rest.Wrap(err, "read the branch %q", branch)
}

// isMissingRef includes the status 409, which is that of an empty repo.
func isMissingRef(err error) bool {
	return rest.IsNotFound(err) || forge.Refusal(err).Status == http.StatusConflict
}
