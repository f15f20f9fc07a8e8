package gitea

import (
	"context"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

func (c *client) Self(ctx context.Context) (string, error) {
	if c.login != "" {
		return c.login, nil
	}
	user, _, err := c.api(ctx).GetMyUserInfo()
	if err != nil {
		return "", rest.Wrap(err, "ask Gitea whose token this is")
	}
	return user.UserName, nil
}

func (c *client) Repo(ctx context.Context) (forge.Repo, error) {
	repo, _, err := c.api(ctx).GetRepo(c.owner, c.name)
	if err != nil {
		return forge.Repo{}, rest.Wrap(err, "read the repo %s", c.path())
	}
	return toRepo(repo), nil
}

func (c *client) Fork(ctx context.Context) (forge.Repo, error) {
	self, err := c.Self(ctx)
	if err != nil {
		return forge.Repo{}, err
	}
	forks, err := allPages(func(fork *sdk.Repository) int64 { return fork.ID }, func(page sdk.ListOptions) ([]*sdk.Repository, int, error) {
		return withTotal(c.api(ctx).ListForks(c.owner, c.name, sdk.ListForksOptions{ListOptions: page}))
	})
	if err != nil {
		return forge.Repo{}, rest.Wrap(err, "list the forks of %s", c.path())
	}
	for _, fork := range forks {
		if strings.EqualFold(loginOf(fork.Owner), self) {
			return toRepo(fork), nil
		}
	}
	fork, _, err := c.api(ctx).CreateFork(c.owner, c.name, sdk.CreateForkOption{})
	if err != nil {
		return forge.Repo{}, rest.Wrap(err, "fork %s", c.path())
	}
	return toRepo(fork), nil
}

func (c *client) BranchHead(ctx context.Context, branch string) (string, error) {
	found, _, err := c.api(ctx).GetRepoBranch(c.owner, c.name, branch)
	if rest.IsNotFound(err) {
		// A repo that the token cannot see gives the same answer.
		_, err := c.Repo(ctx)
		return "", err
	}
	if err != nil {
		return "", rest.Wrap(err, "read the branch %q", branch)
	}
	if found.Commit == nil {
		return "", nil
	}
	return found.Commit.ID, nil
}

func toRepo(repo *sdk.Repository) forge.Repo {
	canPush := repo.Permissions != nil && repo.Permissions.Push
	return forge.Repo{Path: repo.FullName, DefaultBranch: repo.DefaultBranch, CanPush: canPush}
}
