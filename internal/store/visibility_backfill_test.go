package store

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

func TestSpacesStoredWithoutAMakerGetTheSafeAnswer(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "db")
	db := must(OpenSQLite(ctx, path))
	workspace := must(db.Workspace(ctx, DefaultWorkspace))
	workspace.Repos = []team.LinkedRepo{{Name: "app", Source: run.Source{Location: "/app"}}}
	cases := []struct {
		name, repo, dependsOn, maker string
		private                      bool
	}{
		{name: "linked", repo: "/app", maker: "bob"},
		{name: "unlinked", repo: "/diary", maker: run.Owner, private: true},
		{name: "dependent", repo: "/app", dependsOn: "unlinked", maker: run.Owner, private: true},
		{name: "indirect", repo: "/app", dependsOn: "dependent", maker: run.Owner, private: true},
	}
	err := db.Write(ctx, func(tx *Tx) error {
		steps := []error{tx.PutWorkspace(ctx, workspace)}
		for _, c := range cases {
			space := run.Space{ID: c.name, WorkspaceID: workspace.ID, Name: c.name, Repos: []run.Source{{Location: c.repo}}}
			steps = append(steps,
				tx.execute(ctx, "prepare the test",
					`INSERT INTO spaces (id, workspace_id, name, first_repo, updated_at, doc) VALUES ($1, $2, $1, '', 0, $3)`, c.name, workspace.ID, jsonOf(&space)),
				tx.AddRun(ctx, run.Run{Log: run.Log{ID: c.name, WorkspaceID: workspace.ID, SpaceID: c.name, ActingUserID: "bob"}}),
				Tickets.Put(ctx, tx, automation.Ticket{ID: c.name, WorkspaceID: workspace.ID, SpaceID: c.name}),
				tx.AddDependency(ctx, c.name, c.dependsOn),
			)
		}
		return errors.Join(steps...)
	})
	if err != nil {
		t.Fatal(err)
	}
	if seen := must(db.Spaces(ctx, workspace.ID, "bob", "", 10)); len(seen) != 0 {
		t.Errorf("before a server has decided, a member sees %+v", seen)
	}
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}

	db = must(OpenSQLite(ctx, path))
	defer db.Close()
	for _, c := range cases {
		if space := must(db.Space(ctx, c.name)); space.MakerID != c.maker || space.Private != c.private {
			t.Errorf("%s: got the maker %q and private %t", c.name, space.MakerID, space.Private)
		}
	}
}
