package store

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
)

// AddIncident records an incident and publishes it as a domain event. It does nothing if an incident with that id exists.
// With unpublished set the incident is only recorded, and so sets off no trigger.
func (tx *Tx) AddIncident(ctx context.Context, incident automation.Incident, unpublished bool) error {
	tx.notifyWorkspace(incident.WorkspaceID)
	incident.Time = time.Now().UTC()
	added, err := tx.executeAffected(ctx, "record the incident",
		`INSERT INTO incidents (id, workspace_id, created_at, doc) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		incident.ID, incident.WorkspaceID, incident.Time.UnixMilli(), jsonOf(&incident))
	if err != nil {
		return err
	}
	if added && !unpublished {
		tx.Publish(incident.Event())
	}
	return nil
}

// Incidents lists a workspace's latest incidents, newest first.
func (r Reader) Incidents(ctx context.Context, workspaceID string) ([]automation.Incident, error) {
	return queryDocs[automation.Incident](ctx, r, "list the incidents",
		`SELECT doc FROM incidents WHERE workspace_id = $1 ORDER BY created_at DESC LIMIT 200`, workspaceID)
}
