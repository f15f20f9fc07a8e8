package server

import (
	"context"
	"io"
	"net/http"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/landing"
)

type savedFileInput struct {
	OnRun
	Path string `query:"path" doc:"A file's path, as in the diff."`
	AtEdit
}

func (s *server) downloadSavedFile(w http.ResponseWriter, r *http.Request, in *savedFileInput) error {
	holder, err := s.findWork(r.Context(), &in.OnRun, in.Edit)
	if err != nil {
		return err
	}
	return download(w, binaryMedia, func(body io.Writer) error {
		return s.Spaces.CopySavedFile(r.Context(), holder, in.Path, body)
	})
}

// findWorkToLand is findWork for the owner alone, whose checkouts they are. Unlike most of their routes, these are open to their console.
func (s *server) findWorkToLand(ctx context.Context, in *OnRun, edit int) (run.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return run.Run{}, err
	}
	if !in.user.isOwner() {
		return run.Run{}, forbiddenError("only the server's owner may land work on the server's machine: run `dispatch land` in your own checkout")
	}
	return s.Runs.WorkAtEdit(ctx, found, edit)
}

type landTargetsInput struct {
	OnRun
	AtEdit
}

func (s *server) listLandTargets(ctx context.Context, in *landTargetsInput) ([]landing.Target, error) {
	holder, err := s.findWorkToLand(ctx, &in.OnRun, in.Edit)
	if err != nil {
		return nil, err
	}
	return s.Landings.Targets(ctx, holder)
}

type landInput struct {
	OnRun
	Body struct {
		landing.Options
		// Edit is the number of one of the run's edits, from 1. Without it, the work is as the run left it.
		Edit int `json:"edit,omitempty"`
	}
}

func (s *server) land(ctx context.Context, in *landInput) (landing.Result, error) {
	holder, err := s.findWorkToLand(ctx, &in.OnRun, in.Body.Edit)
	if err != nil {
		return landing.Result{}, err
	}
	return s.Landings.Land(ctx, holder, in.Body.Edit, in.Body.Options, in.user.Name)
}
