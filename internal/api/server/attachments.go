package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/run"
)

// takesFile is the option of a route whose body is a file.
func takesFile(r *route) { r.maxBodyBytes = int64(run.MaxAttachmentBytes) + 1 }

type uploadInput struct {
	InWorkspace
	Name    string `query:"name" doc:"The file's name."`
	RawBody []byte `contentType:"application/octet-stream"`
}

func (s *server) upload(ctx context.Context, in *uploadInput) (run.Attachment, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return run.Attachment{}, err
	}
	return s.Runs.Upload(ctx, workspace.ID, in.user.ID, in.Name, in.RawBody)
}
