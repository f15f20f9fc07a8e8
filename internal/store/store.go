// Package store holds Dispatch's queries and migrations. One set of queries serves both SQLite, for a single host,
// and PostgreSQL, for several. The rules for what may change, and when, are in the packages under control and core.
//
// Most tables keep each record as JSON in a column named doc, beside copies of the fields that queries need.
// Reads are methods of Reader, and writes are methods of Tx (tx.go). To wait for a change, watch a Topic (watch.go).
// A call to Temporal that must follow a commit goes through the outbox (outbox.go).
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
)

//go:embed migrations/*.sql
var migrations embed.FS

// RetryInterval is how long to wait before trying again when the database cannot be reached.
const RetryInterval = 500 * time.Millisecond

// ErrNotFound is wrapped by every look-up that finds nothing.
var ErrNotFound = errors.New("not found")

// Store is an open database. Its Reader runs queries outside any transaction.
type Store struct {
	Reader
	// readers and writer are two connection pools on SQLite, and the same one on PostgreSQL.
	readers, writer *sql.DB
	hub             hub
	// listener is nil on SQLite, where only this process writes.
	listener *listener
	// onPublish is nil until OnPublish is called.
	onPublish PublishHook
}

// OpenSQLite opens the database in a file, creating and migrating it as needed.
func OpenSQLite(ctx context.Context, path string) (*Store, error) {
	const options = "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)"
	dsn := SQLiteURL(path, options)
	writer := openSQLitePool(dsn)
	readers := openSQLitePool(dsn + "&_pragma=query_only(1)")
	// Writers queue in Go for the one connection, which is fairer and quicker than SQLite's busy loop.
	setPoolSize(writer, 1)
	setPoolSize(readers, 4)
	s := &Store{Reader: Reader{readers}, readers: readers, writer: writer}
	if err := s.migrate(ctx, goose.DialectSQLite3); err != nil {
		return nil, errors.Join(fmt.Errorf("open the database %s: %w", path, err), s.Close())
	}
	return s, nil
}

// SQLiteURL returns the URL by which the driver opens a file. It leaves out the usual //,
// since SQLite would take a Windows drive letter after that for a host name.
func SQLiteURL(path, options string) string {
	return (&url.URL{Scheme: "file", OmitHost: true, Path: path, RawQuery: options}).String()
}

// OpenPostgres opens and migrates the database at a connection URL.
func OpenPostgres(ctx context.Context, address string) (*Store, error) {
	// This is checked here because the driver's own error would repeat the URL, password included.
	if !isPostgresURL(address) {
		return nil, errors.New("DISPATCH_DATABASE_URL is not a PostgreSQL URL: write postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded")
	}
	connector, err := pq.NewConnector(address)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(sessionConnector{connector})
	setPoolSize(db, 16)
	s := &Store{Reader: Reader{db}, readers: db, writer: db}
	err = s.startPostgres(ctx, address)
	if _, oldHost := errors.AsType[*oldHostError](err); oldHost { // its message names its own remedy
		return nil, errors.Join(err, s.Close())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open PostgreSQL (check DISPATCH_DATABASE_URL, and that the server is up): %w", err), s.Close())
	}
	return s, nil
}

func isPostgresURL(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	return parsed.Scheme == "postgres" || parsed.Scheme == "postgresql"
}

// startPostgres migrates the database, one host at a time, and starts listening for the commits of other hosts.
func (s *Store) startPostgres(ctx context.Context, address string) error {
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300)) // every second, for five minutes
	if err != nil {
		return err
	}
	if err := s.migrate(ctx, goose.DialectPostgres, goose.WithSessionLocker(locker)); err != nil {
		return err
	}
	s.listener, err = listen(address, &s.hub)
	return err
}

func setPoolSize(db *sql.DB, connections int) {
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
}

// Name returns "PostgreSQL" or "SQLite".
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

// Shared reports whether other hosts can use this database.
func (s *Store) Shared() bool { return s.readers == s.writer }
