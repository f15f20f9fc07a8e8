package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) takeOver(r *http.Request) (run.Space, error) {
	space, foreign, err := s.ownSpace(r)
	if err = cmp.Or(err, s.elsewhere(space)); err == nil && foreign {
		err = errOccupied
	}
	if err == nil {
		err = s.used(r.Context(), space)
	}
	if err == nil {
		space, err = s.Runs.TakeOver(r.Context(), space.ID, user(r))
	}
	if err != nil {
		return space, err
	}
	err = s.Spaces.MarkTakeOver(r.Context(), space, who(r.Context()).ID)
	if _, hopeless := errors.AsType[*run.InvalidError](err); hopeless && !space.TakeOver.Still {
		err = errors.Join(err, s.Runs.HandBack(r.Context(), space.ID, *space.TakeOver, "")) // there can be no shell, so no run need wait
	}
	return space, err
}

// used refuses a space that has had no run on this host, since a person's edits are found through the last one.
func (s *server) used(ctx context.Context, space run.Space) error {
	last, _, err := s.DB.LastProvisioned(ctx, space.ID)
	if err == nil && (last.Host != s.Host.Name || space.Moved) {
		err = run.Invalidf("the space %s has no worktree yet: take it over once a run has started there", space.Name)
	}
	return err
}

const errOccupied = forbidden("a run of somebody else's has the space: wait for it to end")

// ownSpace is a space in which no run of somebody else's is at work. foreign says that one is next in line.
func (s *server) ownSpace(r *http.Request) (space run.Space, foreign bool, err error) {
	if space, err = s.space(r); err != nil {
		return space, false, err
	}
	live, err := s.DB.Holder(r.Context(), space.ID)
	switch {
	case errors.Is(err, store.ErrNotFound) || (err == nil && who(r.Context()).answersFor(live)):
		return space, false, nil
	case err == nil && live.Host != "":
		err = errOccupied
	}
	return space, true, err
}

func (s *server) heldSpace(r *http.Request) (space run.Space, foreign bool, err error) {
	if space, foreign, err = s.ownSpace(r); err == nil && space.TakeOver == nil {
		err = run.Invalidf("nobody has taken the space %s over: `dispatch takeover` does", space.Name)
	}
	return space, foreign, err
}

// handBack returns what the agent is told.
func (s *server) handBack(r *http.Request, m api.Message) (string, error) {
	space, foreign, err := s.heldSpace(r)
	if err != nil {
		return "", err
	}
	if foreign && m.Text != "" {
		return "", forbidden("a run of somebody else's is next in the space, and a note would steer it: hand back without one")
	}
	changed, err := s.saveEdits(r.Context(), space)
	if err != nil {
		return "", err
	}
	report := strings.TrimSpace(changed + "\n" + m.Text)
	return report, s.Runs.HandBack(r.Context(), space.ID, *space.TakeOver, report)
}

// saveEdits words what a human has changed. Only the space's own host can save that. But once it is lost, the hold must not be for ever.
func (s *server) saveEdits(ctx context.Context, space run.Space) (string, error) {
	away := s.elsewhere(space)
	if away == nil {
		return s.Spaces.TakeOverReport(ctx, space), nil
	}
	hosts, err := s.DB.Hosts(ctx)
	if err != nil || slices.ContainsFunc(hosts, func(h run.Host) bool { return h.Name == space.Host && !h.Lost }) {
		return "", cmp.Or(err, away)
	}
	return "I took over the worktree, but its host " + space.Host + " was lost, so what I changed may be missing.", nil
}
