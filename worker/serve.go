package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/server"
	"github.com/dispatch/dispatch/internal/host/doctor"
	"github.com/dispatch/dispatch/internal/host/landing"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/version"
)

// shutdownGrace is how long the requests under way may take to finish when the server stops.
const shutdownGrace = 2 * time.Second

// serve starts the background tasks, and then the API. It returns once ctx has ended or a port has failed, and all that it started has stopped.
func (d *daemon) serve(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()

	url := "http://" + d.ports.api[0].Addr().String()
	d.automations.ConsoleURL = cmp.Or(d.config.ConsoleURL, url)
	apiConfig, err := d.apiConfig(ctx, stop)
	if err != nil {
		return err
	}
	if err := d.startBackground(ctx, &tasks); err != nil {
		return err
	}
	apiHandler, temporalUIHandler := server.New(apiConfig)
	ended := make(chan error, len(d.ports.api)+len(d.ports.temporalUI))
	for _, port := range d.ports.api {
		tasks.Go(func() { ended <- serveHTTP(ctx, port, apiHandler) })
	}
	for _, port := range d.ports.temporalUI {
		tasks.Go(func() { ended <- serveHTTP(ctx, port, temporalUIHandler) })
	}

	// Clients find the server through the data folder.
	if err := d.host.Dir.Announce(home.Server{URL: url, PID: os.Getpid()}); err != nil {
		return fmt.Errorf("record the server's address: %w", err)
	}
	d.logReady(url)

	var portErr error
	select {
	case portErr = <-ended:
	case <-ctx.Done():
	}
	slog.Info("stopping; running agents wait for the next start")
	return errors.Join(portErr, d.host.Dir.Withdraw())
}

// apiConfig hands the HTTP API what it uses. ctx ends when the server begins to stop, and stop makes it do so.
func (d *daemon) apiConfig(ctx context.Context, stop func()) (server.Config, error) {
	token, err := d.host.Dir.Token()
	if err != nil {
		return server.Config{}, fmt.Errorf("read the owner's token: %w", err)
	}
	keptMetricsToken, err := d.host.Dir.Keep("metrics-token", rand.Text)
	if err != nil {
		return server.Config{}, fmt.Errorf("read the metrics token: %w", err)
	}
	return server.Config{
		Home:            d.host.Dir,
		Token:           token,
		MetricsToken:    cmp.Or(strings.TrimSpace(d.config.MetricsToken), keptMetricsToken),
		DB:              d.db,
		Runs:            d.runs,
		Automations:     d.automations,
		Hosts:           d.hosts,
		Recall:          d.recall,
		Keys:            d.runs.Keys,
		Intake:          d.intake(),
		Landings:        &landing.Service{Host: d.host, Runs: d.runs, Spaces: d.spaces},
		Pulls:           d.pulls,
		Watcher:         d.watcher,
		Models:          d.models,
		Spaces:          d.spaces,
		Environments:    d.environments,
		Previews:        d.previews,
		TLS:             d.ports.tls,
		Doctor:          &doctor.Doctor{Host: d.host, DB: d.db, Keys: d.runs.Keys, Forge: d.forge, Trees: d.trees, Engine: d.engine, Temporal: d.describeTemporal(), Traces: d.traces.describe},
		Engine:          d.engine,
		Temporal:        d.describeTemporal(),
		TemporalUIPorts: d.ports.temporalUI,
		Stopping:        ctx.Done(),
		Stop:            stop,
	}, nil
}

// describeTemporal tells people which Temporal server is in use.
func (d *daemon) describeTemporal() string {
	if d.config.TemporalAddress == "" {
		return api.BundledTemporal
	}
	return "the Temporal at " + d.config.TemporalAddress
}

func (d *daemon) logReady(url string) {
	sandboxName := "none"
	if d.host.SandboxErr == nil {
		sandboxName = d.host.Sandbox.Name()
	}
	slog.Info("ready",
		"url", url,
		"home", d.host.Dir,
		"database", d.db.Name(),
		"temporal", d.describeTemporal(),
		"sandbox", sandboxName,
		"worktree", d.trees.Backend(),
		"version", version.String(),
	)
}

// serveHTTP answers on a port until ctx ends, and then gives the requests under way a moment to finish.
func serveHTTP(ctx context.Context, port net.Listener, handler http.Handler) error {
	httpServer := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
	}
	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(port) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve on %s: %w", port.Addr(), err)
	case <-ctx.Done():
	}
	graceCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	// The process is about to end, so nothing could be done about an error here.
	_ = httpServer.Shutdown(graceCtx)
	_ = httpServer.Close()
	return nil
}
