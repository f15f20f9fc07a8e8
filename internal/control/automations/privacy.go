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

// mayReceive refuses a link that would bring a private ticket's work or words into this space, where others would see them.
func mayReceive(ctx context.Context, tx runs.SpaceTx, t automation.Ticket) error {
	from, err := tx.Reader.Space(ctx, t.SpaceID)
	if err != nil {
		return err
	}
	if !from.MayFlowInto(*tx.Space) {
		return run.Invalidf("ticket %s is private, and others would see its work through this link: its maker can share it with `dispatch space share ticket-%[1]s`", run.ShortID(t.ID))
	}
	return nil
}

// mayReportTo is for a link by which this space works for a ticket. Each side then learns of the other.
func mayReportTo(ctx context.Context, tx runs.SpaceTx, t automation.Ticket) error {
	if err := mayReceive(ctx, tx, t); err != nil {
		return err
	}
	to, err := tx.Reader.Space(ctx, t.SpaceID)
	if err != nil {
		return err
	}
	if !tx.Space.MayFlowInto(to) {
		return run.Invalidf("this space is private, and others would see its work through ticket %s: use a repo that is linked to the workspace, "+
			"or make the space first and share it with `dispatch space share`", run.ShortID(t.ID))
	}
	return nil
}

// CheckTicket checks the ticket that a request names. One of another system, or another workspace, is never touched and so passes.
func (s *Service) CheckTicket(ctx context.Context, tx runs.SpaceTx, ticketID string) error {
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
	if t.WorkspaceID != tx.Workspace.ID {
		return nil
	}
	return mayReportTo(ctx, tx, t)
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
	space, err := runs.FindOrAddSpace(ctx, tx, request, runs.SpaceUser{ID: run.Owner, Private: !public})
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
	if twin, err = runs.FindSpace(ctx, tx.Reader, twin.WorkspaceID, twin.Name); err != nil {
		return twin, err
	}
	if twin.Audience() != run.Owner {
		return twin, run.Invalidf("the event is private, and others see the space %s: give the trigger a private space", twin.Name)
	}
	return twin, nil
}
