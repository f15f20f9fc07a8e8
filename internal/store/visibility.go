package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// View answers which spaces one user may see, and so which runs, tickets and other records, since each belongs to a space.
// It does not check workspace membership. It caches its answers, so use one View for one request, from one goroutine.
type View struct {
	db     Reader
	userID string
	spaces map[string]bool
}

// ViewOf returns a user's view. An empty id gives the view that all members share, which has no private space.
func (r Reader) ViewOf(userID string) View {
	return View{db: r, userID: userID, spaces: map[string]bool{}}
}

// ViewFrom returns the view of the agents that work in a space: they see only what everybody who can read that space may see.
func (r Reader) ViewFrom(ctx context.Context, spaceID string) (View, error) {
	space, err := r.Space(ctx, spaceID)
	if err != nil {
		return View{}, err
	}
	return r.ViewOf(space.Audience()), nil
}

// SeesAll reports whether this is the owner's view, from which nothing is hidden.
func (v View) SeesAll() bool { return v.userID == run.Owner }

// Subject is the space and the run that a record is about, which decide who may see it. Either id may be empty.
type Subject struct {
	SpaceID, RunID string
}

// Sees reports whether both the subject's space and the space of its run are visible.
func (v View) Sees(ctx context.Context, subject Subject) (bool, error) {
	if v.SeesAll() {
		return true, nil
	}
	seen, err := v.seesSpace(ctx, subject.SpaceID)
	if err != nil {
		return false, err
	}
	if !seen || subject.RunID == "" {
		return seen, nil
	}
	r, err := v.db.Run(ctx, subject.RunID)
	if errors.Is(err, ErrNotFound) { // an incident can name a run that was refused, and so never stored
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return v.seesSpace(ctx, r.SpaceID)
}

func (v View) seesSpace(ctx context.Context, id string) (bool, error) {
	if id == "" {
		return true, nil
	}
	if seen, known := v.spaces[id]; known {
		return seen, nil
	}
	space, err := v.db.Space(ctx, id)
	if err != nil {
		return false, fmt.Errorf("find out who may see a space: %w", err)
	}
	v.spaces[id] = space.VisibleTo(v.userID)
	return v.spaces[id], nil
}

// Require returns ErrNotFound for a hidden subject, so that a user cannot tell it from one that does not exist.
// kind and name say in the error what the user asked for.
func (v View) Require(ctx context.Context, subject Subject, kind, name string) error {
	seen, err := v.Sees(ctx, subject)
	if err != nil {
		return err
	}
	if !seen {
		return fmt.Errorf("%s %q: %w", kind, name, ErrNotFound)
	}
	return nil
}

// Visible returns the records whose subject the view sees.
func Visible[T any](ctx context.Context, v View, records []T, subjectOf func(T) Subject) ([]T, error) {
	visible := make([]T, 0, len(records))
	for _, record := range records {
		seen, err := v.Sees(ctx, subjectOf(record))
		if err != nil {
			return nil, err
		}
		if seen {
			visible = append(visible, record)
		}
	}
	return visible, nil
}

// MemorySubject returns the private space in which a memory was learned, or an empty subject for a public memory.
func MemorySubject(m team.Memory) Subject { return Subject{SpaceID: m.SpaceID} }

// Subject is the space or the run that a record belongs to.
func (t Table[T]) Subject(record T) Subject { return t.columns(record).subject }

// ListVisible is List without the records that are hidden from a view.
func (t Table[T]) ListVisible(ctx context.Context, v View, workspaceID string) ([]T, error) {
	records, err := t.List(ctx, v.db, workspaceID)
	if err != nil {
		return nil, err
	}
	return Visible(ctx, v, records, t.Subject)
}

// FindVisible is Find, but does not find a record that is hidden from a view.
func (t Table[T]) FindVisible(ctx context.Context, v View, workspaceID, prefix string) (T, error) {
	var none T
	record, err := t.Find(ctx, v.db, workspaceID, prefix)
	if err != nil {
		return none, err
	}
	if err := v.Require(ctx, t.Subject(record), t.noun, prefix); err != nil {
		return none, err
	}
	return record, nil
}

// spaceVisibleTo is run.Space.VisibleTo as a condition on a row of spaces. Its ? stands for a member's id.
const spaceVisibleTo = `(NOT private OR maker_id = ?)`

// isMember reports whether a user id stands for somebody other than the owner, whose queries must then be filtered.
func isMember(userID string) bool { return userID != "" && userID != run.Owner }

// SetSpaceAccess stores a space's maker and whether it is private. PutSpace leaves both as they are.
func (tx *Tx) SetSpaceAccess(ctx context.Context, space run.Space) error {
	tx.notifyWorkspace(space.WorkspaceID)
	return tx.execute(ctx, "store who may see the space",
		`UPDATE spaces SET maker_id = $2, private = $3 WHERE id = $1`, space.ID, space.MakerID, space.Private)
}

// DomainEventSubject returns the space and the run that a domain event is about. A monthly budget concerns the whole workspace,
// so everybody sees its events, whichever run crossed the threshold.
func DomainEventSubject(event automation.DomainEvent) Subject {
	if event.Type == automation.BudgetThresholdCrossed {
		return Subject{}
	}
	return Subject{SpaceID: event.SpaceID, RunID: event.RunID}
}

// IncidentSubject is DomainEventSubject for an incident.
func IncidentSubject(incident automation.Incident) Subject {
	if incident.AboutBudget() {
		return Subject{}
	}
	return Subject{RunID: incident.RunID}
}
