package janitor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/control"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOnlySavedAndIdleTreesAreDropped(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	db, trees := must(store.OpenSQLite(ctx, filepath.Join(dir, "db"))), must(worktree.Open(dir, "copy", nil))
	t.Cleanup(func() { _, _ = db.Close(), trees.Close() })
	service := control.Connect(&runs.Service{DB: db, Catalog: must(catalog.Load("", nil)), Keys: must(keyring.New(db, func(string) string { return "" }, "secret")), Host: "here"}).Runs
	names := map[string]string{}
	for _, name := range []string{"idle", "never run", "deleted elsewhere", "live", "taken over", "last save failed", "next save fails"} {
		space := must(service.OpenSpace(ctx, run.Request{Space: name}))
		if name != "never run" {
			r := must(service.Accept(ctx, run.Request{Prompt: "Work", Space: name}, runs.Caller{Name: "ada", Unattended: true}))
			must(db.UpdateRun(ctx, r.ID, func(r *run.Run) {
				if r.Host = "here"; name == "last save failed" {
					r.SaveError = "no room"
				}
			}))
			if name != "live" {
				must(service.Finalize(ctx, runs.Closure{RunID: r.ID, Ending: run.Ending{Spoke: true}}))
			}
		}
		if space.Host, space.Deleted = "here", name == "deleted elsewhere"; name == "taken over" {
			space.TakeOver = &run.TakeOver{}
		}
		names[space.ID] = name
		if err := errors.Join(db.Write(ctx, func(tx *store.Tx) error { return tx.PutSpace(ctx, space) }), os.Mkdir(filepath.Join(dir, "spaces", space.ID), 0o700)); err != nil {
			t.Fatal(err)
		}
	}

	var saved, kept []string
	j := Janitor{Runs: service, Trees: trees, Save: func(_ context.Context, spaceID string) error {
		if names[spaceID] == "next save fails" {
			return errors.New("no room")
		}
		saved = append(saved, names[spaceID])
		return nil
	}}
	if err := j.dropIdleTrees(ctx, time.Now().Add(time.Hour)); err == nil || !strings.Contains(err.Error(), "next save fails keeps its worktrees") {
		t.Errorf("the sweep gave %v", err)
	}
	for _, id := range must(trees.Spaces()) {
		kept = append(kept, names[id])
	}
	slices.Sort(saved)
	slices.Sort(kept)
	if !slices.Equal(saved, []string{"deleted elsewhere", "idle", "never run"}) || !slices.Equal(kept, []string{"last save failed", "live", "next save fails", "taken over"}) {
		t.Errorf("it saved %q, and kept %q", saved, kept)
	}
}
