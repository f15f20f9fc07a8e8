package automations

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Author is who makes or changes a ticket or a follow-up: a person, or the agent of a run.
type Author struct {
	Name string
	// Origin is what the runs of the ticket or follow-up inherit. It has a RunID if the author is an agent.
	Origin run.Origin
	// Keys are the provider keys that a person sent with the request.
	Keys credential.Set
	// SpaceID is the space in which the author works, if any. A ticket that is made from a private space is private too.
	SpaceID string
}

// AuthorOf returns a person who calls the API as an Author.
func AuthorOf(caller runs.Caller) Author {
	return Author{
		Name:   caller.Name,
		Keys:   caller.Keys,
		Origin: run.Origin{UserID: caller.UserID, CoAuthor: caller.CoAuthor},
	}
}

// keepAuthorsKeys stores an author's provider keys under the id of a ticket or a follow-up, in place of an earlier author's.
// The record's runs start later, when the author's request or run is long over. It returns the origin to give those runs.
func (s *Service) keepAuthorsKeys(ctx context.Context, tx *store.Tx, recordID string, author Author) (run.Origin, error) {
	if err := tx.DeleteCallerKey(ctx, recordID); err != nil {
		return run.Origin{}, err
	}
	if err := s.keys.Keep(ctx, tx, recordID, author.Keys, author.Origin.KeysOf); err != nil {
		return run.Origin{}, fmt.Errorf("keep the keys of %s: %w", author.Name, err)
	}
	origin := author.Origin
	origin.KeysOf = recordID
	return origin, nil
}
