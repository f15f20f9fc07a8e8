package relay

import (
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"
	"go.temporal.io/sdk/client"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/engine"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func realParts(t *testing.T) (*store.Store, client.Client) {
	db, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "dispatch.db"))
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	temporal, err := engine.Open(t.Context(), engine.Config{
		Program: testenv.Program(t, "dispatch-temporal"), Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler),
	})
	check(t, err)
	t.Cleanup(func() { check(t, temporal.Close()) })
	return db, temporal.Client()
}

func TestATriggerThatTemporalRefusesIsOneIncident(t *testing.T) {
	ctx := t.Context()
	db, temporal := realParts(t)
	db.OnPublish(automations.StartTriggered)
	workspace, err := db.Workspace(ctx, store.DefaultWorkspace)
	check(t, err)
	// Its own incident sets the trigger off again.
	trigger := automation.Trigger{ID: uuid.NewString(), WorkspaceID: workspace.ID, Name: "pager", On: automation.IncidentRecorded, Workflow: "Page", TaskQueue: "/_sys/pager"}
	check(t, db.Write(ctx, func(tx *store.Tx) error {
		for range 3 {
			tx.Publish(automation.DomainEvent{Type: automation.IncidentRecorded, WorkspaceID: workspace.ID})
		}
		return store.Triggers.Put(ctx, tx, trigger)
	}))

	check(t, errors.Join(relay{db: db, temporal: temporal}.deliverAll(ctx), relay{db: db, temporal: temporal}.deliverAll(ctx)))

	left, err := db.OutboxMessages(ctx)
	check(t, err)
	if len(left) != 0 {
		t.Errorf("the outbox still holds %+v", left)
	}
	incidents, err := db.Incidents(ctx, workspace.ID)
	check(t, err)
	if len(incidents) != 1 || !strings.Contains(incidents[0].Text, "trigger pager") || !strings.Contains(incidents[0].Text, "reserved prefix") {
		t.Errorf("the incidents are %+v", incidents)
	}
}

func TestAMessageOfANewerHostIsLeftToIt(t *testing.T) {
	ctx := t.Context()
	db, err := store.OpenSQLite(ctx, filepath.Join(t.TempDir(), "dispatch.db"))
	check(t, err)
	defer db.Close()
	check(t, db.Write(ctx, func(tx *store.Tx) error { return tx.Enqueue(ctx, store.OutboxMessage{Kind: "future", WorkflowID: "a"}) }))

	if err := (relay{db: db}).deliverAll(ctx); err == nil {
		t.Error("a message of an unknown kind counts as done")
	}
	if left, err := db.OutboxMessages(ctx); err != nil || len(left) != 1 {
		t.Errorf("the outbox holds %+v: %v", left, err)
	}
}
