package store

import (
	"context"
	"github.com/dispatch/dispatch/internal/core/automation"
	"time"
)

// AddIncident records an incident, unless there is one with its id, and unless it is quiet publishes it.
func (tx *Tx) AddIncident(ctx context.Context, incident automation.Incident, quiet bool) error {
	tx.touch(incident.WorkspaceID)
	incident.Time = time.Now().UTC()
	added, err := tx.changed(ctx, `INSERT INTO incidents (id, workspace_id, created_at, doc) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		incident.ID, incident.WorkspaceID, incident.Time.UnixMilli(), jsonOf(&incident))
	if added && !quiet {
		kind := automation.IncidentRecorded
		if incident.Kind == automation.SoftBudget || incident.Kind == automation.HardBudget {
			kind = automation.BudgetThresholdCrossed
		}
		tx.Publish(automation.DomainEvent{Type: kind, WorkspaceID: incident.WorkspaceID, AgentName: incident.AgentName, RunID: incident.RunID, ActingUserID: incident.ActingUserID, Text: incident.Text})
	}
	return err
}

// Incidents lists a workspace's latest incidents, newest first.
func (r Reader) Incidents(ctx context.Context, workspaceID string) ([]automation.Incident, error) {
	return docs[automation.Incident](ctx, r, `SELECT doc FROM incidents WHERE workspace_id = $1 ORDER BY created_at DESC LIMIT 200`, workspaceID)
}
