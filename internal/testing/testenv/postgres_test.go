//go:build unix

package testenv

import (
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"testing"
)

func TestPostgresKeepsItsDataAcrossAKill(t *testing.T) {
	var server *PostgresServer
	t.Cleanup(func() {
		if server == nil {
			return
		}
		if _, err := os.Stat(server.dir); !errors.Is(err, fs.ErrNotExist) || server.running() {
			t.Errorf("the server or its folder outlived the test: %v", err)
		}
	})
	server = Postgres(t)
	db, err := sql.Open("postgres", server.NewDatabase(t))
	check(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE kept AS SELECT 7 AS n`)
	check(t, err)

	server.Kill()
	if db.Ping() == nil {
		t.Fatal("an open connection survived the kill")
	}
	server.Start(t)
	var n int
	if err := db.QueryRow(`SELECT n FROM kept`).Scan(&n); err != nil || n != 7 {
		t.Fatalf("after the restart: %d, %v", n, err)
	}
}
