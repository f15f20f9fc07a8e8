package automations

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// checkIncomingLink is for a link that brings a ticket's work into the locked space.
// It refuses one that would show the work of a private ticket to people who may not see it.
func checkIncomingLink(ctx context.Context, tx runs.SpaceTx, ticket automation.Ticket) error {
	from, err := tx.Reader.Space(ctx, ticket.SpaceID)
	if err != nil {
		return err
	}
	if !from.MayFlowInto(*tx.Space) {
		return run.Invalidf("ticket %s is private, and others would see its work through this link: its maker can share it with `dispatch space share ticket-%[1]s`", run.ShortID(ticket.ID))
	}
	return nil
}

// checkTwoWayLink is for a link by which the locked space works for a ticket, as its child or as its run.
// The task then flows one way and the result the other, so neither side may be more private than the other.
func checkTwoWayLink(ctx context.Context, tx runs.SpaceTx, ticket automation.Ticket) error {
	if err := checkIncomingLink(ctx, tx, ticket); err != nil {
		return err
	}
	to, err := tx.Reader.Space(ctx, ticket.SpaceID)
	if err != nil {
		return err
	}
	if !tx.Space.MayFlowInto(to) {
		return run.Invalidf("this space is private, and others would see its work through ticket %s: use a repo that is linked to the workspace, "+
			"or make the space first and share it with `dispatch space share`", run.ShortID(ticket.ID))
	}
	return nil
}

// CheckTicket refuses a request for a ticket that the locked space may not work for.
// A ticket of another system or another workspace is accepted, since no run will read or change it.
func (s *Service) CheckTicket(ctx context.Context, tx runs.SpaceTx, ticketID string) error {
	if ticketID == "" {
		return nil
	}
	ticket, err := store.Tickets.Get(ctx, tx.Reader, ticketID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if ticket.WorkspaceID != tx.Workspace.ID {
		return nil
	}
	return checkTwoWayLink(ctx, tx, ticket)
}

// triggerSpace finds or makes the space in which a trigger's run answers an event. The run is told what happened,
// so everybody who can see that space must be allowed to see the event. If they are not, the run goes to a private copy of the space.
func triggerSpace(ctx context.Context, tx *store.Tx, trigger automation.Trigger, event automation.DomainEvent) (run.Space, error) {
	subject := store.DomainEventSubject(event)
	public, err := tx.ViewOf("").Sees(ctx, subject)
	if err != nil {
		return run.Space{}, err
	}
	request := run.Request{Workspace: trigger.WorkspaceID, Space: cmp.Or(trigger.Space, event.SpaceID, "trigger-"+trigger.Name)}
	space, err := runs.FindOrAddSpace(ctx, tx, request, runs.SpaceUser{ID: run.Owner, Private: !public})
	if err != nil {
		return run.Space{}, err
	}
	audienceMaySee, err := tx.ViewOf(space.Audience()).Sees(ctx, subject)
	if err != nil {
		return run.Space{}, err
	}
	if audienceMaySee {
		return space, nil
	}
	return privateCopyOf(ctx, tx, space)
}

// privateCopyOf finds or makes a space with the same repos and agent as another, which only the owner can see.
func privateCopyOf(ctx context.Context, tx *store.Tx, space run.Space) (run.Space, error) {
	wanted := run.Space{
		ID:          uuid.NewString(),
		WorkspaceID: space.WorkspaceID,
		Name:        space.Name + "-private",
		Mode:        space.Mode,
		Repos:       RequestWithReposOf(space).Repos,
		AgentID:     space.AgentID,
		Choice:      space.Choice,
		MakerID:     run.Owner,
		Private:     true,
		UpdatedAt:   space.UpdatedAt,
	}
	if err := tx.AddSpace(ctx, wanted); err != nil {
		return run.Space{}, err
	}
	// If the name was taken, this finds the older space, which may have been shared or be somebody else's.
	found, err := runs.FindSpace(ctx, tx.Reader, wanted.WorkspaceID, wanted.Name)
	if err != nil {
		return run.Space{}, err
	}
	if found.Audience() != run.Owner {
		return run.Space{}, run.Invalidf("the event is private, and others see the space %s: give the trigger a private space", found.Name)
	}
	return found, nil
}
