package e2e

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestDeletingSpacesAndTheirWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{postgres: true, script: "scenes: [{steps: [{shell: echo regretted > made}]}]"})
	count := func(pattern string) int {
		found, err := filepath.Glob(w.home.Path(pattern))
		w.check(err)
		return len(found)
	}

	// The setup command never ends, and holds the space's files for as long as it runs.
	opening := w.launch(w.command("dispatch", "space", "new", "slow", "--include-changes", "--setup", "touch began; sleep 1000"))
	w.eventually("the setup command", func() bool { return count("spaces/*/work/app/began") == 1 })
	w.dispatch("space", "rm", "--purge", "slow")
	opening()

	var logs []run.Log
	for range 2 {
		l := w.run("Write", "--space", "twice")
		w.delivered(l)
		w.dispatch("space", "rm", "twice")
		logs = append(logs, l)
	}
	if o := w.try("space", "rm", "--purge", "twice"); o.status != 2 || !strings.Contains(o.stderr, logs[0].SpaceID) {
		t.Errorf("a name that two deleted spaces had gave %+v", o)
	}
	w.dispatch("space", "rm", "--purge", logs[0].SpaceID)
	for _, verb := range []string{"diff", "fetch"} {
		if o := w.try(verb, logs[0].ID); o.status != 2 || !strings.Contains(o.stderr, "was deleted") {
			t.Errorf("%s of deleted work gave %+v", verb, o)
		}
	}
	if got := w.fetched(logs[1].ID, "made"); got != "regretted" {
		t.Errorf("the other space's work holds %q", got)
	}

	w.dispatch("space", "rm", "--purge", "twice")
	if left := count("spaces/*") + count("saved/*/*") + count("mirrors/*"); left > 0 {
		t.Errorf("%d folders and saves are left", left)
	}
	for _, pair := range w.env {
		if url, found := strings.CutPrefix(pair, "DISPATCH_DATABASE_URL="); found {
			db, err := sql.Open("postgres", url)
			w.check(err)
			var parcels int
			w.check(db.QueryRowContext(w.context(), "SELECT COUNT(*) FROM parcels").Scan(&parcels))
			w.check(db.Close())
			if parcels > 0 {
				t.Errorf("%d parcels are left", parcels)
			}
		}
	}
}

func TestConsoleDeletesASpaceAndThenItsWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: "scenes: [{steps: [{shell: echo regretted > made}]}]"})
	l := w.run("Write")
	b := w.newTab()
	b.open(w.dispatch("ui"))
	b.sees("h1", "Overview")

	b.visit("spaces/" + l.SpaceID)
	b.click(".heading button", "Delete")
	b.photograph("delete-space")
	b.click("dialog button", "Delete the space")
	b.sees(".toast", "Its saved work stays")

	b.visit("runs/" + l.ID)
	b.click(".tab", "Diff")
	b.click(".note button", "Delete saved work")
	b.click("dialog button", "Delete for good")
	b.sees(".toast", "and its saved work")
	b.visit("runs/" + l.ID)
	b.click(".tab", "Diff")
	b.sees(".empty", "was deleted")
}
