package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// DefaultWorkspace exists from the first start.
const DefaultWorkspace = "default"

// seed adds what every database needs, and a migration cannot give it.
func (tx *Tx) seed(ctx context.Context) error {
	if err := tx.backfillSpaceAccess(ctx); err != nil {
		return fmt.Errorf("decide who may see older spaces: %w", err)
	}
	workspace := team.Workspace{ID: uuid.NewString(), Name: DefaultWorkspace, DefaultAgentID: uuid.NewString()}
	created, err := tx.changed(ctx, `INSERT INTO workspaces (id, name, doc) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		workspace.ID, workspace.Name, jsonOf(&workspace))
	if err != nil || !created {
		return err
	}
	return tx.PutAgent(ctx, team.Agent{ID: workspace.DefaultAgentID, WorkspaceID: workspace.ID, Name: "Dev"})
}

// Workspace finds a workspace by id, or by name in any letter case.
func (r Reader) Workspace(ctx context.Context, name string) (team.Workspace, error) {
	return doc[team.Workspace](ctx, r, fmt.Sprintf("workspace %q", name), `SELECT doc FROM workspaces WHERE id = $1 OR name = $1`, folded(name))
}

// Workspaces lists all workspaces by name.
func (r Reader) Workspaces(ctx context.Context) ([]team.Workspace, error) {
	return docs[team.Workspace](ctx, r, `SELECT doc FROM workspaces ORDER BY name`)
}

// LockWorkspace reads a workspace by name, and keeps other transactions from changing its team until this one ends.
func (tx *Tx) LockWorkspace(ctx context.Context, name string) (team.Workspace, error) {
	return doc[team.Workspace](ctx, tx.Reader, "workspace", `SELECT doc FROM workspaces WHERE name = $1`+tx.forUpdate(), folded(name))
}

// PutWorkspace adds or replaces a workspace.
func (tx *Tx) PutWorkspace(ctx context.Context, w team.Workspace) error {
	tx.touch(w.ID)
	return tx.exec(ctx, `INSERT INTO workspaces (id, name, doc) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET doc = excluded.doc`,
		w.ID, folded(w.Name), jsonOver(ctx, tx, &w, `workspaces WHERE id = $1`, w.ID))
}

// Agent finds an agent of a workspace by id, or by name in any letter case.
func (r Reader) Agent(ctx context.Context, workspaceID, name string) (team.Agent, error) {
	return doc[team.Agent](ctx, r, fmt.Sprintf("agent %q", name),
		`SELECT doc FROM agents WHERE workspace_id = $1 AND (id = $2 OR name = $2)`, workspaceID, folded(name))
}

// Agents lists a workspace's agents by name.
func (r Reader) Agents(ctx context.Context, workspaceID string) ([]team.Agent, error) {
	return docs[team.Agent](ctx, r, `SELECT doc FROM agents WHERE workspace_id = $1 ORDER BY name`, workspaceID)
}

// PutAgent adds or replaces an agent.
func (tx *Tx) PutAgent(ctx context.Context, agent team.Agent) error {
	tx.touch(agent.WorkspaceID)
	return tx.exec(ctx, `INSERT INTO agents (id, workspace_id, name, doc) VALUES ($1, $2, $3, $4)
		ON CONFLICT (id) DO UPDATE SET name = excluded.name, doc = excluded.doc`,
		agent.ID, agent.WorkspaceID, folded(agent.Name), jsonOver(ctx, tx, &agent, `agents WHERE id = $1`, agent.ID))
}

// folded is the form in which names are compared.
func folded(name string) string { return strings.ToLower(run.Readable(name)) }
