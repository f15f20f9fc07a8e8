package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/backup"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
)

// selfContainedHome returns the data folder. It refuses an installation that keeps its database or its workflows elsewhere,
// since a backup of the folder would be incomplete.
func (c Config) selfContainedHome() (home.Dir, error) {
	if c.DatabaseURL != "" || c.TemporalAddress != "" {
		return "", run.Invalidf("a backup holds the embedded database and Temporal, and DISPATCH_DATABASE_URL or DISPATCH_TEMPORAL_ADDRESS names another: use that one's own tools")
	}
	return home.Find(c.Home)
}

// Backup copies the data folder to a new archive, whether or not a server is using it.
func Backup(ctx context.Context, config Config, file string) error {
	dir, err := config.selfContainedHome()
	if err != nil {
		return err
	}
	return backup.Write(ctx, dir, file)
}

// Restore fills an empty data folder from an archive.
func Restore(ctx context.Context, config Config, file string) error {
	dir, err := config.selfContainedHome()
	if err != nil {
		return err
	}
	return backup.Restore(ctx, file, dir, func(staged home.Dir) error { return prepareRestored(ctx, config, staged) })
}

// prepareRestored gets unpacked data ready for its first server. It opens the database and Temporal as a server would,
// which migrates older data and refuses newer, but it starts no worker. It then fails the runs whose agents were running.
func prepareRestored(ctx context.Context, config Config, dir home.Dir) (err error) {
	db, err := openStore(ctx, config, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	temporal, err := openTemporal(ctx, config, dir, "", traces{})
	if err != nil {
		return err
	}
	if err := temporal.Close(); err != nil {
		return fmt.Errorf("stop the restored Temporal server: %w", err)
	}
	lost := run.Failf(run.ProcessLost, "The server was restored from a backup, which holds no running agent.")
	if err := db.Write(ctx, func(tx *store.Tx) error { return runs.LoseWorktrees(ctx, tx, lost) }); err != nil {
		return fmt.Errorf("record that the backup holds no worktrees: %w", err)
	}
	return nil
}
