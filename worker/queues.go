package worker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/worker"

	"github.com/dispatch/dispatch/activities"
	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/platform/version"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"github.com/dispatch/dispatch/workflows"
)

// join makes this host known to those that share its database.
func (d *daemon) join(ctx context.Context) (*hosts.Member, error) {
	member := &hosts.Member{Hosts: d.runner.Hosts, Capacity: d.Capacity, Grace: time.Duration(d.HostGrace)}
	if d.db.Shared() {
		namespace, err := d.engine.Client().WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: d.engine.Namespace()})
		if err != nil {
			return nil, fmt.Errorf("read the Temporal namespace: %w", err)
		}
		member.Cluster = namespace.GetNamespaceInfo().GetId()
	}
	return member, member.Join(ctx)
}

// work serves the shared task queue and this host's own until ctx ends. wait returns once it has stopped.
func (d *daemon) work(ctx context.Context, steps *activities.Activities, cutOff func() bool) (wait func(), err error) {
	// Histories then name the release, and the SDK does not hash the program at each start.
	worker.SetBinaryChecksum(version.String())
	options := workerOptions()
	options.DisableWorkflowWorker = true
	own, shared := worker.New(d.engine.Client(), contract.HostQueue(d.runner.Host), options), d.sharedWorker(steps)
	activities.Register(own, steps)
	if err := shared.Start(); err != nil {
		return nil, err
	}
	if err := own.Start(); err != nil {
		shared.Stop()
		return nil, err
	}
	var tasks sync.WaitGroup
	tasks.Go(func() { <-ctx.Done(); own.Stop() })
	tasks.Go(func() { d.share(ctx, shared, steps, cutOff) })
	return tasks.Wait, nil
}

// share leaves the shared queue to the other hosts while this one is cut off from the database.
// A workflow that it took meanwhile would wait here for the database, out of their reach.
func (d *daemon) share(ctx context.Context, shared worker.Worker, steps *activities.Activities, cutOff func() bool) {
	background.Loop{
		Name:     "rejoining the shared task queue",
		Interval: time.Second,
		Step: func(context.Context) error {
			switch leave := cutOff(); {
			case leave && shared != nil:
				slog.Warn("the database is out of reach, so workflows are left to the other hosts")
				shared.Stop()
				shared = nil
			case !leave && shared == nil:
				next := d.sharedWorker(steps)
				if err := next.Start(); err != nil {
					return err
				}
				shared = next
			}
			return nil
		},
	}.Run(ctx)
	if shared != nil {
		shared.Stop()
	}
}

func (d *daemon) sharedWorker(steps *activities.Activities) worker.Worker {
	shared := worker.New(d.engine.Client(), contract.TaskQueue, workerOptions())
	for _, code := range workflows.All() {
		shared.RegisterWorkflow(code)
	}
	activities.Register(shared, steps)
	return shared
}

func workerOptions() worker.Options {
	return worker.Options{
		// Most activities only wait, so a slot must never be what a run waits for.
		MaxConcurrentActivityExecutionSize: 100_000,
		MaxHeartbeatThrottleInterval:       3 * time.Second,
		// A workflow that an earlier server had cached is handed to this one soon.
		StickyScheduleToStartTimeout: time.Second,
		DeadlockDetectionTimeout:     contract.TaskTimeout,
		Interceptors:                 workflows.Interceptors(),
	}
}
