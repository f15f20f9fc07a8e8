package store

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
)

// FeedTopic is notified when a workspace has new domain events.
func FeedTopic(workspaceID string) Topic { return Topic("feed " + workspaceID) }

// Publish adds a domain event to its workspace's feed when the transaction commits.
func (tx *Tx) Publish(event automation.DomainEvent) { tx.published = append(tx.published, event) }

// PublishHook is called for each domain event once it has its Seq, inside the transaction that publishes it.
// An error rolls that transaction back. The hook must not lock rows or publish further events.
type PublishHook func(ctx context.Context, tx *Tx, event automation.DomainEvent) error

// OnPublish sets the hook that is called for each domain event. Call it before the store is used concurrently.
func (s *Store) OnPublish(hook PublishHook) { s.onPublish = hook }

// storePublished numbers and stores the events that a transaction has published. It runs just before the commit.
//
// Taking a number locks the workspace's counter until the commit. So events become visible in the order of their numbers,
// and a client that has read one can never miss an earlier one. Since the counter is locked after every other row,
// it cannot be part of a deadlock.
func (s *Store) storePublished(ctx context.Context, tx *Tx) error {
	for _, event := range tx.published {
		event.Time = time.Now().UTC()
		err := tx.db.QueryRowContext(ctx, `INSERT INTO feed_heads (workspace_id, seq) VALUES ($1, 1)
			ON CONFLICT (workspace_id) DO UPDATE SET seq = feed_heads.seq + 1 RETURNING seq`, event.WorkspaceID).Scan(&event.Seq)
		if err != nil {
			return fmt.Errorf("number a domain event: %w", err)
		}
		err = tx.execute(ctx, "store a domain event",
			`INSERT INTO feed (workspace_id, seq, created_at, doc) VALUES ($1, $2, $3, $4)`,
			event.WorkspaceID, event.Seq, event.Time.UnixMilli(), jsonOf(&event))
		if err != nil {
			return err
		}
		if s.onPublish != nil {
			if err := s.onPublish(ctx, tx, event); err != nil {
				return err
			}
		}
		tx.Notify(FeedTopic(event.WorkspaceID))
	}
	return nil
}

// TriggeringEvent returns the domain event for which a trigger started a workflow, or ErrNotFound if no trigger started it.
func (r Reader) TriggeringEvent(ctx context.Context, workflowID string) (automation.DomainEvent, error) {
	triggerID, seq, ok := automation.ParseTriggerWorkflowID(workflowID)
	if !ok {
		return automation.DomainEvent{}, ErrNotFound
	}
	return queryDoc[automation.DomainEvent](ctx, r, "event", `SELECT feed.doc FROM feed
		JOIN triggers ON triggers.workspace_id = feed.workspace_id WHERE triggers.id = $1 AND seq = $2`, triggerID, seq)
}

// TriggerOf returns the trigger that started a workflow, or ErrNotFound if there is none.
func (r Reader) TriggerOf(ctx context.Context, workflowID string) (automation.Trigger, error) {
	triggerID, _, ok := automation.ParseTriggerWorkflowID(workflowID)
	if !ok {
		return automation.Trigger{}, ErrNotFound
	}
	return Triggers.Get(ctx, r, triggerID)
}

// Feed reads the page of a workspace's domain events that follows the one numbered after.
func (r Reader) Feed(ctx context.Context, workspaceID string, after int64) (Page, error) {
	return r.page(ctx, `feed WHERE workspace_id = $1`, workspaceID, after)
}
