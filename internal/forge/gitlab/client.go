// Package gitlab is the forge.Client for GitLab. A pull request is a merge request there, and a repo a project.
package gitlab

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
	"github.com/dispatch/dispatch/internal/platform/retry"
)

// product is how errors name the forge.
const product = "GitLab"

// forkTime is how long GitLab is given to fill a new fork.
const forkTime = 2 * time.Minute

type client struct {
	conn  *rest.Connection
	api   *sdk.Client
	path  string
	login string
}

// NewClient returns the client of one repo. It makes no request.
func NewClient(config forge.Config) (forge.Client, error) {
	conn, err := rest.Connect(product, config)
	if err != nil {
		return nil, err
	}
	// The connection adds the token.
	api, err := sdk.NewAuthSourceClient(sdk.Unauthenticated{},
		sdk.WithBaseURL(conn.Web.String()), sdk.WithHTTPClient(conn.HTTP), sdk.WithoutRetries(), sdk.WithCustomRetryMax(0), sdk.WithCustomLimiter(noLimit{}))
	if err != nil {
		return nil, fmt.Errorf("make a GitLab client: %w", err)
	}
	return &client{conn: conn, api: api, path: config.Repo, login: config.Login}, nil
}

// noLimit replaces the SDK's own pacing of requests. The caller is told of a rate limit, and decides how to wait.
type noLimit struct{}

func (noLimit) Wait(context.Context) error { return nil }

// address returns the API's address of something in the repo.
func (c *client) address(format string, args ...any) string {
	return c.conn.Web.String() + "/api/v4/projects/" + url.PathEscape(c.path) + fmt.Sprintf(format, args...)
}

// allPages reads one of the SDK's lists to its end.
func allPages[T any](read func(sdk.ListOptions) ([]T, *sdk.Response, error)) ([]T, error) {
	return rest.AllPages(func(page int) ([]T, bool, error) {
		entries, response, err := read(sdk.ListOptions{Page: int64(page), PerPage: rest.PageSize})
		if err != nil {
			return nil, false, err
		}
		return entries, response.NextPage != 0, nil
	})
}

func (c *client) Self(ctx context.Context) (string, error) {
	if c.login != "" {
		return c.login, nil
	}
	user, _, err := c.api.Users.CurrentUser(sdk.WithContext(ctx))
	if err != nil {
		return "", rest.Wrap(err, "ask GitLab whose token this is")
	}
	return user.Username, nil
}

func (c *client) project(ctx context.Context) (*sdk.Project, error) {
	project, _, err := c.api.Projects.GetProject(c.path, nil, sdk.WithContext(ctx))
	return project, rest.Wrap(err, "read the repo %s", c.path)
}

func (c *client) Repo(ctx context.Context) (forge.Repo, error) {
	project, err := c.project(ctx)
	if err != nil {
		return forge.Repo{}, err
	}
	// The permissions that come with the project leave out those of a group that it is shared with.
	self, err := c.Self(ctx)
	if err != nil {
		return forge.Repo{}, err
	}
	canPush, err := c.CanWrite(ctx, self)
	return forge.Repo{Path: project.PathWithNamespace, DefaultBranch: project.DefaultBranch, CanPush: canPush}, err
}

func (c *client) CanWrite(ctx context.Context, login string) (bool, error) {
	if !rest.IsName(login) {
		return false, nil
	}
	users, _, err := c.api.Users.ListUsers(&sdk.ListUsersOptions{Username: &login}, sdk.WithContext(ctx))
	if err != nil {
		return false, rest.Wrap(err, "look up the user %s", login)
	}
	i := slices.IndexFunc(users, func(user *sdk.User) bool { return strings.EqualFold(user.Username, login) })
	if i < 0 {
		return false, nil
	}
	member, _, err := c.api.ProjectMembers.GetInheritedProjectMember(c.path, users[i].ID, sdk.WithContext(ctx))
	if rest.IsNotFound(err) {
		// A repo that the token cannot see gives the same answer.
		_, err := c.project(ctx)
		return false, err
	}
	if err != nil {
		return false, rest.Wrap(err, "read the access of %s", login)
	}
	return member.State == "active" && member.AccessLevel >= sdk.DeveloperPermissions, nil
}

var errForkNotReady = errors.New("GitLab has not finished copying the repo")

func (c *client) Fork(ctx context.Context) (forge.Repo, error) {
	fork, err := c.findOrMakeFork(ctx)
	if err != nil {
		return forge.Repo{}, rest.Wrap(err, "fork %s", c.path)
	}
	id := fork.ID
	policy := retry.Policy{
		Delay:      250 * time.Millisecond,
		MaxDelay:   4 * time.Second,
		MaxElapsed: forkTime,
		Retryable:  func(err error) bool { return errors.Is(err, errForkNotReady) },
	}
	err = policy.Do(ctx, func() (err error) {
		if fork, _, err = c.api.Projects.GetProject(id, nil, sdk.WithContext(ctx)); err != nil {
			return err
		}
		switch fork.ImportStatus {
		case "scheduled", "started":
			return errForkNotReady
		case "failed":
			return rest.Refuse(product, "GitLab could not copy the repo: delete %s there, and try again", fork.PathWithNamespace)
		}
		return nil
	})
	if err != nil {
		return forge.Repo{}, rest.Wrap(err, "wait for the fork of %s", c.path)
	}
	return forge.Repo{Path: fork.PathWithNamespace, DefaultBranch: fork.DefaultBranch, CanPush: true}, nil
}

func (c *client) findOrMakeFork(ctx context.Context) (*sdk.Project, error) {
	self, err := c.Self(ctx)
	if err != nil {
		return nil, err
	}
	forks, err := allPages(func(page sdk.ListOptions) ([]*sdk.Project, *sdk.Response, error) {
		return c.api.Projects.ListProjectForks(c.path, &sdk.ListProjectsOptions{ListOptions: page, Owned: new(true)}, sdk.WithContext(ctx))
	})
	if err != nil {
		return nil, err
	}
	// The user may also own forks in groups, which are not theirs alone.
	for _, fork := range forks {
		if fork.Namespace != nil && strings.EqualFold(fork.Namespace.FullPath, self) {
			return fork, nil
		}
	}
	fork, _, err := c.api.Projects.ForkProject(c.path, &sdk.ForkProjectOptions{}, sdk.WithContext(ctx))
	return fork, err
}

func (c *client) BranchHead(ctx context.Context, branch string) (string, error) {
	found, _, err := c.api.Branches.GetBranch(c.path, branch, sdk.WithContext(ctx))
	if rest.IsNotFound(err) {
		_, err := c.project(ctx)
		return "", err
	}
	if err != nil {
		return "", rest.Wrap(err, "read the branch %q", branch)
	}
	return valueOf(found.Commit).ID, nil
}

// valueOf returns what an optional field points to, or the zero value.
func valueOf[T any](field *T) (value T) {
	if field == nil {
		return value
	}
	return *field
}
