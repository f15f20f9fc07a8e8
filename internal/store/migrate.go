package store

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/pressly/goose/v3"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// format is the version of the stored data that this program writes. Each PostgreSQL connection declares it,
// and triggers refuse the writes of a program that is too old.
const format = "2"

// formatOneSchema is the number of the last migration of format 1. A program of that format erases the fields that it does not know
// whenever it rewrites a record, so it must not share a database with this one.
const formatOneSchema = 2

// heartbeatWait is the longest that refuseBesideFormatOne watches other hosts. It bounds the wait for one whose clock is far ahead.
const heartbeatWait = 20 * time.Second

// migrate brings the schema up to date, and refuses one that a newer program has migrated.
func (s *Store) migrate(ctx context.Context, dialect goose.Dialect, options ...goose.ProviderOption) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	// Some migrations have one form for each database. Those of the other database are left out.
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
		return fmt.Errorf("migrate the schema: %w", err)
	}
	current, known, err := provider.GetVersions(ctx)
	if err != nil {
		return fmt.Errorf("read the schema's version: %w", err)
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

// refuseBesideFormatOne fails if a host of format 1 is running, which it detects by a new heartbeat.
// A host that was just killed still counts as up for some seconds, so this waits until it sends a heartbeat or counts as away.
// A host that is only frozen or cut off is not detected. When it comes back, the triggers that the migration adds refuse its writes.
func (s *Store) refuseBesideFormatOne(ctx context.Context) error {
	firstSeen := map[string]int64{} // each host's count of heartbeats when it was first seen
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
			if host.Heartbeats != firstSeen[host.Name] {
				alive = true
			}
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

// formatOneHosts lists the hosts of a PostgreSQL database that is still in format 1. For a new or an upgraded database it lists none.
func (s *Store) formatOneHosts(ctx context.Context) ([]run.Host, error) {
	exists, err := queryValue[bool](ctx, s.Reader, "look for the table of hosts",
		`SELECT to_regclass('hosts') IS NOT NULL AND to_regclass('goose_db_version') IS NOT NULL`)
	if err != nil {
		return nil, err
	}
	if !exists {
		return nil, nil
	}
	return queryDocs[run.Host](ctx, s.Reader, "list the hosts",
		`SELECT doc FROM hosts WHERE (SELECT MAX(version_id) FROM goose_db_version) <= $1 ORDER BY name`, formatOneSchema)
}

// seed does the part of the set-up that SQL migrations cannot: it gives older spaces their privacy, and creates the default workspace and its agent.
func (tx *Tx) seed(ctx context.Context) error {
	if err := tx.backfillSpaceAccess(ctx); err != nil {
		return fmt.Errorf("decide who may see older spaces: %w", err)
	}
	workspace := team.Workspace{ID: uuid.NewString(), Name: DefaultWorkspace, DefaultAgentID: uuid.NewString()}
	created, err := tx.executeAffected(ctx, "create the default workspace",
		`INSERT INTO workspaces (id, name, doc) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		workspace.ID, workspace.Name, jsonOf(&workspace))
	if err != nil {
		return err
	}
	if !created {
		return nil
	}
	return tx.PutAgent(ctx, team.Agent{ID: workspace.DefaultAgentID, WorkspaceID: workspace.ID, Name: "Dev"})
}
