package store

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// FeedTopic wakes for a workspace's new domain events.
func FeedTopic(workspaceID string) Topic { return Topic("feed " + workspaceID) }

// Publish adds a domain event to its workspace's feed when the transaction commits.
func (tx *Tx) Publish(notice automation.DomainEvent) { tx.notices = append(tx.notices, notice) }

// flush numbers the notices. The counter stays locked until the commit, so no reader sees a later one first;
// it is taken last of all locks, so it is part of no deadlock.
func (tx *Tx) flush(ctx context.Context) error {
	for _, n := range tx.notices {
		n.Time = time.Now().UTC()
		if err := tx.db.QueryRowContext(ctx, `INSERT INTO feed_heads (workspace_id, seq) VALUES ($1, 1)
			ON CONFLICT (workspace_id) DO UPDATE SET seq = feed_heads.seq + 1 RETURNING seq`, n.WorkspaceID).Scan(&n.Seq); err != nil {
			return err
		}
		if err := tx.exec(ctx, `INSERT INTO feed (workspace_id, seq, created_at, doc) VALUES ($1, $2, $3, $4)`, n.WorkspaceID, n.Seq, n.Time.UnixMilli(), jsonOf(&n)); err != nil {
			return err
		}
		if err := tx.trigger(ctx, n); err != nil {
			return err
		}
		tx.Notify(FeedTopic(n.WorkspaceID))
	}
	return nil
}

// triggerWorkflow is the id of the workflow that a trigger starts for a seq.
const triggerWorkflow = "trigger-%36s-%d"

// Cause returns the domain event for which a trigger started a workflow, or ErrNotFound if none did.
func (r Reader) Cause(ctx context.Context, workflowID string) (n automation.DomainEvent, err error) {
	var triggerID string
	if _, err := fmt.Sscanf(workflowID, triggerWorkflow, &triggerID, &n.Seq); err != nil {
		return n, ErrNotFound
	}
	return doc[automation.DomainEvent](ctx, r, "event", `SELECT feed.doc FROM feed JOIN triggers ON triggers.workspace_id = feed.workspace_id WHERE triggers.id = $1 AND seq = $2`,
		run.Readable(triggerID), n.Seq)
}

// TriggerOf returns the trigger that a workflow is for, or ErrNotFound if there is none.
func (r Reader) TriggerOf(ctx context.Context, workflowID string) (automation.Trigger, error) {
	var triggerID string
	if _, err := fmt.Sscanf(workflowID, triggerWorkflow, &triggerID, new(int64)); err != nil {
		return automation.Trigger{}, ErrNotFound
	}
	return Triggers.Get(ctx, r, run.Readable(triggerID))
}

// trigger has a workflow started, once, for each trigger that a notice sets off.
func (tx *Tx) trigger(ctx context.Context, n automation.DomainEvent) error {
	triggers, err := Triggers.List(ctx, tx.Reader, n.WorkspaceID)
	for _, t := range triggers {
		e := OutboxMessage{Kind: StartWorkflow, WorkflowID: fmt.Sprintf(triggerWorkflow, t.ID, n.Seq), Name: t.Workflow, Queue: t.TaskQueue, Summary: contract.Summary(t.Name + ", on " + string(n.Type))}
		switch {
		case err != nil || !t.Matches(n):
		case t.Workflow != "":
			err = EnqueueWithInput(ctx, tx, e, n)
		default:
			if e.Name = contract.TriggerWorkflow; t.Webhook != "" {
				e.Name = contract.WebhookWorkflow
			}
			err = EnqueueWithInput(ctx, tx, e, contract.Firing{TriggerID: t.ID, Notice: n})
		}
	}
	return err
}

// Feed reads the next page of a workspace's domain events after a seq.
func (r Reader) Feed(ctx context.Context, workspaceID string, after int64) (Page, error) {
	return r.page(ctx, `feed WHERE workspace_id = $1`, workspaceID, after)
}
