package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// A person who takes a space over can change the files that its agent will work with, and their note steers that agent.
// The agent acts with the rights of its run's user, so nobody may do this to a run that they do not answer for.
const errOthersRun = forbiddenError("a run of somebody else's has the space: wait for it to end")

func (s *server) takeOver(ctx context.Context, in *OnSpace) (run.Space, error) {
	space, othersRunIsNext, err := s.findSpaceToEdit(ctx, in)
	if err != nil {
		return run.Space{}, err
	}
	if othersRunIsNext {
		return run.Space{}, errOthersRun
	}
	return s.Spaces.TakeOver(ctx, space, in.user.Member)
}

// handBack responds with the report that the agent gets.
func (s *server) handBack(ctx context.Context, in *spaceWithBody[api.Message]) (string, error) {
	space, othersRunIsNext, err := s.findTakenOverSpace(ctx, &in.OnSpace)
	if err != nil {
		return "", err
	}
	if othersRunIsNext && in.Body.Text != "" {
		return "", forbiddenError("a run of somebody else's is next in the space, and a note would steer it: hand back without one")
	}
	return s.Spaces.HandBack(ctx, space, in.Body.Text)
}

// findSpaceToEdit finds a space, and refuses it if somebody else's run is working there.
// othersRunIsNext reports that somebody else's run is first in the space's queue, but has not started.
func (s *server) findSpaceToEdit(ctx context.Context, in *OnSpace) (space run.Space, othersRunIsNext bool, err error) {
	space, err = s.findSpace(ctx, in)
	if err != nil {
		return run.Space{}, false, err
	}
	current, err := s.DB.FirstInQueue(ctx, space.ID)
	if errors.Is(err, store.ErrNotFound) {
		return space, false, nil
	}
	if err != nil {
		return run.Space{}, false, fmt.Errorf("find the current run of the space %s: %w", space.Name, err)
	}
	if in.user.answersFor(current) {
		return space, false, nil
	}
	if current.Host != "" {
		return run.Space{}, false, errOthersRun
	}
	return space, true, nil
}

// findTakenOverSpace is findSpaceToEdit for a space that must have been taken over.
func (s *server) findTakenOverSpace(ctx context.Context, in *OnSpace) (space run.Space, othersRunIsNext bool, err error) {
	space, othersRunIsNext, err = s.findSpaceToEdit(ctx, in)
	if err != nil {
		return run.Space{}, false, err
	}
	if space.TakeOver == nil {
		return run.Space{}, false, run.Invalidf("nobody has taken the space %s over: `dispatch takeover` does", space.Name)
	}
	return space, othersRunIsNext, nil
}
