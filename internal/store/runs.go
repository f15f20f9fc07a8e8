package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Run reads a run by its whole id.
func (r Reader) Run(ctx context.Context, id string) (run.Run, error) {
	return doc[run.Run](ctx, r, "run "+id, `SELECT doc FROM runs WHERE id = $1`, id)
}

// FindRun reads a run by its id, or the start of it.
func (r Reader) FindRun(ctx context.Context, prefix string) (run.Run, error) {
	return byPrefix[run.Run](ctx, r, "run", "runs", prefix)
}

// Chain lists a chain's attempts in order.
func (r Reader) Chain(ctx context.Context, chainID string) ([]run.Run, error) {
	return docs[run.Run](ctx, r, `SELECT doc FROM runs WHERE chain_id = $1 ORDER BY attempt`, chainID)
}

// LastAttempt reads the run in which a chain stands, or ended.
func (r Reader) LastAttempt(ctx context.Context, chainID string) (run.Run, error) {
	return doc[run.Run](ctx, r, "run "+chainID, `SELECT doc FROM runs WHERE chain_id = $1 ORDER BY attempt DESC LIMIT 1`, chainID)
}

// Holder reads the open run whose turn it is in a space.
func (r Reader) Holder(ctx context.Context, spaceID string) (run.Run, error) {
	return doc[run.Run](ctx, r, "open run", `SELECT doc FROM runs WHERE space_id = $1 AND open AND spawned_by = '' ORDER BY turn LIMIT 1`, spaceID)
}

// Subagents lists all the attempts of the subagents that a run has spawned, oldest first.
func (r Reader) Subagents(ctx context.Context, runID string) ([]run.Run, error) {
	return docs[run.Run](ctx, r, `SELECT doc FROM runs WHERE spawned_by = $1 ORDER BY created_at, id`, runID)
}

// OpenSubagents is Subagents for those that have not closed.
func (r Reader) OpenSubagents(ctx context.Context, runID string) ([]run.Run, error) {
	return docs[run.Run](ctx, r, `SELECT doc FROM runs WHERE spawned_by = $1 AND open`, runID)
}

// Woken counts the runs that have followed by themselves from one that a human asked for.
func (r Reader) Woken(ctx context.Context, root string) (n int, err error) {
	if root != "" {
		err = r.db.QueryRowContext(ctx, `SELECT COUNT(*) FROM runs WHERE root = $1`, root).Scan(&n)
	}
	return n, err
}

// Ahead reads the nearest top run before a turn in a space, if there is one: of those that are open, or else of those that launched an agent.
func (r Reader) Ahead(ctx context.Context, spaceID string, turn int64, open bool) ([]run.Run, error) {
	condition := "journal_offset > 0"
	if open {
		condition = "open"
	}
	return docs[run.Run](ctx, r, `SELECT doc FROM runs WHERE space_id = $1 AND turn < $2 AND spawned_by = '' AND `+condition+` ORDER BY turn DESC, attempt DESC LIMIT 1`, spaceID, turn)
}

// OpenRuns lists every run that is pending or running.
func (r Reader) OpenRuns(ctx context.Context) ([]run.Run, error) {
	return docs[run.Run](ctx, r, `SELECT doc FROM runs WHERE open ORDER BY space_id, turn`)
}

// RunFilter selects runs. A zero field selects all.
type RunFilter struct {
	WorkspaceID string
	Status      run.Status
	Family      run.Family
	AgentID     string
	SpaceID     string
	Since       time.Time
	Limit       int
	// VisibleTo leaves out the runs in spaces that are hidden from this user.
	VisibleTo string
}

// Runs lists runs, newest first.
func (r Reader) Runs(ctx context.Context, f RunFilter) ([]run.Run, error) {
	var w where
	w.add(f.WorkspaceID != "", "workspace_id = ?", f.WorkspaceID)
	w.add(f.Status != "", "status = ?", f.Status)
	w.add(f.Family != "", "family = ?", f.Family)
	w.add(f.AgentID != "", "agent_id = ?", f.AgentID)
	w.add(f.SpaceID != "", "space_id = ?", f.SpaceID)
	w.add(isMember(f.VisibleTo), "EXISTS (SELECT 1 FROM spaces WHERE spaces.id = space_id AND "+spaceVisibleTo+")", f.VisibleTo)
	w.add(!f.Since.IsZero(), "created_at >= ?", f.Since.UnixMicro())
	return docs[run.Run](ctx, r, fmt.Sprintf(`SELECT doc FROM runs %s ORDER BY created_at DESC, attempt DESC LIMIT %d`, &w, f.Limit), w.args...)
}

// AddRun stores a new, pending run.
func (tx *Tx) AddRun(ctx context.Context, r run.Run) error {
	tx.touch(r.WorkspaceID)
	return tx.exec(ctx, `INSERT INTO runs (id, workspace_id, space_id, agent_id, spawned_by, chain_id, turn, attempt, open, status, family, created_at, root, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, TRUE, $9, '', $10, $11, $12)`,
		r.ID, r.WorkspaceID, r.SpaceID, r.AgentID, r.SpawnedBy, r.ChainID, r.Turn, r.Attempt, r.Status, r.CreatedAt.UnixMicro(), r.Root, jsonOf(&r))
}

// LockRun reads a run, and keeps other transactions from changing it until this one ends.
// The runs above a subagent are locked before it, so that all who touch a family take its locks in one order.
func (tx *Tx) LockRun(ctx context.Context, id string) (run.Run, error) {
	r, err := tx.Run(ctx, id)
	if !tx.postgres {
		return r, err
	}
	for _, id := range slices.Concat(r.Terms.Ancestors, []string{id}) {
		if err == nil {
			r, err = doc[run.Run](ctx, tx.Reader, "run "+id, `SELECT doc FROM runs WHERE id = $1`+tx.forUpdate(), id)
		}
	}
	return r, err
}

// PutRun writes back a locked run.
func (tx *Tx) PutRun(ctx context.Context, r run.Run) error {
	tx.touch(r.WorkspaceID)
	tx.Notify(RunTopic(r.ID))
	if r.Closed() {
		tx.Notify(Room)
	}
	if r.Subagent() {
		tx.Notify(SubagentsTopic(r.SpawnedBy))
	}
	return tx.exec(ctx, `UPDATE runs SET open = $2, status = $3, family = $4, placed = $5, doc = $6 WHERE id = $1`,
		r.ID, !r.Closed(), r.Status, r.ErrorFamily, r.Placed, jsonOver(ctx, tx, &r, `runs WHERE id = $1`, r.ID))
}

// UpdateRun applies change to a run that is still open, and returns the run. A closed run stays as it is.
func (tx *Tx) UpdateRun(ctx context.Context, id string, change func(*run.Run)) (run.Run, error) {
	r, err := tx.LockRun(ctx, id)
	if err != nil || r.Closed() {
		return r, err
	}
	change(&r)
	return r, tx.PutRun(ctx, r)
}

// UpdateRun is Tx.UpdateRun in a transaction of its own.
func (s *Store) UpdateRun(ctx context.Context, id string, change func(*run.Run)) (r run.Run, err error) {
	err = s.Write(ctx, func(tx *Tx) (err error) {
		r, err = tx.UpdateRun(ctx, id, change)
		return err
	})
	return r, err
}

// Prompt reads what a run was given.
func (r Reader) Prompt(ctx context.Context, runID string) (run.Prompt, error) {
	return doc[run.Prompt](ctx, r, "the prompt of run "+run.ShortID(runID), `SELECT doc FROM prompts WHERE run_id = $1`, runID)
}

// PutPrompt records what a run is given.
func (tx *Tx) PutPrompt(ctx context.Context, runID string, prompt run.Prompt) error {
	return tx.exec(ctx, `INSERT INTO prompts (run_id, doc) VALUES ($1, $2)
		ON CONFLICT (run_id) DO UPDATE SET doc = excluded.doc`, runID, jsonOver(ctx, tx, &prompt, `prompts WHERE run_id = $1`, runID))
}
