// Package worker wires the parts of dispatchd together, and runs them.
package worker

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"slices"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/host/runner"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"github.com/dispatch/dispatch/internal/temporal/engine"
)

type daemon struct {
	Config
	dir      home.Dir
	apiPorts []net.Listener
	uiPorts  []net.Listener
	reserve  *disk.Reserve
	db       *store.Store
	runner   *runner.Runner
	runs     *runs.Service
	engine   *engine.Engine
	identity string
}

// Run serves until ctx ends, or a client asks it to stop. Agents outlive it.
func Run(ctx context.Context, config Config) (err error) {
	d := &daemon{Config: config}
	if d.dir, err = home.Find(config.Home); err != nil {
		return err
	}
	unlock, err := d.dir.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // the process is about to end, which unlocks too
	d.reserve = disk.NewReserve(string(d.dir))
	if err := d.reserve.ReleaseForCommand(); err != nil {
		slog.Warn("the disk's reserve could not be released", "error", err)
	}
	err = d.listen()
	for _, port := range slices.Concat(d.apiPorts, d.uiPorts) {
		defer port.Close()
	}
	if err != nil {
		return err
	}
	if d.db, err = d.openStore(ctx); err != nil {
		return err
	}
	defer d.db.Close()
	if d.runner, err = d.equip(ctx); err != nil {
		return err
	}
	defer d.runner.Trees.Close()
	defer d.runner.Detach()
	d.runs = d.runner.Runs
	d.identity = d.runner.Host + "/" + rand.Text()[:8]
	if d.engine, err = d.openEngine(ctx); err != nil {
		return err
	}
	defer d.engine.Close()
	return d.serve(ctx)
}

func (d *daemon) openStore(ctx context.Context) (*store.Store, error) {
	if d.DatabaseURL != "" {
		return store.OpenPostgres(ctx, d.DatabaseURL)
	}
	return store.OpenSQLite(ctx, d.dir.Path("dispatch.db"))
}

func (d *daemon) openEngine(ctx context.Context) (*engine.Engine, error) {
	config := engine.Config{
		Dir: d.dir.Path("temporal"), Address: d.TemporalAddress, Namespace: d.TemporalNamespace, APIKey: d.TemporalAPIKey,
		TLS: d.TemporalTLS, TLSCert: d.TemporalTLSCert, TLSKey: d.TemporalTLSKey, TLSCA: d.TemporalTLSCa,
		Identity: d.identity, SearchAttributes: contract.Attributes(), Log: slog.Default(), Metrics: metrics.Temporal{},
	}
	if config.Address == "" {
		var err error
		if config.Program, err = home.Program("dispatch-temporal"); err != nil {
			return nil, err
		}
	}
	return engine.Open(ctx, config)
}
