package server

import (
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// deleteSpace deletes a space and, if asked to purge, its saved work. That is also possible for a space that was deleted earlier.
func (s *server) deleteSpace(r *http.Request) (run.Space, error) {
	ctx := r.Context()
	force, purge := r.FormValue("force") == "true", r.FormValue("purge") == "true"
	space, err := s.space(r)
	if purge && errors.Is(err, store.ErrNotFound) {
		space, err = s.deletedSpace(r, err)
	}
	if err != nil {
		return run.Space{}, err
	}
	if err := who(ctx).requireMaker(space, "delete it"); err != nil {
		return run.Space{}, err
	}
	s.makeRoom()
	if !force && !purge {
		if err := s.ensureSaved(ctx, space); err != nil {
			return run.Space{}, err
		}
	}
	if err := s.Spaces.Delete(ctx, space.ID, purge); err != nil {
		return run.Space{}, err
	}
	return s.DB.Space(ctx, space.ID)
}

// deletedSpace finds the deleted space that the path names, and returns notFound if there is none.
func (s *server) deletedSpace(r *http.Request, notFound error) (run.Space, error) {
	ctx, name := r.Context(), r.PathValue("space")
	p, err := s.locate(ctx, api.Scope{Workspace: r.FormValue("workspace")})
	if err != nil {
		return run.Space{}, err
	}
	spaces, err := s.DB.DeletedSpaces(ctx, p.workspace.ID, name)
	if err != nil {
		return run.Space{}, err
	}
	spaces = slices.DeleteFunc(spaces, func(space run.Space) bool { return !space.VisibleTo(who(ctx).ID) })
	if len(spaces) == 0 {
		return run.Space{}, notFound
	}
	found := spaces[0] // if all are purged, that is done again
	var ids []string
	for _, space := range spaces {
		if !space.Purged {
			found, ids = space, append(ids, space.ID)
		}
	}
	if len(ids) > 1 {
		return run.Space{}, run.Invalidf("%d deleted spaces were named %s: name one by its id. They are, the last used first: %s", len(ids), name, strings.Join(ids, ", "))
	}
	return found, nil
}

// makeRoom comes before a request that must work on a full disk, because it is a way out of one.
func (s *server) makeRoom() {
	if err := s.Reserve.ReleaseForCommand(); err != nil {
		slog.Warn("the disk's reserve could not be released", "error", err)
	}
}
