package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"modernc.org/sqlite"

	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
)

// snapshot copies both databases as they were at one instant. A server that starts from the copies sees the same as after a crash.
//
// It takes the write lock of Dispatch's database, begins a read of each database, and releases the lock. Each read then sees
// a fixed state for as long as the copying takes, and the server's writers have only waited for the two reads to begin.
func snapshot(ctx context.Context, from, to home.Dir) error {
	writeLock, err := begin(ctx, from.Path(dispatchDatabase), "BEGIN IMMEDIATE")
	if err != nil {
		return err
	}
	defer writeLock.close()
	reads := map[string]transaction{}
	for _, name := range []string{dispatchDatabase, temporalDatabase} {
		// SQLite fixes what a transaction sees at its first read, and not at BEGIN.
		read, err := begin(ctx, from.Path(name), "BEGIN; SELECT COUNT(*) FROM sqlite_schema")
		if err != nil {
			return err
		}
		defer read.close()
		reads[name] = read
	}
	writeLock.close()

	for name, read := range reads {
		if err := read.copyTo(to.Path(name)); err != nil {
			return fmt.Errorf("copy %s: %w", name, err)
		}
	}
	return nil
}

// transaction is an open transaction on a connection of its own. It changes nothing, and lasts until it is closed.
type transaction struct {
	db   *sql.DB
	conn *sql.Conn
}

// begin opens the SQLite database at path, and runs the statements that start a transaction.
func begin(ctx context.Context, path, statements string) (transaction, error) {
	db, err := sql.Open("sqlite", store.SQLiteURL(path, "mode=rw&_pragma=busy_timeout(30000)"))
	if err != nil {
		return transaction{}, fmt.Errorf("read %s: %w", path, err)
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		_ = db.Close()
		return transaction{}, fmt.Errorf("read %s: %w", path, err)
	}
	tx := transaction{db: db, conn: conn}
	if _, err := conn.ExecContext(ctx, statements); err != nil {
		tx.close()
		return transaction{}, fmt.Errorf("read %s: %w", path, err)
	}
	return tx, nil
}

// close ends the transaction. It may be called more than once.
func (t transaction) close() {
	_ = t.conn.Close()
	_ = t.db.Close()
}

// onlineBackup is the part of the SQLite driver's connection that gives access to SQLite's backup API.
type onlineBackup interface {
	NewBackup(destination string) (*sqlite.Backup, error)
}

// copyTo writes the database, as the transaction sees it, to a new file.
func (t transaction) copyTo(path string) error {
	const allPages = -1
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return t.conn.Raw(func(conn any) error {
		backup, err := conn.(onlineBackup).NewBackup(store.SQLiteURL(path, ""))
		if err != nil {
			return err
		}
		_, err = backup.Step(allPages)
		return errors.Join(err, backup.Finish())
	})
}
