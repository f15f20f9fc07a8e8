package worker

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/worker"

	"github.com/dispatch/dispatch/activities"
	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/version"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"github.com/dispatch/dispatch/internal/temporal/engine"
	"github.com/dispatch/dispatch/workflows"
)

// newIdentity makes up a name for this process in Temporal. It starts with the host's name,
// by which the reconciler recognizes the activities that an earlier server of this host had started.
func newIdentity(hostName string) string {
	return hostName + "/" + rand.Text()[:8]
}

// openTemporal connects to the configured Temporal server, or else starts the bundled one in the data folder.
func openTemporal(ctx context.Context, config Config, dir home.Dir, identity string, traces traces) (*engine.Engine, error) {
	engineConfig := engine.Config{
		Dir:              dir.Path("temporal"),
		Address:          config.TemporalAddress,
		Namespace:        config.TemporalNamespace,
		APIKey:           config.TemporalAPIKey,
		TLS:              config.TemporalTLS,
		TLSCert:          config.TemporalTLSCert,
		TLSKey:           config.TemporalTLSKey,
		TLSCA:            config.TemporalTLSCa,
		Identity:         identity,
		SearchAttributes: contract.Attributes(),
		Log:              slog.Default(),
		Metrics:          metrics.Temporal{},
		Propagators:      traces.propagators(),
	}
	if config.TemporalAddress == "" {
		program, err := home.Program("dispatch-temporal")
		if err != nil {
			return nil, err
		}
		engineConfig.Program = program
	}
	return engine.Open(ctx, engineConfig)
}

// startWorkers starts two Temporal workers, which run until ctx ends. One serves the task queue that all hosts share, which has
// the workflows. The other serves this host's own queue, which has the activities that need its files and processes.
//
// cutOff reports whether this host has lost its connection to a database that other hosts can still reach.
func (d *daemon) startWorkers(ctx context.Context, tasks *sync.WaitGroup, steps *activities.Activities, cutOff func() bool) error {
	// This puts the release into each history, and spares the SDK from hashing the program at every start.
	worker.SetBinaryChecksum(version.String())

	shared, err := d.startSharedWorker(steps)
	if err != nil {
		return err
	}
	own, err := d.startHostWorker(steps)
	if err != nil {
		shared.Stop()
		return err
	}
	tasks.Go(func() {
		<-ctx.Done()
		own.Stop()
	})
	tasks.Go(func() { d.superviseSharedWorker(ctx, shared, steps, cutOff) })
	return nil
}

func (d *daemon) startSharedWorker(steps *activities.Activities) (worker.Worker, error) {
	w := worker.New(d.engine.Client(), contract.TaskQueue, workerOptions())
	for _, workflow := range workflows.All() {
		w.RegisterWorkflow(workflow)
	}
	activities.Register(w, steps)
	if err := w.Start(); err != nil {
		return nil, err
	}
	return w, nil
}

func (d *daemon) startHostWorker(steps *activities.Activities) (worker.Worker, error) {
	options := workerOptions()
	options.DisableWorkflowWorker = true
	w := worker.New(d.engine.Client(), contract.HostQueue(d.host.Name), options)
	activities.Register(w, steps)
	if err := w.Start(); err != nil {
		return nil, err
	}
	return w, nil
}

// superviseSharedWorker stops the worker of the shared queue while this host is cut off from the database, and starts a new one
// when the database is back. Otherwise this host would take workflow tasks and sit on them, where no other host could carry them on.
func (d *daemon) superviseSharedWorker(ctx context.Context, shared worker.Worker, steps *activities.Activities, cutOff func() bool) {
	background.Loop{
		Name:     "rejoining the shared task queue",
		Interval: time.Second,
		Step: func(context.Context) (err error) {
			isCutOff := cutOff()
			switch {
			case isCutOff && shared != nil:
				slog.Warn("the database is out of reach, so workflows are left to the other hosts")
				shared.Stop()
				shared = nil
			case !isCutOff && shared == nil:
				shared, err = d.startSharedWorker(steps)
			}
			return err
		},
	}.Run(ctx)
	if shared != nil {
		shared.Stop()
	}
}

func workerOptions() worker.Options {
	return worker.Options{
		// Most activities only wait, and cost next to nothing. A run must never have to wait for a free slot.
		MaxConcurrentActivityExecutionSize: 100_000,
		// An activity learns of its cancellation from the reply to a heartbeat, so heartbeats must not be held back for long.
		MaxHeartbeatThrottleInterval: 3 * time.Second,
		// Temporal first offers a workflow's task to the server that has it cached. After a restart, that server is gone.
		StickyScheduleToStartTimeout: time.Second,
		DeadlockDetectionTimeout:     contract.TaskTimeout,
		Interceptors:                 workflows.Interceptors(),
	}
}
