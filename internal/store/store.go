// Package store keeps everything that Dispatch knows, in SQLite or PostgreSQL.
// One set of queries serves both.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/lib/pq"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	_ "modernc.org/sqlite" // the SQLite driver

	"github.com/dispatch/dispatch/internal/core/automation"
)

//go:embed migrations/*.sql
var migrations embed.FS

// RetryInterval is how long to wait before trying a database that is away again.
const RetryInterval = 500 * time.Millisecond

// ErrNotFound is wrapped by every look-up that finds nothing.
var ErrNotFound = errors.New("not found")

// Store is an open database. Its Reader runs queries outside any transaction.
type Store struct {
	Reader
	readers, writer *sql.DB
	hub             hub
	// listener is nil on SQLite, where only this process writes.
	listener  *listener
	onPublish PublishHook
}

// OpenSQLite opens, and if need be creates, the database in a file.
func OpenSQLite(ctx context.Context, path string) (*Store, error) {
	const options = "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)"
	dsn := SQLiteURL(path, options)
	writer, err := sql.Open("sqlite", dsn)
	if err != nil {
		return nil, err
	}
	readers, err := sql.Open("sqlite", dsn+"&_pragma=query_only(1)")
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	// Writers queue in Go for the one connection, which is fairer and quicker than SQLite's busy loop.
	limit(writer, 1)
	limit(readers, 4)
	s := &Store{Reader: Reader{readers}, readers: readers, writer: writer}
	if err := s.migrate(ctx, goose.DialectSQLite3); err != nil {
		return nil, errors.Join(fmt.Errorf("open the database %s: %w", path, err), s.Close())
	}
	return s, nil
}

// SQLiteURL names a file to the driver. It has no //, after which SQLite would take a Windows drive for a host.
func SQLiteURL(path, options string) string {
	return (&url.URL{Scheme: "file", OmitHost: true, Path: path, RawQuery: options}).String()
}

// OpenPostgres opens the database at a connection URL.
func OpenPostgres(ctx context.Context, address string) (*Store, error) {
	// The driver's own parse error would repeat the URL, password included.
	if u, err := url.Parse(address); err != nil || (u.Scheme != "postgres" && u.Scheme != "postgresql") {
		return nil, errors.New("DISPATCH_DATABASE_URL is not a PostgreSQL URL: write postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded")
	}
	connector, err := pq.NewConnector(address)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(mortal{connector})
	limit(db, 16)
	s := &Store{Reader: Reader{db}, readers: db, writer: db}
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err == nil {
		err = s.migrate(ctx, goose.DialectPostgres, goose.WithSessionLocker(locker))
	}
	if err == nil {
		s.listener, err = listen(address, &s.hub)
	}
	if _, oldHost := errors.AsType[*oldHostError](err); oldHost {
		return nil, errors.Join(err, s.Close())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open PostgreSQL (check DISPATCH_DATABASE_URL, and that the server is up): %w", err), s.Close())
	}
	return s, nil
}

func limit(db *sql.DB, connections int) {
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
}

// Name says which database this is.
func (s *Store) Name() string {
	if s.Shared() {
		return "PostgreSQL"
	}
	return "SQLite"
}

// Ping checks that the database answers.
func (s *Store) Ping(ctx context.Context) error { return s.readers.PingContext(ctx) }

// Close releases the connections.
func (s *Store) Close() error {
	var err error
	if s.listener != nil {
		err = s.listener.close()
	}
	return errors.Join(err, s.readers.Close(), s.writer.Close())
}

// Tx is a write transaction. To stay free of deadlocks, lock a space before any of its runs.
type Tx struct {
	Reader
	tx        *sql.Tx
	postgres  bool
	topics    []Topic
	published []automation.DomainEvent
	after     []func()
}

// AfterCommit has report called once the transaction has committed, and never if it fails.
func (tx *Tx) AfterCommit(report func()) { tx.after = append(tx.after, report) }

// Write runs change in a transaction, and wakes the watchers of what it touched once that has committed.
// Inside Atomically, it shares that transaction.
func (s *Store) Write(ctx context.Context, change func(*Tx) error) error {
	if group := openGroup(ctx); group != nil {
		return group.write(ctx, s, change)
	}
	tx, err := s.begin(ctx)
	if err != nil {
		return err
	}
	defer tx.rollback()
	if err := change(tx); err != nil {
		return err
	}
	return s.commit(ctx, tx)
}

func (s *Store) begin(ctx context.Context) (*Tx, error) {
	raw, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	return &Tx{Reader: Reader{raw}, tx: raw, postgres: s.Shared()}, nil
}

func (tx *Tx) rollback() { _ = tx.tx.Rollback() } // it fails only after a commit

func (s *Store) commit(ctx context.Context, tx *Tx) error {
	if err := s.storePublished(ctx, tx); err != nil {
		return err
	}
	if err := tx.broadcast(ctx); err != nil {
		return err
	}
	if err := tx.tx.Commit(); err != nil {
		return err
	}
	for _, report := range tx.after {
		report()
	}
	s.hub.wake(tx.topics...)
	return nil
}
