package e2e

import (
	"database/sql"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/platform/home"
)

// at returns the same world with another data folder, and no server yet.
func (w *world) at(name string) *world {
	other := w.in(w.t)
	other.home, other.server = home.Dir(filepath.Join(w.dir, name)), nil
	other.api = &client.Client{Home: other.home, User: "ada"}
	variable := []string{"DISPATCH_HOME=" + string(other.home)}
	other.env, other.serverEnv = slices.Concat(w.env, variable), slices.Concat(w.serverEnv, variable)
	w.t.Cleanup(other.end)
	return other
}

func TestARestoredBackupOpensWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: `
scenes:
  - when: CASE-first
    steps: [{shell: echo one > first}]
  - when: CASE-second
    steps: [{shell: cat README.md first > second}]
  - when: CASE-goal
    steps:
      - {text: Nearly there., hold: goal, calls: [{name: complete_goal, arguments: {summary: Reached}}]}
`})
	// Only a stored credential can pay for runs.
	w.env = append(w.env, "ANTHROPIC_API_KEY=")
	store := w.command("dispatch", "credentials", "set", "anthropic", "--base-url", w.modelURL)
	store.Stdin = strings.NewReader(providerKey)
	w.must(store)
	first := w.run("CASE-first")
	events, diff := w.delivered(first), w.dispatch("diff", first.ID)
	w.submit("/goal CASE-goal")
	w.held("CASE-goal")
	segment := get[[]automation.Goal](w, "goals")[0].RunID
	achieved := func(w *world) {
		w.eventually("the goal's end", func() bool { return get[[]automation.Goal](w, "goals")[0].Status != automation.Active })
		if goal := get[[]automation.Goal](w, "goals")[0]; goal.Status != automation.Completed {
			t.Fatalf("the goal is %s: %s", goal.Status, goal.Reason)
		}
	}

	archive := filepath.Join(w.dir, "a backup?.tar.gz")
	w.dispatch("backup", archive)
	if info, err := os.Stat(archive); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the archive is %v: %v", info, err)
	}
	for name := range strings.Lines(w.must(w.command("tar", "-tzf", archive))) {
		if top, _, _ := strings.Cut(name, "/"); slices.Contains([]string{"pool", "trash", "caches", "runs", "spaces"}, top) {
			t.Errorf("the archive holds %s", name)
		}
	}
	w.model.Release("goal")
	w.delivered(w.wait(segment)) // the backup disturbed nothing
	achieved(w)

	restored := w.at("another folder")
	w.refuses("exists already", "backup", archive)
	w.refuses("a server is using", "restore", archive)
	restored.refuses("has no dispatch.db", "backup", archive+"2")
	w.signal(syscall.SIGTERM)
	w.refuses("is not empty", "restore", archive)
	whole, err := os.ReadFile(archive)
	w.check(err)
	for _, size := range []int{0, len(whole) / 2, len(whole) - 1} {
		restored.refuses("cut short", "restore", w.write("cut", string(whole[:size])))
	}
	for database, newer := range map[string]string{
		"dispatch.db":          `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, TRUE)`,
		"temporal/temporal.db": `UPDATE dispatch_schema SET version = '0.99'`,
	} {
		future := w.at("future-" + filepath.Base(database))
		w.check(future.home.Create())
		w.must(w.command("tar", "-xzf", archive, "-C", string(future.home)))
		db, err := sql.Open("sqlite", future.home.Path(database))
		w.check(err)
		_, err = db.Exec(newer)
		w.check(err)
		w.check(db.Close())
		w.must(w.command("tar", "-czf", archive+".future", "-C", string(future.home), "backup.json", "dispatch.db", "temporal"))
		restored.refuses("upgrade Dispatch", "restore", archive+".future")
	}

	w.check(os.Rename(string(w.home), string(w.home)+".gone"))
	restored.dispatch("restore", archive)
	restored.start()
	if l := restored.log(first.ID); !reflect.DeepEqual(l, first) || !reflect.DeepEqual(restored.events(first.ID), events) {
		t.Errorf("the run or its events differ: %+v", l)
	}
	if restored.dispatch("diff", first.ID) != diff || restored.fetched(first.ID, "first") != "one" {
		t.Error("the saved work differs")
	}
	second := restored.run("CASE-second", "--space", first.SpaceID)
	if restored.delivered(second); restored.fetched(second.ID, "second") != "hello\none" {
		t.Error("the space did not go on from its saved work")
	}
	restored.delivered(restored.wait(segment))
	restored.mentions("the lost segment's summary", restored.log(segment).Summary, "restored from a backup")
	achieved(restored)
}
