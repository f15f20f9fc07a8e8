package e2e

import (
	"database/sql"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// TestUpgradeOfSeveralHosts runs the server of format 1, which drops the fields that it does not know, beside today's.
func TestUpgradeOfSeveralHosts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: upgradeScript, postgres: true, unstarted: true})
	shared := append(startCluster(w), "DISPATCH_SECRET=shared by all", "DISPATCH_HOST_GRACE=5s", "DISPATCH_POOL=0")
	w.env, w.serverEnv = slices.Concat(w.env, shared), slices.Concat(w.serverEnv, shared)
	old := w.host("behind").released(releases[0])
	refusesToStart := func(p programs, want string) {
		server := p.command(filepath.Join(p.bin, "dispatchd"))
		server.Env = p.serverEnv
		if o := p.launch(server)(); o.status == 0 || !strings.Contains(o.stderr, want) {
			t.Fatalf("the server gave %+v, want a refusal with %q", o, want)
		}
	}

	old.cli("up")
	refusesToStart(w.current(), "runs on behind: stop the server on every host")
	first := old.finish("CASE-left", "--space", "kept")

	// A frozen host cannot be told from one that has stopped.
	frozen, _ := old.home.Server()
	w.check(syscall.Kill(frozen.PID, syscall.SIGSTOP))
	t.Cleanup(func() {
		if server, up := old.home.Server(); up {
			_ = syscall.Kill(server.PID, syscall.SIGCONT) // so that it can be stopped
		}
	})
	w.start()
	db := w.openDatabase()
	_, err := db.Exec(`SET dispatch.format = 3;
		UPDATE spaces SET doc = jsonb_set(doc::jsonb || '{"future": 1}', '{repos,0,future}', '2')::text;
		UPDATE hosts SET doc = (doc::jsonb || '{"future": 3}')::text`)
	w.check(err)
	expectFutureFields := func(when string) {
		var got string
		w.check(db.QueryRow(`SELECT concat(s.doc::jsonb->'future', s.doc::jsonb#>'{repos,0,future}', h.doc::jsonb->'future')
			FROM spaces s, hosts h WHERE s.name = 'kept' AND h.name = 'behind'`).Scan(&got))
		if got != "123" {
			t.Errorf("%s, the newer fields are %q, want 123", when, got)
		}
	}

	w.check(syscall.Kill(frozen.PID, syscall.SIGCONT))
	for _, args := range [][]string{{"run", "--detach", "--space", "kept", "CASE-tick"}, {"hosts", "drain", "behind"}} {
		if o := old.launch(old.command(filepath.Join(old.bin, "dispatch"), args...))(); o.status == 0 {
			t.Errorf("the old host carried out %q", args)
		}
	}
	old.mentions("the old host's log", old.serverLog(), "upgrade Dispatch on this host")
	old.cli("down")
	expectFutureFields("after the old host came back")
	refusesToStart(old, "upgrade Dispatch")

	// Today's host reads the archive that the old one made, and is itself older than whatever wrote those fields.
	w.mentions("the old host's work", w.dispatch("diff", first), "+left")
	old.start()
	next := w.current().finish("CASE-join", "--space", "kept")
	if joined := w.current().fetchFile(next, "next", "joined"); joined != "left" {
		t.Errorf("the space's next run found %q", joined)
	}
	expectFutureFields("after today's hosts rewrote the rows")
}

// openDatabase connects to the world's PostgreSQL database.
func (w *world) openDatabase() *sql.DB {
	var address string
	for _, variable := range w.env {
		if value, ok := strings.CutPrefix(variable, "DISPATCH_DATABASE_URL="); ok {
			address = value
		}
	}
	db, err := sql.Open("postgres", address)
	w.check(err)
	w.t.Cleanup(func() { _ = db.Close() })
	return db
}
