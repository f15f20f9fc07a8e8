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
	return queryDoc[run.Run](ctx, r, "run "+id, `SELECT doc FROM runs WHERE id = $1`, id)
}

// FindRun reads a run by its id, or the start of it.
func (r Reader) FindRun(ctx context.Context, prefix string) (run.Run, error) {
	return queryByPrefix[run.Run](ctx, r, "run", "runs", prefix)
}

// Chain lists a chain's attempts in order. A chain is a run together with the automatic recoveries that follow it.
func (r Reader) Chain(ctx context.Context, chainID string) ([]run.Run, error) {
	return queryDocs[run.Run](ctx, r, "list a chain's attempts",
		`SELECT doc FROM runs WHERE chain_id = $1 ORDER BY attempt`, chainID)
}

// LastAttempt reads a chain's latest run: the one that is open, or else the one with which the chain ended.
func (r Reader) LastAttempt(ctx context.Context, chainID string) (run.Run, error) {
	return queryDoc[run.Run](ctx, r, "run "+chainID, `SELECT doc FROM runs WHERE chain_id = $1 ORDER BY attempt DESC LIMIT 1`, chainID)
}

// FirstInQueue reads the open run that is first in a space's queue, and so has the space or is next to get it.
func (r Reader) FirstInQueue(ctx context.Context, spaceID string) (run.Run, error) {
	return queryDoc[run.Run](ctx, r, "open run", `SELECT doc FROM runs WHERE space_id = $1 AND open AND spawned_by = '' ORDER BY turn LIMIT 1`, spaceID)
}

// Subagents lists all the attempts of the subagents that a run has spawned, oldest first.
func (r Reader) Subagents(ctx context.Context, runID string) ([]run.Run, error) {
	return queryDocs[run.Run](ctx, r, "list the subagents",
		`SELECT doc FROM runs WHERE spawned_by = $1 ORDER BY created_at, id`, runID)
}

// OpenSubagents lists the subagents of a run that have not closed.
func (r Reader) OpenSubagents(ctx context.Context, runID string) ([]run.Run, error) {
	return queryDocs[run.Run](ctx, r, "list the open subagents",
		`SELECT doc FROM runs WHERE spawned_by = $1 AND open`, runID)
}

// CountAutomaticRuns counts the automatic runs that have followed, directly or not, from the chain that a person started. An empty rootChainID has none.
func (r Reader) CountAutomaticRuns(ctx context.Context, rootChainID string) (int, error) {
	if rootChainID == "" {
		return 0, nil
	}
	return queryValue[int](ctx, r, "count the automatic runs", `SELECT COUNT(*) FROM runs WHERE root = $1`, rootChainID)
}

// LastProvisioned reads the latest run, other than a subagent, that was given a space's worktrees.
func (r Reader) LastProvisioned(ctx context.Context, spaceID string) (last run.Run, found bool, err error) {
	return r.LastRun(ctx, spaceID, func(candidate run.Run) bool { return candidate.Host != "" })
}

// Ahead reads the nearest run before a turn in a space, as a list of one or none. Subagents do not count.
// If open is set it looks among the open runs, and otherwise among those that have launched an agent.
func (r Reader) Ahead(ctx context.Context, spaceID string, turn int64, open bool) ([]run.Run, error) {
	condition := "journal_offset > 0"
	if open {
		condition = "open"
	}
	return queryDocs[run.Run](ctx, r, "read the run ahead",
		`SELECT doc FROM runs WHERE space_id = $1 AND turn < $2 AND spawned_by = '' AND `+condition+` ORDER BY turn DESC, attempt DESC LIMIT 1`, spaceID, turn)
}

// OpenRuns lists every run that is pending or running.
func (r Reader) OpenRuns(ctx context.Context) ([]run.Run, error) {
	return queryDocs[run.Run](ctx, r, "list the open runs",
		`SELECT doc FROM runs WHERE open ORDER BY space_id, turn`)
}

// RunFilter selects runs. A field that is zero selects all of them, except for Limit, which must be set.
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
	// Words selects by what lists show about a run.
	Words run.StatusFilter
}

// Runs lists runs, newest first.
func (r Reader) Runs(ctx context.Context, filter RunFilter) ([]run.Run, error) {
	if !filter.Words.IsOnlyStatus() {
		return r.matchingRuns(ctx, filter)
	}
	w := filter.where()
	return queryDocs[run.Run](ctx, r, "list the runs",
		fmt.Sprintf(`SELECT doc FROM runs %s ORDER BY created_at DESC, attempt DESC LIMIT %d`, w, filter.Limit), w.args...)
}

// where returns the conditions of the filter that columns can decide.
func (filter RunFilter) where() *where {
	w := &where{}
	w.addIf(filter.WorkspaceID != "", "workspace_id = ?", filter.WorkspaceID)
	w.addIf(filter.Status != "", "status = ?", filter.Status)
	w.addIf(filter.Words.Status() != "", "status = ?", filter.Words.Status())
	w.addIf(filter.Family != "", "family = ?", filter.Family)
	w.addIf(filter.AgentID != "", "agent_id = ?", filter.AgentID)
	w.addIf(filter.SpaceID != "", "space_id = ?", filter.SpaceID)
	w.addIf(isMember(filter.VisibleTo), "EXISTS (SELECT 1 FROM spaces WHERE spaces.id = space_id AND "+spaceVisibleTo+")", filter.VisibleTo)
	w.addIf(!filter.Since.IsZero(), "created_at >= ?", filter.Since.UnixMicro())
	return w
}

// AddRun stores a new, pending run.
func (tx *Tx) AddRun(ctx context.Context, r run.Run) error {
	tx.notifyWorkspace(r.WorkspaceID)
	return tx.execute(ctx, "store the new run",
		`INSERT INTO runs (id, workspace_id, space_id, agent_id, spawned_by, chain_id, turn, attempt, open, status, family, created_at, root, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, TRUE, $9, '', $10, $11, $12)`,
		r.ID, r.WorkspaceID, r.SpaceID, r.AgentID, r.SpawnedBy, r.ChainID, r.Turn, r.Attempt, r.Status, r.CreatedAt.UnixMicro(), r.Root, jsonOf(&r))
}

// LockRun reads a run, and keeps other transactions from changing it until this one ends.
// For a subagent it first locks the ancestors, from the top down. All transactions take them in that order, so they cannot deadlock.
func (tx *Tx) LockRun(ctx context.Context, id string) (run.Run, error) {
	r, err := tx.Run(ctx, id)
	if err != nil {
		return r, err
	}
	if !tx.postgres {
		return r, nil
	}
	for _, lockID := range slices.Concat(r.Terms.Ancestors, []string{id}) {
		r, err = queryDoc[run.Run](ctx, tx.Reader, "run "+lockID, `SELECT doc FROM runs WHERE id = $1`+tx.forUpdate(), lockID)
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

// PutRun replaces a locked run.
func (tx *Tx) PutRun(ctx context.Context, r run.Run) error {
	tx.notifyWorkspace(r.WorkspaceID)
	tx.Notify(RunTopic(r.ID))
	if r.Closed() {
		tx.Notify(Room)
	}
	if r.Subagent() {
		tx.Notify(SubagentsTopic(r.SpawnedBy))
	}
	return tx.execute(ctx, "update the run",
		`UPDATE runs SET open = $2, status = $3, family = $4, placed = $5, doc = $6 WHERE id = $1`,
		r.ID, !r.Closed(), r.Status, r.ErrorFamily, r.Placed, jsonOver(ctx, tx, &r, `runs WHERE id = $1`, r.ID))
}

// UpdateRun locks a run, applies change, stores the run and returns it. A closed run is returned unchanged.
func (tx *Tx) UpdateRun(ctx context.Context, id string, change func(*run.Run)) (run.Run, error) {
	r, err := tx.LockRun(ctx, id)
	if err != nil {
		return r, err
	}
	if r.Closed() {
		return r, nil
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

// Prompt reads the prompt with which a run was started.
func (r Reader) Prompt(ctx context.Context, runID string) (run.Prompt, error) {
	return queryDoc[run.Prompt](ctx, r, "the prompt of run "+run.ShortID(runID), `SELECT doc FROM prompts WHERE run_id = $1`, runID)
}

// PutPrompt records the prompt with which a run is started.
func (tx *Tx) PutPrompt(ctx context.Context, runID string, prompt run.Prompt) error {
	return tx.execute(ctx, "store the prompt",
		`INSERT INTO prompts (run_id, doc) VALUES ($1, $2)
		ON CONFLICT (run_id) DO UPDATE SET doc = excluded.doc`, runID, jsonOver(ctx, tx, &prompt, `prompts WHERE run_id = $1`, runID))
}
