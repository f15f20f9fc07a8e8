package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/catalog"
)

type modelsInput struct {
	Request
	All bool `query:"all" doc:"Also list the providers that there is no credential for."`
}

func (s *server) listModels(ctx context.Context, in *modelsInput) (catalog.Listing, error) {
	return s.Models.List(ctx, in.user.ID, in.user.caller(api.Caller{}).Keys, in.All)
}

func (s *server) listModelsWithKeys(ctx context.Context, in *withBody[api.ModelQuery]) (catalog.Listing, error) {
	return s.Models.List(ctx, in.user.ID, in.user.caller(in.Body.Caller).Keys, in.Body.All)
}
