package server

import (
	"context"
	"errors"
	"math"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const messagesPerPage = 100

type listSpacesInput struct {
	InWorkspace
	Repo string `query:"repo" doc:"Only the spaces with this repo: a linked repo's name, a path or a URL."`
}

func (s *server) listSpaces(ctx context.Context, in *listSpacesInput) ([]run.Space, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	return s.Runs.ListSpaces(ctx, workspace, in.user.ID, in.Repo)
}

func (s *server) openSpace(ctx context.Context, in *workspaceWithBody[run.Request]) (run.Space, error) {
	workspace, err := s.authorizeRunRequest(ctx, &in.InWorkspace, in.Body)
	if err != nil {
		return run.Space{}, err
	}
	return s.Intake.OpenSpace(ctx, workspace, in.Body, in.user.ID)
}

type listMessagesInput struct {
	OnSpace
	Before int64 `query:"before" doc:"Only messages before this seq."`
}

func (s *server) listMessages(ctx context.Context, in *listMessagesInput) ([]run.Message, error) {
	space, err := s.findSpace(ctx, &in.OnSpace)
	if err != nil {
		return nil, err
	}
	before := in.Before
	if before == 0 {
		before = math.MaxInt64
	}
	return s.DB.MessagesBefore(ctx, space.ID, before, messagesPerPage)
}

func (s *server) shareSpace(ctx context.Context, in *OnSpace) (run.Space, error) {
	space, err := s.findSpace(ctx, in)
	if err != nil {
		return run.Space{}, err
	}
	if err := in.user.requireMaker(space, "share it"); err != nil {
		return run.Space{}, err
	}
	return s.Runs.ShareSpace(ctx, space.ID)
}

// setMode takes the name of a mode as its body.
func (s *server) setMode(ctx context.Context, in *spaceWithBody[run.Mode]) (run.Space, error) {
	space, err := s.findSpace(ctx, &in.OnSpace)
	if err != nil {
		return run.Space{}, err
	}
	return s.Runs.SetMode(ctx, space.ID, in.Body)
}

// setChecker takes the name of an agent as its body. An empty name removes the checker.
func (s *server) setChecker(ctx context.Context, in *spaceWithBody[string]) (run.Space, error) {
	space, err := s.findSpace(ctx, &in.OnSpace)
	if err != nil {
		return run.Space{}, err
	}
	return s.Runs.SetChecker(ctx, space.ID, in.Body)
}

// Forceable is the input of a route that would destroy unsaved work, and so refuses to unless it is forced.
type Forceable struct {
	OnSpace
	Force bool `query:"force" doc:"true goes ahead even if the worktrees hold something that cannot be saved."`
}

// refreshSpace responds with the report that is added to the space's conversation.
func (s *server) refreshSpace(ctx context.Context, in *Forceable) (string, error) {
	space, err := s.findSpace(ctx, &in.OnSpace)
	if err != nil {
		return "", err
	}
	return s.Spaces.SaveAndRefresh(ctx, space, in.user.Member, in.Force)
}

// unparkSpace responds with the agents' working directory on the space's host.
func (s *server) unparkSpace(ctx context.Context, in *OnSpace) (string, error) {
	space, err := s.findSpace(ctx, in)
	if err != nil {
		return "", err
	}
	return s.Spaces.Unpark(ctx, space)
}

type deleteSpaceInput struct {
	Forceable
	Purge bool `query:"purge" doc:"true deletes the saved work too, for good."`
}

func (s *server) deleteSpace(ctx context.Context, in *deleteSpaceInput) (run.Space, error) {
	space, err := s.findSpaceToDelete(ctx, in)
	if err != nil {
		return run.Space{}, err
	}
	if err := in.user.requireMaker(space, "delete it"); err != nil {
		return run.Space{}, err
	}
	return s.Spaces.SaveAndDelete(ctx, space, in.Force, in.Purge)
}

// findSpaceToDelete is findSpace, except that a purge may also name a space that was deleted earlier and still has its saved work.
func (s *server) findSpaceToDelete(ctx context.Context, in *deleteSpaceInput) (run.Space, error) {
	space, errLive := s.findSpace(ctx, &in.OnSpace)
	if !in.Purge || !errors.Is(errLive, store.ErrNotFound) {
		return space, errLive
	}
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return run.Space{}, err
	}
	space, found, err := s.Runs.FindDeletedSpace(ctx, workspace.ID, in.user.ID, in.Space)
	if err != nil {
		return run.Space{}, err
	}
	if !found {
		return run.Space{}, errLive
	}
	return space, nil
}
