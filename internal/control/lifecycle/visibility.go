package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// spaceUser is who asks for a space, and becomes its maker if it is new.
type spaceUser struct {
	id string
	// fromSpaceID is set if the space is made on behalf of another, whose privacy it then inherits.
	fromSpaceID string
	// private makes a new space private whatever its repos.
	private bool
}

// spaceUserOf is the user for whom a request finds or makes its space. A pipeline that names nobody is the owner's.
func spaceUserOf(ctx context.Context, db store.Reader, request run.Request, caller Caller) (spaceUser, error) {
	if request.ActingUserID != "" {
		member, err := db.Member(ctx, request.ActingUserID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return spaceUser{}, err
		}
		return spaceUser{id: cmp.Or(member.ID, request.ActingUserID)}, nil
	}
	if caller.Unattended {
		return spaceUser{id: run.Owner}, nil
	}
	return spaceUser{id: cmp.Or(caller.UserID, run.Owner)}, nil
}

// setAccess gives a new space its maker, and makes it private if it has a repo that is not linked.
func (u spaceUser) setAccess(ctx context.Context, db store.Reader, workspace team.Workspace, space *run.Space) error {
	space.MakerID = cmp.Or(u.id, run.Owner)
	if u.fromSpaceID == "" {
		space.Private = u.private || !workspace.LinksAll(space.Repos)
		return nil
	}
	from, err := db.Space(ctx, u.fromSpaceID)
	if err != nil {
		return err
	}
	if from.Private {
		space.MakerID, space.Private = from.MakerID, true
	}
	return nil
}

// mayEnter refuses somebody else's private space, which the user asked for by the given name or id.
func (u spaceUser) mayEnter(space run.Space, asked string) error {
	switch {
	case space.VisibleTo(cmp.Or(u.id, run.Owner)):
		return nil
	case uuid.Validate(asked) == nil:
		return fmt.Errorf("space %q: %w", asked, store.ErrNotFound)
	}
	return run.Invalidf("the name %s is taken by somebody else's private space: choose another", asked)
}

// ShareSpace opens a private space, with its whole history, to all members of its workspace.
func (s *Service) ShareSpace(ctx context.Context, spaceID string) (space run.Space, err error) {
	err = s.inSpace(ctx, spaceID, func(tx locked) error {
		tx.space.Private = false
		tx.space.MakerID = cmp.Or(tx.space.MakerID, run.Owner)
		space = *tx.space
		return tx.SetSpaceAccess(ctx, space)
	})
	return space, err
}

// mayReceive refuses a link that would bring a private ticket's work or words into this space, where others would see them.
func (tx locked) mayReceive(ctx context.Context, t automation.Ticket) error {
	from, err := tx.Space(ctx, t.SpaceID)
	if err != nil {
		return err
	}
	if !from.MayFlowInto(*tx.space) {
		return run.Invalidf("ticket %s is private, and others would see its work through this link: its maker can share it with `dispatch space share ticket-%[1]s`", run.ShortID(t.ID))
	}
	return nil
}

// mayReportTo is for a link by which this space works for a ticket. Each side then learns of the other.
func (tx locked) mayReportTo(ctx context.Context, t automation.Ticket) error {
	if err := tx.mayReceive(ctx, t); err != nil {
		return err
	}
	to, err := tx.Space(ctx, t.SpaceID)
	if err != nil {
		return err
	}
	if !tx.space.MayFlowInto(to) {
		return run.Invalidf("this space is private, and others would see its work through ticket %s: use a repo that is linked to the workspace, "+
			"or make the space first and share it with `dispatch space share`", run.ShortID(t.ID))
	}
	return nil
}

// mayWorkFor checks the ticket that a request names. One of another system, or another workspace, is never touched and so passes.
func (tx locked) mayWorkFor(ctx context.Context, ticketID string) error {
	if ticketID == "" {
		return nil
	}
	t, err := store.Tickets.Get(ctx, tx.Reader, ticketID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if t.WorkspaceID != tx.workspace.ID {
		return nil
	}
	return tx.mayReportTo(ctx, t)
}

// triggerSpace finds or makes the space in which a trigger answers an event. The run is told of the event, so if that is private
// and others see the trigger's space, the run goes to a private twin of it, which has the same repos and agent.
func triggerSpace(ctx context.Context, tx *store.Tx, t automation.Trigger, n automation.DomainEvent) (run.Space, error) {
	request := run.Request{Workspace: t.WorkspaceID, Space: cmp.Or(t.Space, n.SpaceID, "trigger-"+t.Name)}
	event := store.NoticeSubject(n)
	public, err := tx.ViewOf("").Sees(ctx, event)
	if err != nil {
		return run.Space{}, err
	}
	space, err := findOrAddSpace(ctx, tx, request, spaceUser{id: run.Owner, private: !public})
	if err != nil {
		return space, err
	}
	seen, err := tx.ViewOf(space.Audience()).Sees(ctx, event)
	if err != nil || seen {
		return space, err
	}
	twin := run.Space{
		ID: uuid.NewString(), WorkspaceID: space.WorkspaceID, Name: space.Name + "-private", Mode: space.Mode, Repos: Place(space).Repos,
		AgentID: space.AgentID, Choice: space.Choice, MakerID: run.Owner, Private: true, UpdatedAt: space.UpdatedAt,
	}
	if err := tx.AddSpace(ctx, twin); err != nil {
		return twin, err
	}
	if twin, err = FindSpace(ctx, tx.Reader, twin.WorkspaceID, twin.Name); err != nil {
		return twin, err
	}
	if twin.Audience() != run.Owner {
		return twin, run.Invalidf("the event is private, and others see the space %s: give the trigger a private space", twin.Name)
	}
	return twin, nil
}
