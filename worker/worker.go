// Package worker is dispatchd: it reads the configuration, builds the services, and runs them.
//
// Run shows the order of a server's start. From there, host.go probes the machine, services.go builds the services and hands
// each what it uses, background.go starts the loops, temporal.go starts the Temporal workers, and serve.go serves the API.
package worker

import (
	"context"
	"log/slog"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/engine"
)

// daemon is a server whose parts have all been opened.
type daemon struct {
	config Config
	*services
	ports ports
	// reserve is the disk space that is held back for when the disk runs out.
	reserve *disk.Reserve
	engine  *engine.Engine
	traces  traces
	// identity is this process's name in Temporal.
	identity string
}

// Run serves until ctx ends, or a client asks it to stop. Running agents outlive it, and the next server adopts them.
func Run(ctx context.Context, config Config) error {
	dir, err := home.Find(config.Home)
	if err != nil {
		return err
	}
	unlock, err := dir.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // The process is about to end, which releases the lock too.

	// A server must be able to start on a full disk, so it may draw on the reserve. The disk watcher refills that later.
	reserve := disk.NewReserve(string(dir))
	if err := reserve.ReleaseForCommand(); err != nil {
		slog.Warn("the disk's reserve could not be released", "error", err)
	}

	ports, err := openPorts(config, dir)
	if err != nil {
		return err
	}
	defer ports.close()

	db, err := openStore(ctx, config, dir)
	if err != nil {
		return err
	}
	defer db.Close()

	host, err := probeHost(ctx, config, dir)
	if err != nil {
		return err
	}
	services, err := buildServices(config, host, db, reserve)
	if err != nil {
		return err
	}
	defer services.close()

	traces := openTraces(ctx, services)
	identity := newIdentity(host.Name)
	temporal, err := openTemporal(ctx, config, dir, identity, traces)
	if err != nil {
		return err
	}
	defer temporal.Close()

	d := &daemon{config: config, services: services, ports: ports, reserve: reserve, engine: temporal, traces: traces, identity: identity}
	return d.serve(ctx)
}

// openStore opens the configured PostgreSQL database, or else the SQLite one in the data folder.
func openStore(ctx context.Context, config Config, dir home.Dir) (*store.Store, error) {
	if config.DatabaseURL != "" {
		return store.OpenPostgres(ctx, config.DatabaseURL)
	}
	return store.OpenSQLite(ctx, dir.Path("dispatch.db"))
}
