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

// snapshot copies both databases as they were at one instant, which a server takes as it would a crash.
// Writers to ours wait only while the two reads begin.
func snapshot(ctx context.Context, from, to home.Dir) error {
	freeze, err := begin(ctx, from.Path(ourDatabase), "BEGIN IMMEDIATE")
	if err != nil {
		return err
	}
	defer freeze.close()
	reads := map[string]transaction{}
	for _, name := range []string{ourDatabase, temporalDatabase} {
		read, err := begin(ctx, from.Path(name), "BEGIN; SELECT COUNT(*) FROM sqlite_schema")
		if err != nil {
			return err
		}
		defer read.close()
		reads[name] = read
	}
	freeze.close()
	for name, read := range reads {
		if err := read.copyTo(to.Path(name)); err != nil {
			return fmt.Errorf("copy %s: %w", name, err)
		}
	}
	return nil
}

// transaction changes nothing, and lasts until it is closed.
type transaction struct {
	db   *sql.DB
	conn *sql.Conn
}

func begin(ctx context.Context, path, statements string) (t transaction, err error) {
	if t.db, err = sql.Open("sqlite", store.SQLiteURL(path, "mode=rw&_pragma=busy_timeout(30000)")); err != nil {
		return t, err
	}
	if t.conn, err = t.db.Conn(ctx); err == nil {
		_, err = t.conn.ExecContext(ctx, statements)
	}
	if err != nil {
		t.close()
		return t, fmt.Errorf("read %s: %w", path, err)
	}
	return t, nil
}

// close can be repeated.
func (t transaction) close() {
	if t.conn != nil {
		_ = t.conn.Close()
	}
	_ = t.db.Close()
}

func (t transaction) copyTo(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return t.conn.Raw(func(conn any) error {
		copying, err := conn.(interface {
			NewBackup(string) (*sqlite.Backup, error)
		}).NewBackup(store.SQLiteURL(path, ""))
		if err != nil {
			return err
		}
		_, err = copying.Step(-1)
		return errors.Join(err, copying.Finish())
	})
}
