package spaces

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/store"
)

// This file has what attempt sets need of a host: one starting commit for several spaces, and the diff between two runs.

// Pins finds the commit that each source stands for now. For a URL it asks the repo's server, on behalf of a user.
func (m *Manager) Pins(ctx context.Context, workspaceID, userID string, sources []run.Source) ([]run.Pin, error) {
	trees, sources := m.treesFor(ctx, forgeauth.Actor{UserID: userID}, run.Space{WorkspaceID: workspaceID, Repos: sources})
	pins := make([]run.Pin, len(sources))
	for i, source := range sources {
		var err error
		pins[i], err = trees.PinAnywhere(ctx, source)
		if err == nil {
			continue
		}
		_, databaseAway := errors.AsType[store.QueryError](err)
		if databaseAway || ctx.Err() != nil || run.IsInvalid(err) {
			return nil, err
		}
		// Git has tried several times by now. A refusal ends a pipeline's workflow, which would otherwise try for ever.
		return nil, run.Invalidf("cannot find the commit from which the attempts start (%v): check that the server reaches the repo, and try again", err)
	}
	return pins, nil
}

// DiffBetween writes the patch that turns the saved work of one closed run into that of another or, with stat, a summary of it.
// Work that another host has saved is first brought to this one, on behalf of a user.
func (m *Manager) DiffBetween(ctx context.Context, from, to run.Run, userID string, stat bool, w io.Writer) error {
	var saveIDs []string
	for _, r := range []run.Run{from, to} {
		if !r.Closed() {
			return run.Invalidf("run %s is still %s, and its work is saved when it ends: `dispatch wait %[1]s`", run.ShortID(r.ID), r.Status)
		}
		archive, err := m.archiveOf(ctx, r)
		if err != nil {
			return err
		}
		saveIDs = append(saveIDs, r.SavedAs)
		if archive == nil {
			continue
		}
		space, err := m.db.Space(ctx, r.SpaceID)
		if err != nil {
			return fmt.Errorf("read the space of run %s: %w", run.ShortID(r.ID), err)
		}
		trees, _ := m.treesFor(ctx, forgeauth.Actor{UserID: userID}, space)
		if err := trees.Import(ctx, *archive, r.SavedAs); err != nil {
			return err
		}
	}
	return m.trees.DiffBetween(ctx, saveIDs[0], saveIDs[1], stat, w)
}
