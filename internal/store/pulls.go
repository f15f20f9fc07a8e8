package store

import (
	"context"
	"strings"

	"github.com/dispatch/dispatch/internal/core/pull"
)

var (
	// PullRequests are grouped by their space.
	PullRequests = Table[pull.Record]{"pull_requests", "pull request", func(p pull.Record) columns {
		return columns{id: p.ID, workspaceID: p.WorkspaceID, group: p.SpaceID, active: !p.Status.Ended(), subject: Subject{SpaceID: p.SpaceID}}
	}}
	// Watches are grouped by their upstream, in lower case.
	Watches = Table[pull.WatchRecord]{"watches", "watch", func(w pull.WatchRecord) columns {
		return columns{id: w.ID, workspaceID: w.WorkspaceID, group: strings.ToLower(w.Upstream), active: true}
	}}
)

// WatchOf returns a workspace's watch on the repo with that clone URL, if it has one.
func (r Reader) WatchOf(ctx context.Context, workspaceID, upstream string) (watch pull.WatchRecord, found bool, err error) {
	all, err := Watches.Group(ctx, r, strings.ToLower(upstream))
	for _, watch := range all {
		if watch.WorkspaceID == workspaceID {
			return watch, true, nil
		}
	}
	return pull.WatchRecord{}, false, err
}

// HasWatchEvent reports whether a watch has dealt with an event on its forge.
func (r Reader) HasWatchEvent(ctx context.Context, watchID, event string) (bool, error) {
	return queryValue[bool](ctx, r, "look for a forge's event",
		`SELECT EXISTS (SELECT 1 FROM watch_events WHERE watch_id = $1 AND event = $2)`, watchID, event)
}

// AddWatchEvent records that a watch has dealt with an event. It reports false if that was recorded before.
func (tx *Tx) AddWatchEvent(ctx context.Context, watchID, event string) (bool, error) {
	return tx.executeAffected(ctx, "record a forge's event",
		`INSERT INTO watch_events (watch_id, event) VALUES ($1, $2) ON CONFLICT DO NOTHING`, watchID, event)
}

// DeleteWatch deletes a watch with its events.
func (tx *Tx) DeleteWatch(ctx context.Context, watch pull.WatchRecord) error {
	tx.notifyWorkspace(watch.WorkspaceID)
	if err := tx.execute(ctx, "delete the watch's events", `DELETE FROM watch_events WHERE watch_id = $1`, watch.ID); err != nil {
		return err
	}
	return Watches.Delete(ctx, tx, watch.ID)
}
