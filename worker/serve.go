package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/activities"
	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/server"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/janitor"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/reconcile"
	"github.com/dispatch/dispatch/internal/temporal/relay"
)

// serve returns once ctx has ended or a port has failed, and all that it started has stopped.
func (d *daemon) serve(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()

	config, err := d.apiConfig()
	if err != nil {
		return err
	}
	if err := d.resume(ctx, &tasks); err != nil {
		return err
	}
	config.Stopping, config.Stop = ctx.Done(), stop
	handler, temporalUI := server.New(config)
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
	slog.Info("ready", append([]any{"url", url, "home", d.dir, "database", d.db.Name(), "temporal", config.Temporal}, d.equipment()...)...)
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	slog.Info("stopping; running agents wait for the next start")
	return errors.Join(err, d.dir.Withdraw())
}

func (d *daemon) apiConfig() (c server.Config, err error) {
	c = server.Config{Home: d.dir, DB: d.db, Runs: d.runs, Automations: d.runner.Automations, Hosts: d.runner.Hosts, Runner: d.runner, Engine: d.engine, Temporal: api.BundledTemporal, TemporalUIPorts: d.uiPorts}
	if d.TemporalAddress != "" {
		c.Temporal = "the Temporal at " + d.TemporalAddress
	}
	if c.Token, err = d.dir.Token(); err != nil {
		return c, err
	}
	kept, err := d.dir.Keep("metrics-token", rand.Text)
	c.MetricsToken = cmp.Or(strings.TrimSpace(d.MetricsToken), kept)
	return c, err
}

// resume takes up the work that the last server left, and starts the tasks that go on until ctx ends.
func (d *daemon) resume(ctx context.Context, tasks *sync.WaitGroup) error {
	err := d.db.Write(ctx, func(tx *store.Tx) error { return tx.ExtendApprovers(ctx, time.Now().Add(run.ApproverLease)) })
	if err != nil {
		return err
	}
	tasks.Go(func() { d.runner.WatchDisk(ctx) })
	tasks.Go(func() { d.runner.RepeatFailedSaves(ctx) })
	member, err := d.join(ctx)
	if err != nil {
		return err
	}
	tasks.Go(func() { member.Run(ctx) })
	if err := d.runner.Reattach(ctx); err != nil {
		return err
	}
	reconciler := reconcile.New(reconcile.Config{
		Runs: d.runs, Automations: d.runner.Automations, Runner: d.runner, Temporal: d.engine.Client(), Namespace: d.engine.Namespace(), Identity: d.identity, Restarted: d.engine.Restarted(),
	})
	stopped, err := d.work(ctx, &activities.Activities{Runs: d.runs, Automations: d.runner.Automations, Runner: d.runner, Orphaned: reconciler.Suspect}, member.CutOff)
	if err != nil {
		return fmt.Errorf("start a Temporal worker: %w", err)
	}
	tasks.Go(stopped)
	tasks.Go(func() { reconciler.Run(ctx) })
	tasks.Go(func() { relay.Run(ctx, d.db, d.engine.Client()) })
	tasks.Go(func() { d.runner.Recall.Run(ctx) })
	tasks.Go(func() {
		janitor.Janitor{
			Runs: d.runs, Trees: d.runner.Trees, Save: d.runner.CheckpointAll, RunsDir: d.runner.Dir,
			OldCachesDir: d.runner.OldCaches, Downloads: d.runner.Network.Host.Downloads,
			KeepTrees: time.Duration(d.KeepTrees), KeepCaches: time.Duration(d.KeepCaches),
			KeepJournals: time.Duration(d.KeepJournals), KeepEvents: time.Duration(d.KeepEvents),
		}.Run(ctx)
	})
	return nil
}
