package server

import (
	"context"
	"io"
	"net/http"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/history"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

func (s *server) listSteps(ctx context.Context, in *OnRun) ([]run.ToolStep, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return nil, err
	}
	if found.EventsExpired {
		return nil, run.Invalidf("the steps of run %s have expired with its events", run.ShortID(found.ID))
	}
	steps, err := history.Timeline(ctx, s.DB.Reader, found.ID)
	if err != nil {
		return nil, err
	}
	return append([]run.ToolStep{}, steps.Steps...), nil
}

// downloadStepDiff is downloadDiff for some of a run's steps.
func (s *server) downloadStepDiff(w http.ResponseWriter, r *http.Request, in *diffInput) error {
	found, err := s.findRun(r.Context(), in.user, in.Run)
	if err != nil {
		return err
	}
	steps, err := run.ParseStepRange(in.Step)
	if err != nil {
		return err
	}
	return download(w, "text/plain; charset=utf-8", func(body io.Writer) error {
		return s.Spaces.DiffSteps(r.Context(), found, in.user.ID, steps, in.options(), body)
	})
}

func replayOptions(asked api.ReplayRequest) runs.ReplayOptions {
	return runs.ReplayOptions{LiveFrom: asked.LiveFrom, Network: asked.Network, Secrets: asked.Secrets}
}

func (s *server) replayRun(ctx context.Context, in *runWithBody[api.ReplayRequest]) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return api.Run{}, err
	}
	replay, err := s.Runs.Replay(ctx, found, replayOptions(in.Body), in.user.caller(in.Body.Caller))
	return api.RunOf(replay.Log), err
}

// takesRecording is the option of a route whose body holds a recording, in base64.
func takesRecording(r *route) { r.maxBodyBytes = 2 * int64(history.MaxFileBytes) }

func (s *server) replayFile(ctx context.Context, in *workspaceWithBody[api.FileReplayRequest]) (api.Run, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return api.Run{}, err
	}
	file, err := history.ReadFile(in.Body.Recording)
	if err != nil {
		return api.Run{}, err
	}
	request := run.Request{Workspace: workspace.ID}
	for _, repo := range in.Body.Repos {
		source, err := sourceNamed(workspace, repo, "")
		if err != nil {
			return api.Run{}, err
		}
		request.Repos = append(request.Repos, run.Source{Location: source.Location, Setup: in.Body.Setup})
	}
	if file.Start, err = worktree.Transplant(ctx, file.Start, request.Repos); err != nil {
		return api.Run{}, err
	}
	replay, err := s.Runs.ReplayFile(ctx, file, request, replayOptions(in.Body.ReplayRequest), in.user.caller(in.Body.Caller))
	return api.RunOf(replay.Log), err
}

func (s *server) getComparison(ctx context.Context, in *OnRun) (run.Comparison, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return run.Comparison{}, err
	}
	return history.Compare(ctx, s.DB.Reader, found)
}

func (s *server) downloadRecording(w http.ResponseWriter, r *http.Request, in *OnRun) error {
	found, err := s.findRun(r.Context(), in.user, in.Run)
	if err != nil {
		return err
	}
	return download(w, "application/gzip", func(body io.Writer) error { return history.Export(r.Context(), s.DB.Reader, found, body) })
}
