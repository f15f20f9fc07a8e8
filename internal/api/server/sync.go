package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (s *server) syncSpace(ctx context.Context, in *spaceWithBody[api.SyncRequest]) (run.SyncResult, error) {
	space, err := s.findSpace(ctx, &in.OnSpace)
	if err != nil {
		return run.SyncResult{}, err
	}
	return s.Spaces.Sync(ctx, space, in.Body.SyncRequest, in.user.caller(in.Body.Caller))
}

func (s *server) listBases(ctx context.Context, in *OnSpace) ([]run.Base, error) {
	space, err := s.findSpace(ctx, in)
	if err != nil {
		return nil, err
	}
	return s.Spaces.Bases(space)
}
