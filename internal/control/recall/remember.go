package recall

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// Remember stores a fact, and gives it an id and a time. A workspace holds each text once:
// if it already has this one, that memory is returned.
func Remember(ctx context.Context, tx *store.Tx, memory team.Memory) (team.Memory, error) {
	text, err := team.CleanMemoryText(memory.Text)
	if err != nil {
		return team.Memory{}, err
	}
	memory.Text = text
	stored, added, err := tx.AddMemory(ctx, memory)
	if err != nil {
		return team.Memory{}, err
	}
	if added || stored.SpaceID == "" || stored.SpaceID == memory.SpaceID {
		return stored, nil
	}
	return shareIfHidden(ctx, tx, stored, memory)
}

// shareIfHidden handles a fact that was learned in a private space, and is now told somewhere else. If the new teller cannot see
// the stored memory, two parties know the fact independently, so it is no secret and is opened to the whole workspace.
func shareIfHidden(ctx context.Context, tx *store.Tx, stored, told team.Memory) (team.Memory, error) {
	if told.SpaceID != "" {
		view, err := tx.ViewFrom(ctx, told.SpaceID)
		if err != nil {
			return team.Memory{}, err
		}
		visible, err := view.Sees(ctx, store.MemorySubject(stored))
		if err != nil {
			return team.Memory{}, err
		}
		if visible {
			return stored, nil
		}
	}
	stored.SpaceID = ""
	stored.Author = told.Author
	return stored, tx.PutMemory(ctx, stored)
}
