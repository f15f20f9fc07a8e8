package recall

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// The most memories that ListMemories returns, without a query and with one.
const (
	maxListedMemories   = 10_000
	maxMatchingMemories = 20
)

// ListMemories returns the memories of a workspace that are in a view: all of them, or the best matches if there is a query.
func (s Service) ListMemories(ctx context.Context, view store.View, workspaceID, query string) ([]team.Memory, error) {
	if query != "" {
		return s.VisibleMemories(ctx, view, workspaceID, query, maxMatchingMemories)
	}
	memories, err := s.DB.Memories(ctx, workspaceID, maxListedMemories)
	if err != nil {
		return nil, fmt.Errorf("list the memories: %w", err)
	}
	return store.Visible(ctx, view, memories, store.MemorySubject)
}

// AddMemory stores a memory that a person wrote, which the whole workspace can see.
func (s Service) AddMemory(ctx context.Context, workspaceID, author, text string) (memory team.Memory, err error) {
	err = s.DB.Write(ctx, func(tx *store.Tx) error {
		memory, err = Remember(ctx, tx, team.Memory{ID: uuid.NewString(), WorkspaceID: workspaceID, Text: text, Author: author})
		return err
	})
	return memory, err
}

// DeleteMemory deletes the memory whose id starts with prefix, and returns it. A memory that the user may not see is not found.
func (s Service) DeleteMemory(ctx context.Context, workspaceID, userID, prefix string) (memory team.Memory, err error) {
	err = s.DB.Write(ctx, func(tx *store.Tx) error {
		memory, err = tx.Forget(ctx, workspaceID, prefix)
		if err != nil {
			return err
		}
		// If the memory is hidden from the user, this error rolls the deletion back.
		return tx.ViewOf(userID).Require(ctx, store.MemorySubject(memory), "memory", prefix)
	})
	return memory, err
}
