package store

import (
	"path/filepath"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

// A server of format 1 knows no phase, and drops it from each run that it rewrites.
func TestARunThatFormat1WroteLastIsReadWithItsPhase(t *testing.T) {
	ctx := t.Context()
	db := must(OpenSQLite(ctx, filepath.Join(t.TempDir(), "db")))
	defer db.Close()
	f := fixture{Store: db, t: t, ctx: ctx}
	f.space = run.Space{ID: "space", WorkspaceID: must(db.Workspace(ctx, "Default")).ID, Name: "Main"}
	f.write(func(tx *Tx) error { return tx.AddSpace(ctx, f.space) })
	id := f.addRun("run")

	for want, doc := range map[run.Phase]string{
		run.PhaseQueued:      `{"status":"pending"}`,
		run.PhasePlaced:      `{"status":"pending","placed":"a"}`,
		run.PhaseProvisioned: `{"status":"pending","placed":"a","host":"a"}`,
		run.PhaseRunning:     `{"status":"running","placed":"a","host":"a","stoppedBy":"ada"}`,
		run.PhaseExited:      `{"status":"running","placed":"a","host":"a","ending":{}}`,
		run.PhaseClosed:      `{"status":"error","placed":"a","host":"a","ending":{}}`,
	} {
		f.write(func(tx *Tx) error {
			return tx.execute(ctx, "prepare the test",
				`UPDATE runs SET doc = $2 WHERE id = $1`, id, doc)
		})
		equal(f, must(db.Run(ctx, id)).Phase, want)
		equal(f, must(db.Chain(ctx, id))[0].Phase, want)
	}
}
