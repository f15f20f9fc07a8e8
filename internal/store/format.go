package store

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/dispatch/dispatch/internal/core/run"
)

// format is the version of the stored data that this program writes. Each PostgreSQL connection declares it,
// and triggers refuse the writes of a program that is too old.
const format = "2"

// formatOneSchema is the last migration of format 1. Its programs erase the fields that they do not know.
const formatOneSchema = 2

// heartbeatWait bounds the wait for a host's next heartbeat, whatever its clock says.
const heartbeatWait = 20 * time.Second

// migrate brings the schema up to date, and refuses one that a newer program has migrated.
func (s *Store) migrate(ctx context.Context, dialect goose.Dialect, options ...goose.ProviderOption) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	otherDatabase := "*_postgres.sql"
	if dialect == goose.DialectPostgres {
		otherDatabase = "*_sqlite.sql"
		if err := s.refuseBesideFormatOne(ctx); err != nil {
			return err
		}
	}
	excluded, err := fs.Glob(files, otherDatabase)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, s.writer, files, append(options, goose.WithExcludeNames(excluded))...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > known {
		return fmt.Errorf("its format is version %d, and this program knows up to %d: upgrade Dispatch", current, known)
	}
	return s.Write(ctx, func(tx *Tx) error { return tx.seed(ctx) })
}

// oldHostError says that a host of format 1 is running, which the migration would shut out.
type oldHostError struct{ hosts []string }

func (e *oldHostError) Error() string {
	return "the database cannot be upgraded while an older Dispatch, which would erase what this one stores, runs on " + strings.Join(e.hosts, ", ") +
		": stop the server on every host, and then start the new ones. Running agents wait, and go on"
}

// refuseBesideFormatOne fails once a host of format 1 gives a heartbeat. One that was killed counts as up for some more seconds,
// and is waited out. One that is only frozen or cut off meets the migration's triggers when it is back.
func (s *Store) refuseBesideFormatOne(ctx context.Context) error {
	firstSeen := map[string]int64{}
	for start := time.Now(); time.Since(start) < heartbeatWait; {
		hosts, err := s.formatOneHosts(ctx)
		if err != nil {
			return fmt.Errorf("look for hosts of an older version: %w", err)
		}
		var up []string
		alive := false
		for _, host := range hosts {
			if !host.Up(time.Now()) {
				continue
			}
			up = append(up, host.Name)
			if _, seen := firstSeen[host.Name]; !seen {
				firstSeen[host.Name] = host.Heartbeats
			}
			alive = alive || host.Heartbeats != firstSeen[host.Name]
		}
		if alive {
			return &oldHostError{up}
		}
		if len(up) == 0 {
			return nil
		}
		select {
		case <-time.After(RetryInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// formatOneHosts lists the hosts of a PostgreSQL database that is still in format 1, and else none.
func (s *Store) formatOneHosts(ctx context.Context) ([]run.Host, error) {
	var exists bool
	err := s.db.QueryRowContext(ctx, `SELECT to_regclass('hosts') IS NOT NULL AND to_regclass('goose_db_version') IS NOT NULL`).Scan(&exists)
	if err != nil {
		return nil, err
	}
	if !exists {
		return nil, nil
	}
	return docs[run.Host](ctx, s.Reader, `SELECT doc FROM hosts WHERE (SELECT MAX(version_id) FROM goose_db_version) <= $1 ORDER BY name`, formatOneSchema)
}
