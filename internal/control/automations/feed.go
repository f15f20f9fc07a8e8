package automations

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/store"
)

// FeedReader reads a workspace's domain events for one follower, without those that the user may not see.
// It is not safe for concurrent use.
type FeedReader struct {
	db          *store.Store
	workspaceID string
	userID      string
	// scanned is the seq of the last event that was looked at, visible or not. It saves reading the same hidden events again
	// each time that the follower asks for more.
	scanned int64
}

// Feed returns a reader of a workspace's domain events for a user.
func (s *Service) Feed(workspaceID, userID string) *FeedReader {
	return &FeedReader{db: s.db, workspaceID: workspaceID, userID: userID}
}

// Page returns the visible events after a seq. The page is full unless the end of the feed was reached.
func (f *FeedReader) Page(ctx context.Context, after int64) (store.Page, error) {
	// A view caches its answers, and a space may be shared while the follower is connected, so each page gets a new view.
	view := f.db.ViewOf(f.userID)
	if view.SeesAll() {
		return f.db.Feed(ctx, f.workspaceID, after)
	}
	f.scanned = max(f.scanned, after)
	var visible store.Page
	for {
		page, err := f.db.Feed(ctx, f.workspaceID, f.scanned)
		if err != nil {
			return nil, err
		}
		for _, item := range page {
			var event automation.DomainEvent
			if err := json.Unmarshal(item.JSON, &event); err != nil {
				return nil, fmt.Errorf("read domain event %d: %w", item.Seq, err)
			}
			seen, err := view.Sees(ctx, store.DomainEventSubject(event))
			if err != nil {
				return nil, err
			}
			f.scanned = item.Seq
			if seen {
				visible = append(visible, item)
			}
			if visible.Full() {
				return visible, nil
			}
		}
		if !page.Full() {
			return visible, nil
		}
	}
}
