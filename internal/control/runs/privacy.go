package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// SpaceUser is the user who asks for a space. If the space is new, that user becomes its maker.
type SpaceUser struct {
	ID string
	// FromSpaceID is set if something in another space causes this one to be made. It is then private if that one is.
	FromSpaceID string
	// Private makes a new space private whatever its repos.
	Private bool
}

// spaceUserOf returns the user for whom a request finds or makes its space. A pipeline that names no user acts as the owner.
func spaceUserOf(ctx context.Context, db store.Reader, request run.Request, caller Caller) (SpaceUser, error) {
	if request.ActingUserID != "" {
		member, err := db.Member(ctx, request.ActingUserID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return SpaceUser{}, err
		}
		return SpaceUser{ID: cmp.Or(member.ID, request.ActingUserID)}, nil
	}
	if caller.Unattended {
		return SpaceUser{ID: run.Owner}, nil
	}
	return SpaceUser{ID: cmp.Or(caller.UserID, run.Owner)}, nil
}

// setAccess gives a new space its maker, and decides whether it is private. It is if it has a repo that is not
// linked to the workspace, since the other members may have no right to see that repo.
func (u SpaceUser) setAccess(ctx context.Context, db store.Reader, workspace team.Workspace, space *run.Space) error {
	space.MakerID = cmp.Or(u.ID, run.Owner)
	if u.FromSpaceID == "" {
		space.Private = u.Private || !workspace.LinksAll(space.Repos)
		return nil
	}
	from, err := db.Space(ctx, u.FromSpaceID)
	if err != nil {
		return err
	}
	if from.Private {
		space.MakerID = from.MakerID
		space.Private = true
	}
	return nil
}

// checkAccess refuses somebody else's private space, which the user asked for by the given name or id. An id is
// reported as not found. A name cannot be, since the user would otherwise have got a new space under it.
func (u SpaceUser) checkAccess(space run.Space, asked string) error {
	switch {
	case space.VisibleTo(cmp.Or(u.ID, run.Owner)):
		return nil
	case uuid.Validate(asked) == nil:
		return fmt.Errorf("space %q: %w", asked, store.ErrNotFound)
	}
	return run.Invalidf("the name %s is taken by somebody else's private space: choose another", asked)
}

// ShareSpace opens a private space, with its whole history, to all members of its workspace.
func (s *Service) ShareSpace(ctx context.Context, spaceID string) (space run.Space, err error) {
	err = s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		tx.Space.Private = false
		tx.Space.MakerID = cmp.Or(tx.Space.MakerID, run.Owner)
		space = *tx.Space
		return tx.SetSpaceAccess(ctx, space)
	})
	return space, err
}
