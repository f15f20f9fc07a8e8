package backup

import (
	"context"
	"database/sql"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
)

func TestBothDatabasesAreCopiedAtOneInstant(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	open := func(dir home.Dir) (both []*sql.DB) {
		for _, name := range []string{dispatchDatabase, temporalDatabase} {
			db, err := sql.Open("sqlite", store.SQLiteURL(dir.Path(name), "_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)"))
			check(err)
			t.Cleanup(func() { check(db.Close()) })
			both = append(both, db)
		}
		return both
	}
	source := home.Dir(t.TempDir())
	check(os.Mkdir(source.Path("temporal"), 0o700))
	live := open(source)
	for _, db := range live {
		_, err := db.Exec(`CREATE TABLE counter AS SELECT 0 AS n`)
		check(err)
	}
	// Ours is always level with Temporal's, or one ahead.
	writing, stop := context.WithCancel(t.Context())
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for i := 0; err == nil && writing.Err() == nil; i++ {
			_, err = live[i%2].Exec(`UPDATE counter SET n = n + 1`)
		}
		return err
	})
	defer func() { stop(); check(writer.Wait()) }()
	for range 10 {
		target := home.Dir(t.TempDir())
		check(snapshot(t.Context(), source, target))
		var n [2]int
		for i, db := range open(target) {
			check(db.QueryRow(`SELECT n FROM counter`).Scan(&n[i]))
		}
		if ahead := n[0] - n[1]; ahead != 0 && ahead != 1 {
			t.Errorf("the copies stand at %v", n)
		}
	}
}
