package keyring

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

func TestAVariableThatTheServerLacksIsNamed(t *testing.T) {
	ctx := t.Context()
	db, err := store.OpenSQLite(ctx, filepath.Join(t.TempDir(), "db"))
	check(t, err)
	defer db.Close()
	server := map[string]string{"ANTHROPIC_API_KEY": "the server's own", "TEAM_KEY": "the team's", "DB_PASSWORD": "marker"}
	keys, err := New(db, func(name string) string { return server[name] }, "secret")
	check(t, err)
	settings := team.AdapterSettings{Env: map[string]string{"TZ": "UTC", "PGPASSWORD": "$DB_PASSWORD", "ANTHROPIC_API_KEY": "$TEAM_KEY"}}
	workspace := team.Workspace{ID: "w", Name: "w", Adapters: map[run.Adapter]team.AdapterSettings{run.Builtin: settings}}
	check(t, db.Write(ctx, func(tx *store.Tx) error { return tx.PutWorkspace(ctx, workspace) }))
	var r run.Run
	r.WorkspaceID, r.ChainID, r.Adapter, r.Model = "w", "chain", run.Builtin, "anthropic/model"

	env, secrets, err := keys.Environment(run.Builtin, settings)
	check(t, err)
	if !slices.Equal(env, []string{"PGPASSWORD=marker", "TZ=UTC"}) || !slices.Equal(secrets, []string{"marker"}) {
		t.Errorf("got the variables %q and the secrets %q", env, secrets)
	}
	resolved, err := keys.Resolve(ctx, db.Reader, r)
	check(t, err)

	for _, name := range []string{"DB_PASSWORD", "TEAM_KEY"} {
		delete(server, name)
		if _, err := keys.Resolve(ctx, db.Reader, r); err == nil || !strings.Contains(err.Error(), "$"+name) {
			t.Errorf("a new run without %s: got %v", name, err)
		}
	}
	if _, _, err := keys.Environment(run.Builtin, settings); err == nil || !strings.Contains(err.Error(), "$DB_PASSWORD") {
		t.Errorf("a launch without DB_PASSWORD: got %v", err)
	}

	check(t, db.Write(ctx, func(tx *store.Tx) error { return keys.Hold(ctx, tx, r.ChainID, resolved) }))
	resolved, err = keys.Resolve(ctx, db.Reader, r)
	check(t, err)
	if key := resolved[0]; key.Key != "the team's" {
		t.Errorf("after a restart the chain has the key %q, want the one that it started with", key.Key)
	}
}
