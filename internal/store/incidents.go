package store

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// AddIncident records an incident, unless there is one with its id, and unless it is quiet publishes it.
func (tx *Tx) AddIncident(ctx context.Context, incident run.Incident, quiet bool) error {
	tx.touch(incident.WorkspaceID)
	incident.Time = time.Now().UTC()
	added, err := tx.changed(ctx, `INSERT INTO incidents (id, workspace_id, created_at, doc) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		incident.ID, incident.WorkspaceID, incident.Time.UnixMilli(), jsonOf(&incident))
	if added && !quiet {
		kind := run.IncidentRecorded
		if incident.Kind == run.SoftBudget || incident.Kind == run.HardBudget {
			kind = run.BudgetThresholdCrossed
		}
		tx.Publish(run.Notice{Type: kind, WorkspaceID: incident.WorkspaceID, AgentName: incident.AgentName, RunID: incident.RunID, ActingUserID: incident.ActingUserID, Text: incident.Text})
	}
	return err
}

// Incidents lists a workspace's latest incidents, newest first.
func (r Reader) Incidents(ctx context.Context, workspaceID string) ([]run.Incident, error) {
	return docs[run.Incident](ctx, r, `SELECT doc FROM incidents WHERE workspace_id = $1 ORDER BY created_at DESC LIMIT 200`, workspaceID)
}
