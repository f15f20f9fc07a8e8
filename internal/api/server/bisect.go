package server

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"go.temporal.io/api/serviceerror"
	temporal "go.temporal.io/sdk/client"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/history"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// maxCheckBytes bounds a bisection's command.
const maxCheckBytes = 64 << 10

func (s *server) startBisection(ctx context.Context, in *runWithBody[api.BisectRequest]) (run.Bisection, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return run.Bisection{}, err
	}
	check := strings.TrimSpace(in.Body.Check)
	if len(check) > maxCheckBytes || strings.ContainsRune(check, 0) {
		return run.Bisection{}, run.Invalidf("a check has up to 64 KiB and no NUL: put a longer one in a script")
	}
	steps, err := history.Timeline(ctx, s.DB.Reader, found.ID)
	if err != nil {
		return run.Bisection{}, err
	}
	if _, err := steps.After(found.Log, 0); err != nil {
		return run.Bisection{}, err
	}
	host, err := s.Hosts.UpOrSelf(ctx, found.Host)
	if err != nil {
		return run.Bisection{}, err
	}

	request := contract.BisectRequest{
		Search: contract.Search{ID: uuid.NewString(), RunID: found.ID, Check: check, UserID: in.user.ID},
		Host:   host,
		Steps:  steps.States(),
	}
	options := temporal.StartWorkflowOptions{
		ID:            contract.BisectWorkflowID(found.ID, request.ID),
		TaskQueue:     contract.TaskQueue,
		StaticSummary: "Bisect run " + run.ShortID(found.ID),
	}
	if _, err := s.Engine.Client().ExecuteWorkflow(ctx, options, contract.BisectWorkflow, request); err != nil {
		return run.Bisection{}, fmt.Errorf("start the bisection's workflow: %w", err)
	}
	return run.Bisection{ID: request.ID, RunID: found.ID, Check: check}, nil
}

type bisectionInput struct {
	OnRun
	Bisection string `path:"bisection" doc:"A bisection's id."`
}

func (s *server) getBisection(ctx context.Context, in *bisectionInput) (state run.Bisection, err error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return state, err
	}
	if uuid.Validate(in.Bisection) != nil {
		return state, run.Invalidf("%q is not a bisection's id: give the one that its start returned", run.Headline(in.Bisection, 60))
	}
	answer, err := s.Engine.Client().QueryWorkflow(ctx, contract.BisectWorkflowID(found.ID, in.Bisection), "", contract.QueryBisection)
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return state, fmt.Errorf("the bisection: %w", store.ErrNotFound)
	}
	if err != nil {
		return state, fmt.Errorf("ask the bisection's workflow: %w", err)
	}
	return state, answer.Get(&state)
}
