package automations

import (
	"context"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Author is who makes or changes a ticket or a follow-up: a person with their keys, or a run.
type Author struct {
	Name   string
	Origin run.Origin
	Keys   credential.Set
	// SpaceID is the space that a new ticket comes from, if any. The ticket is as private as that.
	SpaceID string
}

// AuthorOf is a caller as the author of a ticket or a follow-up.
func AuthorOf(c runs.Caller) Author {
	return Author{Name: c.Name, Keys: c.Keys, Origin: run.Origin{UserID: c.UserID, CoAuthor: c.CoAuthor}}
}

// adopt keeps an author's keys under a record's id, and returns the origin of the wakes that the record causes.
func (s *Service) adopt(ctx context.Context, tx *store.Tx, id string, by Author) (run.Origin, error) {
	if err := tx.DeleteCallerKey(ctx, id); err != nil {
		return run.Origin{}, err
	}
	err := s.keys.Keep(ctx, tx, id, by.Keys, by.Origin.KeysOf)
	by.Origin.KeysOf = id
	return by.Origin, err
}
