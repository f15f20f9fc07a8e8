// Package worker wires the parts of dispatchd together, and runs them.
package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/activities"
	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/engine"
	"github.com/dispatch/dispatch/internal/home"
	"github.com/dispatch/dispatch/internal/janitor"
	"github.com/dispatch/dispatch/internal/lifecycle"
	"github.com/dispatch/dispatch/internal/metrics"
	"github.com/dispatch/dispatch/internal/reconcile"
	"github.com/dispatch/dispatch/internal/relay"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/runner"
	"github.com/dispatch/dispatch/internal/server"
	"github.com/dispatch/dispatch/internal/step"
	"github.com/dispatch/dispatch/internal/store"
)

type daemon struct {
	Config
	dir      home.Dir
	apiPorts []net.Listener
	uiPorts  []net.Listener
	db       *store.Store
	runner   *runner.Runner
	runs     *lifecycle.Service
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
		Identity: d.identity, SearchAttributes: step.Attributes(), Log: slog.Default(), Metrics: metrics.Temporal{},
	}
	if config.Address == "" {
		var err error
		if config.Program, err = home.Program("dispatch-temporal"); err != nil {
			return nil, err
		}
	}
	return engine.Open(ctx, config)
}

func (d *daemon) serve(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()

	token, err := d.dir.Token()
	if err != nil {
		return err
	}
	metricsToken, err := d.dir.Keep("metrics-token", rand.Text)
	if err != nil {
		return err
	}
	err = d.db.Write(ctx, func(tx *store.Tx) error { return tx.ExtendApprovers(ctx, time.Now().Add(run.ApproverLease)) })
	if err != nil {
		return err
	}
	member, err := d.join(ctx)
	if err != nil {
		return err
	}
	tasks.Go(func() { member.Run(ctx) })
	if err := d.runner.Reattach(ctx); err != nil {
		return err
	}
	reconciler := reconcile.New(reconcile.Config{
		Runs: d.runs, Runner: d.runner, Temporal: d.engine.Client(), Namespace: d.engine.Namespace(), Identity: d.identity, Restarted: d.engine.Restarted(),
	})
	stopped, err := d.work(ctx, &activities.Activities{Runs: d.runs, Runner: d.runner, Orphaned: reconciler.Suspect}, member.CutOff)
	if err != nil {
		return fmt.Errorf("start a Temporal worker: %w", err)
	}
	tasks.Go(stopped)
	tasks.Go(func() { reconciler.Run(ctx) })
	tasks.Go(func() { d.runner.Recall.Run(ctx) })
	tasks.Go(func() {
		janitor.Janitor{
			Runs: d.runs, Trees: d.runner.Trees, Save: d.runner.Checkpoint, RunsDir: d.runner.Dir, CachesDir: d.runner.Caches,
			KeepTrees: time.Duration(d.KeepTrees), KeepCaches: time.Duration(d.KeepCaches),
			KeepJournals: time.Duration(d.KeepJournals), KeepEvents: time.Duration(d.KeepEvents),
		}.Run(ctx)
	})
	tasks.Go(func() { relay.Run(ctx, d.db, d.engine.Client()) })

	temporal := api.BundledTemporal
	if d.TemporalAddress != "" {
		temporal = "the Temporal at " + d.TemporalAddress
	}
	handler, temporalUI := server.New(server.Config{
		Home: d.dir, Token: token, DB: d.db, Runs: d.runs, Runner: d.runner, Engine: d.engine, Temporal: temporal, Stopping: ctx.Done(), Stop: stop,
		MetricsToken: cmp.Or(strings.TrimSpace(d.MetricsToken), metricsToken), TemporalUIPorts: d.uiPorts,
	})
	ended := make(chan error, len(d.apiPorts)+len(d.uiPorts))
	for _, port := range d.apiPorts {
		tasks.Go(func() { ended <- serveHTTP(ctx, port, handler) })
	}
	for _, port := range d.uiPorts {
		tasks.Go(func() { ended <- serveHTTP(ctx, port, temporalUI) })
	}
	url := "http://" + d.apiPorts[0].Addr().String()
	if err := d.dir.Announce(home.Server{URL: url, PID: os.Getpid()}); err != nil {
		return err
	}
	slog.Info("ready", append([]any{"url", url, "home", d.dir, "database", d.db.Name(), "temporal", temporal}, d.equipment()...)...)
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	slog.Info("stopping; running agents wait for the next start")
	return errors.Join(err, d.dir.Withdraw())
}
