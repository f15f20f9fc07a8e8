package store

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestPreparedStatementsAreReusedSafely(t *testing.T) {
	db := openSQLitePool(SQLiteURL(filepath.Join(t.TempDir(), "test.db"), ""))
	defer db.Close()
	tx := must(db.BeginTx(t.Context(), nil))
	defer func() { _ = tx.Rollback() }()
	must(tx.Exec(`CREATE TABLE numbers (n INTEGER PRIMARY KEY); INSERT INTO numbers VALUES (1)`))

	const insert = `INSERT INTO numbers VALUES ($1)`
	must(tx.Exec(insert, 2))
	if _, err := tx.Exec(insert, 2); err == nil {
		t.Error("a key was inserted twice")
	}
	must(tx.Exec(insert, 3))

	// The query runs inside itself, and enough others run meanwhile to empty the connection's store of statements.
	const above = `SELECT n FROM numbers WHERE n > $1 ORDER BY n`
	rows := must(tx.Query(above, -1))
	defer rows.Close()
	var pairs string
	for rows.Next() {
		var n, first int
		if err := rows.Scan(&n); err != nil {
			t.Fatal(err)
		}
		if err := tx.QueryRow(above, n-1).Scan(&first); err != nil {
			t.Fatal(err)
		}
		pairs += fmt.Sprintf("%d=%d ", n, first)
		for i := range maxKeptStatements {
			must(tx.Exec(fmt.Sprint("SELECT ", i)))
		}
	}
	if want := "1=1 2=2 3=3 "; pairs != want || rows.Err() != nil {
		t.Errorf("got %q, want %q: %v", pairs, want, rows.Err())
	}
}
