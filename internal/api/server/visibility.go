package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// view hides other people's private spaces from the request's actor.
func (s *server) view(ctx context.Context) store.View { return s.DB.ViewOf(who(ctx).ID) }

// requireMaker refuses what only a space's maker and the owner may do. action completes "may …".
func (a actor) requireMaker(space run.Space, action string) error {
	if a.owner() || a.ID == space.MakerID {
		return nil
	}
	return forbidden(fmt.Sprintf("only the maker of the space %s, or the server's owner, may %s: ask one of them", space.Name, action))
}

func (s *server) shareSpace(r *http.Request) (run.Space, error) {
	space, err := s.space(r)
	if err != nil {
		return run.Space{}, err
	}
	if err := who(r.Context()).requireMaker(space, "share it"); err != nil {
		return run.Space{}, err
	}
	return s.Runs.ShareSpace(r.Context(), space.ID)
}

// visibleFeed reads the next page of the domain events that the actor may see. It is short only at the end of the feed.
// scanned is the seq up to which a follower has looked, so that it does not read hidden events again at each wake-up.
func (s *server) visibleFeed(ctx context.Context, workspaceID string, after int64, scanned *int64) (store.Page, error) {
	view := s.view(ctx)
	if view.SeesAll() {
		return s.DB.Feed(ctx, workspaceID, after)
	}
	*scanned = max(*scanned, after)
	var visible store.Page
	for {
		page, err := s.DB.Feed(ctx, workspaceID, *scanned)
		if err != nil {
			return nil, err
		}
		for _, item := range page {
			var notice automation.DomainEvent
			if err := json.Unmarshal(item.JSON, &notice); err != nil {
				return nil, fmt.Errorf("read domain event %d: %w", item.Seq, err)
			}
			seen, err := view.Sees(ctx, store.NoticeSubject(notice))
			if err != nil {
				return nil, err
			}
			*scanned = item.Seq
			if seen {
				visible = append(visible, item)
			}
			if visible.Full() {
				return visible, nil
			}
		}
		if !page.Full() {
			return visible, nil
		}
	}
}

// withoutHiddenRuns keeps each agent's state, but not the run behind it if that is hidden.
func (s *server) withoutHiddenRuns(ctx context.Context, agents []team.Presence) ([]team.Presence, error) {
	view := s.view(ctx)
	for i, agent := range agents {
		if agent.Run == nil {
			continue
		}
		seen, err := view.Sees(ctx, store.Subject{SpaceID: agent.Run.SpaceID})
		if err != nil {
			return nil, err
		}
		if !seen {
			agents[i].Run = nil
		}
	}
	return agents, nil
}
