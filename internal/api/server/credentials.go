package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
)

func (s *server) listCredentials(ctx context.Context, _ *Request) (credential.Set, error) {
	return s.Keys.List(ctx)
}

func (s *server) putCredential(ctx context.Context, in *withBody[credential.Credential]) (credential.Credential, error) {
	return s.Keys.Add(ctx, in.Body, forgeauth.CheckCredential)
}

// deleteCredential always responds with true, since a credential that does not exist is an error.
func (s *server) deleteCredential(ctx context.Context, in *OnName) (bool, error) {
	return true, s.Keys.Remove(ctx, in.Name)
}
