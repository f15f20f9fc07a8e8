package runs

import (
	"path/filepath"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func TestATakenSpaceNameGetsMoreOfTheID(t *testing.T) {
	ctx := t.Context()
	db, err := store.OpenSQLite(ctx, filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	workspace, err := FindWorkspace(ctx, db.Reader, "")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []run.Space{{ID: "aaaa1111-0", Name: "go-aaaa"}, {ID: "aaaa2222-0", Name: "go-aaaa2222"}} {
		var got run.Space
		err := db.Write(ctx, func(tx *store.Tx) (err error) {
			got, err = addNamedAfter(ctx, tx, run.Space{ID: want.ID, WorkspaceID: workspace.ID}, "Go")
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		if got.Name != want.Name {
			t.Errorf("space %s is called %s, want %s", want.ID, got.Name, want.Name)
		}
	}
}
