package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"go.temporal.io/api/serviceerror"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// refusedForGood reports whether Temporal will never start the workflow that a user's trigger names.
// Dispatch's own workflows are never given up, since accepted work depends on them.
func refusedForGood(errand store.OutboxMessage, err error) bool {
	_, invalid := errors.AsType[*serviceerror.InvalidArgument](err)
	return invalid && errand.Kind == store.StartWorkflow && errand.Queue != ""
}

// giveUp takes a refused start out of the outbox. A trigger gets one incident for each workflow and queue that it names,
// however many events set it off; so the incident cannot set it off for ever either.
func giveUp(ctx context.Context, db *store.Store, errand store.OutboxMessage, refusal error) error {
	slog.Error("Temporal refused a trigger's workflow", "workflow", errand.WorkflowID, "queue", errand.Queue, "error", refusal)
	var event automation.DomainEvent
	if err := json.Unmarshal(errand.Input, &event); err != nil {
		return fmt.Errorf("read the event of %s: %w", errand.WorkflowID, err)
	}
	return db.Write(ctx, func(tx *store.Tx) error {
		if err := tx.DeleteOutboxMessage(ctx, errand); err != nil {
			return err
		}
		trigger, err := tx.TriggerOf(ctx, errand.WorkflowID)
		if errors.Is(err, store.ErrNotFound) {
			return nil // it has been removed since
		}
		if err != nil {
			return err
		}
		return tx.AddIncident(ctx, automation.Incident{
			ID: run.DerivedID(trigger.ID, "refused", errand.Name, errand.Queue), WorkspaceID: trigger.WorkspaceID, Kind: automation.TriggerFailed,
			Text: fmt.Sprintf("The trigger %s starts nothing, from event %d on: Temporal refuses the workflow %q on the task queue %q (%s). Add it again with other names.",
				trigger.Name, event.Seq, errand.Name, errand.Queue, run.Headline(refusal.Error(), 300)),
		}, false)
	})
}
