package gitea

import (
	"context"
	"net/http"
	"slices"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// CanWrite cannot rely on Gitea's own answer. Only an admin of the repo may ask for it, and it overlooks a team
// that has a permission for each part of the repo. So anything but a yes is checked against the repo's possible assignees.
func (c *client) CanWrite(ctx context.Context, login string) (bool, error) {
	if !rest.IsName(login) {
		return false, nil
	}
	answer, _, err := c.api(ctx).CollaboratorPermission(c.owner, c.name, login)
	if err != nil && forge.Refusal(err).Status == 0 {
		return false, rest.Wrap(err, "read the access of %s", login)
	}
	if answer != nil && allowsWriting(answer.Permission) {
		return true, nil
	}

	assignees, _, err := c.api(ctx).GetAssignees(c.owner, c.name)
	if err != nil {
		return false, rest.Wrap(err, "list who works on %s", c.path())
	}
	if !hasUser(assignees, login) {
		return false, nil
	}
	return c.assigneeCanWrite(ctx, login)
}

// assigneeCanWrite tells the writers among the possible assignees from the others, who are members of teams that may only read the code.
// A member of such a team counts as a reader, unless we also see them in a team that writes.
func (c *client) assigneeCanWrite(ctx context.Context, login string) (bool, error) {
	teams, _, err := c.api(ctx).GetRepoTeams(c.owner, c.name)
	if forge.Refusal(err).Status == http.StatusMethodNotAllowed {
		return true, nil // The repo belongs to a person, so it has no teams.
	}
	if err != nil {
		return false, rest.Wrap(err, "list the teams of %s", c.path())
	}
	if !slices.ContainsFunc(teams, onlyReads) {
		return true, nil
	}
	// Only its own members and the organisation's owners may list a team.
	var hiddenReaders error
	inReadingTeam := false
	for _, team := range teams {
		members, err := allPages(func(user *sdk.User) int64 { return user.ID }, func(page sdk.ListOptions) ([]*sdk.User, int, error) {
			return withTotal(c.api(ctx).ListTeamMembers(team.ID, sdk.ListTeamMembersOptions{ListOptions: page}))
		})
		switch {
		case err != nil && forge.Refusal(err).Status == 0:
			return false, rest.Wrap(err, "list the team %q", team.Name)
		case err != nil && onlyReads(team):
			hiddenReaders = rest.Wrap(err, "cannot tell whether %s only reads %s: add the token's user to the team %q, and give the token the scope read:organization", login, c.path(), team.Name)
		case hasUser(members, login) && onlyReads(team):
			inReadingTeam = true
		case hasUser(members, login):
			return true, nil
		}
	}
	if inReadingTeam {
		return false, nil
	}
	return hiddenReaders == nil, hiddenReaders
}

func onlyReads(team *sdk.Team) bool {
	if team.Permission == sdk.AccessModeAdmin || team.Permission == sdk.AccessModeOwner {
		return false
	}
	return !allowsWriting(sdk.AccessMode(team.UnitsMap[string(sdk.RepoUnitCode)]))
}

func allowsWriting(mode sdk.AccessMode) bool {
	return mode == sdk.AccessModeWrite || mode == sdk.AccessModeAdmin || mode == sdk.AccessModeOwner
}

func hasUser(users []*sdk.User, login string) bool {
	return slices.ContainsFunc(users, func(user *sdk.User) bool { return strings.EqualFold(user.UserName, login) })
}
