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
// Dispatch's own workflows, which name no task queue, are never given up, since accepted work depends on them.
func refusedForGood(message store.OutboxMessage, err error) bool {
	_, invalid := errors.AsType[*serviceerror.InvalidArgument](err)
	return invalid && message.Kind == store.StartWorkflow && message.Queue != ""
}

// giveUp takes a refused start out of the outbox, and records an incident for its trigger.
//
// The incident's id follows from the trigger and from the workflow and queue that it names. So there is only one,
// however many events set the trigger off, and a trigger that reacts to incidents cannot keep itself going.
func (r relay) giveUp(ctx context.Context, message store.OutboxMessage, refusal error) error {
	slog.Error("Temporal refused a trigger's workflow", "workflow", message.WorkflowID, "queue", message.Queue, "error", refusal)
	var event automation.DomainEvent
	if err := json.Unmarshal(message.Input, &event); err != nil {
		return fmt.Errorf("read the event of %s: %w", message.WorkflowID, err)
	}
	return r.db.Write(ctx, func(tx *store.Tx) error {
		if err := tx.DeleteOutboxMessage(ctx, message); err != nil {
			return err
		}
		trigger, err := tx.TriggerOf(ctx, message.WorkflowID)
		if errors.Is(err, store.ErrNotFound) {
			return nil // The trigger has been removed since the event.
		}
		if err != nil {
			return err
		}
		incident := automation.Incident{
			ID:          run.DerivedID(trigger.ID, "refused", message.Name, message.Queue),
			WorkspaceID: trigger.WorkspaceID,
			Kind:        automation.TriggerFailed,
			Text: fmt.Sprintf("The trigger %s starts nothing, from event %d on: Temporal refuses the workflow %q on the task queue %q (%s). Add it again with other names.",
				trigger.Name, event.Seq, message.Name, message.Queue, run.Headline(refusal.Error(), 300)),
		}
		return tx.AddIncident(ctx, incident, false)
	})
}
