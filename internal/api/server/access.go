package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// Handlers turn the names in a request into records only through the functions in this file. That is what keeps a member inside
// their own workspaces, and out of other people's private spaces.

func (a actor) seesWorkspace(id string) bool {
	return a.isOwner() || slices.Contains(a.WorkspaceIDs, id)
}

// answersFor reports whether the actor may use a run's rights, by approving its actions or by giving its agent text or files.
// A run has the rights of the user that it acts for, so only that user and the owner may.
func (a actor) answersFor(r run.Run) bool {
	return a.isOwner() || (r.ActingUserID == a.ID && a.seesWorkspace(r.WorkspaceID))
}

// requireMaker refuses everybody but the user who made a space and the owner. action completes the sentence "… may".
func (a actor) requireMaker(space run.Space, action string) error {
	if a.isOwner() || a.ID == space.MakerID {
		return nil
	}
	return forbiddenError(fmt.Sprintf("only the maker of the space %s, or the server's owner, may %s: ask one of them", space.Name, action))
}

// checkRunRequest refuses the parts of a request that only the owner may use, since they reach the server's files or programs,
// or another user's rights.
func (a actor) checkRunRequest(request run.Request) error {
	if a.isOwner() {
		return nil
	}
	if request.ActingUserID != "" {
		return forbiddenError("a member acts as themselves: leave actingUserId out")
	}
	isPreset := len(request.Command) == 1 && slices.Contains(acpagent.Presets(), request.Command[0])
	if len(request.Command) > 0 && !isPreset {
		return forbiddenError("a member cannot name a program on the server: choose one of " + strings.Join(acpagent.Presets(), ", "))
	}
	for _, repo := range request.Repos {
		isLocation := filepath.IsAbs(repo.Location) || strings.Contains(repo.Location, ":")
		if isLocation || repo.IncludeChanges || len(repo.Carry) > 0 || repo.Setup != "" {
			return forbiddenError("a member cannot name a path or a URL: give the name of a repo that is linked to the workspace, or none for all of them")
		}
	}
	return nil
}

// authorizeRunRequest checks that a user may make a request, and returns the workspace that it is for.
func (s *server) authorizeRunRequest(ctx context.Context, in *InWorkspace, request run.Request) (team.Workspace, error) {
	if request.RunID != "" {
		return team.Workspace{}, run.Invalidf("runId is set by the server alone: leave it out")
	}
	scope, err := s.findScope(ctx, in.user, in.orQuery(api.Scope{Workspace: request.Workspace}))
	if err != nil {
		return team.Workspace{}, err
	}
	return scope.Workspace, in.user.checkRunRequest(request)
}

// view hides other people's private spaces from a user.
func (s *server) view(user actor) store.View { return s.DB.ViewOf(user.ID) }

// findWorkspace finds a workspace by its name or id. An empty name means a member's first workspace, or the owner's default one.
func (s *server) findWorkspace(ctx context.Context, user actor, name string) (team.Workspace, error) {
	if name == "" && len(user.WorkspaceIDs) > 0 {
		name = user.WorkspaceIDs[0]
	}
	workspace, err := runs.FindWorkspace(ctx, s.DB.Reader, name)
	if err != nil {
		return team.Workspace{}, err
	}
	if !user.seesWorkspace(workspace.ID) {
		return team.Workspace{}, notFound("workspace", name)
	}
	return workspace, nil
}

// findScope finds a workspace, and the agent and the space if they are named.
func (s *server) findScope(ctx context.Context, user actor, names api.Scope) (roster.Scope, error) {
	workspace, err := s.findWorkspace(ctx, user, names.Workspace)
	if err != nil {
		return roster.Scope{}, err
	}
	scope := roster.Scope{Workspace: workspace}
	if names.Agent != "" {
		scope.Agent, err = runs.FindAgent(ctx, s.DB.Reader, workspace.ID, names.Agent)
		if err != nil {
			return roster.Scope{}, err
		}
	}
	if names.Space != "" {
		scope.Space, err = runs.FindSpace(ctx, s.DB.Reader, workspace.ID, names.Space)
		if err != nil {
			return roster.Scope{}, err
		}
		if !scope.Space.VisibleTo(user.ID) {
			return roster.Scope{}, notFound("space", names.Space)
		}
	}
	return scope, nil
}

// findSpace finds the space in a request's path.
func (s *server) findSpace(ctx context.Context, in *OnSpace) (run.Space, error) {
	scope, err := s.findScope(ctx, in.user, api.Scope{Workspace: in.Workspace, Space: in.Space})
	return scope.Space, err
}

// findRun finds a run by its id or the start of its id, or the latest run of a space. If a word could be either, the space wins,
// unless the word has the form of an id.
func (s *server) findRun(ctx context.Context, user actor, name string) (run.Run, error) {
	byID, errByID := s.findRunByID(ctx, user, name)
	if run.LooksLikeID(name) && !errors.Is(errByID, store.ErrNotFound) {
		return byID, errByID
	}
	scope, err := s.findScope(ctx, user, api.Scope{Workspace: user.workspace, Space: name})
	if errors.Is(err, store.ErrNotFound) || name == "" {
		return byID, errByID
	}
	if err != nil {
		return run.Run{}, err
	}
	return runs.FindLatestRun(ctx, s.DB.Reader, scope.Space)
}

func (s *server) findRunByID(ctx context.Context, user actor, prefix string) (run.Run, error) {
	found, err := runs.FindRun(ctx, s.DB.Reader, prefix)
	if err != nil {
		return run.Run{}, err
	}
	if !user.seesWorkspace(found.WorkspaceID) {
		return run.Run{}, notFound("run", prefix)
	}
	if err := s.view(user).Require(ctx, store.Subject{SpaceID: found.SpaceID}, "run", prefix); err != nil {
		return run.Run{}, err
	}
	return found, nil
}

// findRecord finds the record of a table whose id is in a request's path.
func findRecord[T any](ctx context.Context, s *server, table store.Table[T], in *OnRecord) (T, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		var none T
		return none, err
	}
	return table.FindVisible(ctx, s.view(in.user), workspace.ID, in.ID)
}

// listRecords lists the records of a table in a request's workspace.
func listRecords[T any](ctx context.Context, s *server, table store.Table[T], in *InWorkspace) ([]T, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	return table.ListVisible(ctx, s.view(in.user), workspace.ID)
}
