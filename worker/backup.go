package worker

import (
	"context"
	"errors"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/backup"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
)

// embedded finds the data folder of an installation that keeps everything there.
func (c Config) embedded() (home.Dir, error) {
	if c.DatabaseURL != "" || c.TemporalAddress != "" {
		return "", run.Invalidf("a backup holds the embedded database and Temporal, and DISPATCH_DATABASE_URL or DISPATCH_TEMPORAL_ADDRESS names another: use that one's own tools")
	}
	return home.Find(c.Home)
}

// Backup copies the data folder to a new archive, whether or not a server is using it.
func Backup(ctx context.Context, config Config, file string) error {
	dir, err := config.embedded()
	if err != nil {
		return err
	}
	return backup.Write(ctx, dir, file)
}

// Restore fills an empty data folder from an archive.
func Restore(ctx context.Context, config Config, file string) error {
	dir, err := config.embedded()
	if err != nil {
		return err
	}
	// Opening the data as a server would migrates what is older, and refuses what is newer. No worker runs.
	return backup.Restore(ctx, file, dir, func(staged home.Dir) (err error) {
		d := &daemon{Config: config, dir: staged}
		if d.db, err = d.openStore(ctx); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, d.db.Close()) }()
		if d.engine, err = d.openEngine(ctx); err != nil {
			return err
		}
		lost := run.Failf(run.ProcessLost, "The server was restored from a backup, which holds no running agent.")
		return errors.Join(d.engine.Close(), d.db.Write(ctx, func(tx *store.Tx) error { return tx.LoseWorktrees(ctx, lost) }))
	})
}
