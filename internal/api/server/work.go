package server

import (
	"context"
	"io"
	"log/slog"
	"net/http"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

const binaryMedia = "application/octet-stream"

func (s *server) getWork(ctx context.Context, in *OnRun) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return api.Run{}, err
	}
	holder, err := s.Runs.WorkHolder(ctx, found)
	return api.RunOf(holder.Log), err
}

func (s *server) recordLanding(ctx context.Context, in *runWithBody[run.Landing]) (api.Run, error) {
	holder, err := s.findWork(ctx, &in.OnRun, 0)
	if err != nil {
		return api.Run{}, err
	}
	in.Body.By = in.user.Name
	landed, err := s.Runs.RecordLanding(ctx, holder.ID, in.Body)
	return api.RunOf(landed.Log), err
}

// AtEdit is the parameter of a download that chooses between a run's own work and the edits that people made after it.
type AtEdit struct {
	Edit int `query:"edit" doc:"The number of one of the run's edits, from 1. Without it, the work is as the run left it."`
}

// findWork finds the run that holds the work which a download asks for.
func (s *server) findWork(ctx context.Context, in *OnRun, edit int) (run.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return run.Run{}, err
	}
	return s.Runs.WorkAtEdit(ctx, found, edit)
}

type diffInput struct {
	OnRun
	Stat  bool     `query:"stat" doc:"true gives only the files and their counts of lines."`
	Step  string   `query:"step" doc:"A step, or a range such as 3..7, to get only what that changed."`
	Paths []string `query:"path,explode" doc:"Only this file, folder or git pathspec, from the repo's top, as the patch names it. It may be repeated."`
	AtEdit
}

func (in *diffInput) options() worktree.DiffOptions {
	return worktree.DiffOptions{Stat: in.Stat, Paths: in.Paths}
}

func (s *server) downloadDiff(w http.ResponseWriter, r *http.Request, in *diffInput) error {
	if err := in.options().Validate(); err != nil {
		return err
	}
	if in.Step != "" {
		return s.downloadStepDiff(w, r, in)
	}
	holder, err := s.findWork(r.Context(), &in.OnRun, in.Edit)
	if err != nil {
		return err
	}
	if !holder.Closed() {
		w.Header().Set(api.SoFarHeader, "true")
	}
	return download(w, "text/plain; charset=utf-8", func(body io.Writer) error {
		return s.Spaces.Diff(r.Context(), holder, in.user.ID, in.options(), body)
	})
}

type bundleInput struct {
	OnRun
	Repo string `query:"repo" doc:"A repo's name."`
	AtEdit
	History bool `query:"history" doc:"true leaves the bundle no prerequisite: it holds the history under the work too."`
}

func (s *server) downloadBundle(w http.ResponseWriter, r *http.Request, in *bundleInput) error {
	holder, err := s.findWork(r.Context(), &in.OnRun, in.Edit)
	if err != nil {
		return err
	}
	return download(w, binaryMedia, func(body io.Writer) error {
		return s.Spaces.Bundle(r.Context(), holder, in.Repo, in.History, body)
	})
}

type leftOutInput struct {
	OnRun
	Repo string `query:"repo" doc:"A repo's name."`
	Path string `query:"path" doc:"A file's path in its repo, as leftOut gives it."`
	AtEdit
}

func (s *server) downloadLeftOut(w http.ResponseWriter, r *http.Request, in *leftOutInput) error {
	holder, err := s.findWork(r.Context(), &in.OnRun, in.Edit)
	if err != nil {
		return err
	}
	if in.Path == "" {
		return run.Invalidf("name the file: add ?repo=NAME&path=PATH, as the work's leftOut lists it")
	}
	return download(w, binaryMedia, func(body io.Writer) error {
		return s.Spaces.CopyLeftOut(r.Context(), holder, in.Repo, in.Path, body)
	})
}

// download streams what write produces. After the first byte the status has been sent, and an error can no longer be reported.
// The connection is then aborted, so that the client never mistakes a part for the whole.
func download(w http.ResponseWriter, media string, write func(io.Writer) error) error {
	w.Header().Set("Content-Type", media)
	body := &trackingWriter{Writer: w}
	err := write(body)
	if err != nil && body.started {
		slog.Warn("saved work could not be read to its end", "error", err)
		panic(http.ErrAbortHandler)
	}
	return err
}

// trackingWriter remembers whether anything has been written to it.
type trackingWriter struct {
	io.Writer
	started bool
}

func (t *trackingWriter) Write(data []byte) (int, error) {
	t.started = true
	return t.Writer.Write(data)
}
