package store

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/team"
)

// DefaultWorkspace is the name of the workspace that every database starts with.
const DefaultWorkspace = "default"

// Workspace finds a workspace by id, or by name in any letter case.
func (r Reader) Workspace(ctx context.Context, name string) (team.Workspace, error) {
	return queryDoc[team.Workspace](ctx, r, fmt.Sprintf("workspace %q", name), `SELECT doc FROM workspaces WHERE id = $1 OR name = $1`, folded(name))
}

// Workspaces lists all workspaces by name.
func (r Reader) Workspaces(ctx context.Context) ([]team.Workspace, error) {
	return queryDocs[team.Workspace](ctx, r, "list the workspaces",
		`SELECT doc FROM workspaces ORDER BY name`)
}

// LockWorkspace reads a workspace by name, and keeps other transactions from changing its team until this one ends.
func (tx *Tx) LockWorkspace(ctx context.Context, name string) (team.Workspace, error) {
	return queryDoc[team.Workspace](ctx, tx.Reader, "workspace", `SELECT doc FROM workspaces WHERE name = $1`+tx.forUpdate(), folded(name))
}

// PutWorkspace adds or replaces a workspace.
func (tx *Tx) PutWorkspace(ctx context.Context, workspace team.Workspace) error {
	tx.notifyWorkspace(workspace.ID)
	return tx.execute(ctx, "store the workspace",
		`INSERT INTO workspaces (id, name, doc) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET doc = excluded.doc`,
		workspace.ID, folded(workspace.Name), jsonOver(ctx, tx, &workspace, `workspaces WHERE id = $1`, workspace.ID))
}

// Agent finds an agent of a workspace by id, or by name in any letter case.
func (r Reader) Agent(ctx context.Context, workspaceID, name string) (team.Agent, error) {
	return queryDoc[team.Agent](ctx, r, fmt.Sprintf("agent %q", name),
		`SELECT doc FROM agents WHERE workspace_id = $1 AND (id = $2 OR name = $2)`, workspaceID, folded(name))
}

// Agents lists a workspace's agents by name.
func (r Reader) Agents(ctx context.Context, workspaceID string) ([]team.Agent, error) {
	return queryDocs[team.Agent](ctx, r, "list the agents",
		`SELECT doc FROM agents WHERE workspace_id = $1 ORDER BY name`, workspaceID)
}

// PutAgent adds or replaces an agent.
func (tx *Tx) PutAgent(ctx context.Context, agent team.Agent) error {
	tx.notifyWorkspace(agent.WorkspaceID)
	return tx.execute(ctx, "store the agent",
		`INSERT INTO agents (id, workspace_id, name, doc) VALUES ($1, $2, $3, $4)
		ON CONFLICT (id) DO UPDATE SET name = excluded.name, doc = excluded.doc`,
		agent.ID, agent.WorkspaceID, folded(agent.Name), jsonOver(ctx, tx, &agent, `agents WHERE id = $1`, agent.ID))
}
