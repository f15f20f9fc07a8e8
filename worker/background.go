package worker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/dispatch/dispatch/activities"
	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/diskwatch"
	"github.com/dispatch/dispatch/internal/host/janitor"
	"github.com/dispatch/dispatch/internal/platform/idle"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/reconcile"
	"github.com/dispatch/dispatch/internal/temporal/relay"
)

// startBackground takes up the work that the last server left, and starts all the tasks that go on until ctx ends.
// It adds them to tasks, so the caller must wait for those even after an error.
func (d *daemon) startBackground(ctx context.Context, tasks *sync.WaitGroup) error {
	// The clients that answer approvals could not renew their leases while no server ran. Give them time to reconnect.
	err := d.db.Write(ctx, func(tx *store.Tx) error { return tx.ExtendApprovers(ctx, time.Now().Add(run.ApproverLease)) })
	if err != nil {
		return fmt.Errorf("extend the approvers' leases: %w", err)
	}
	tasks.Go(func() { d.newDiskWatcher().Run(ctx) })
	tasks.Go(func() { d.spaces.RetryFailedSaves(ctx) })
	tasks.Go(func() { d.spaces.ConcludeInterruptedSyncs(ctx) })

	member, err := d.joinHosts(ctx)
	if err != nil {
		return err
	}
	tasks.Go(func() { member.Run(ctx) })

	if err := d.runner.Reattach(ctx); err != nil {
		return fmt.Errorf("adopt the running agents: %w", err)
	}

	reconciler := d.newReconciler()
	if err := d.startWorkers(ctx, tasks, d.newActivities(reconciler), member.CutOff); err != nil {
		return fmt.Errorf("start a Temporal worker: %w", err)
	}
	tasks.Go(func() { reconciler.Run(ctx) })
	tasks.Go(func() { relay.Run(ctx, d.db, d.engine.Client()) })
	tasks.Go(func() { d.watcher.Run(ctx) })
	tasks.Go(func() { d.recall.Run(ctx) })
	tasks.Go(func() { d.traces.run(ctx) })
	tasks.Go(func() { d.newJanitor().Run(ctx) })
	tasks.Go(func() { idle.Watch(ctx, d.engine.ReleaseMemory) })
	return nil
}

// joinHosts makes this host known to the others that share its database.
func (d *daemon) joinHosts(ctx context.Context) (*hosts.Member, error) {
	member := &hosts.Member{Hosts: d.hosts, Capacity: d.config.Capacity, Grace: time.Duration(d.config.HostGrace)}
	if d.db.Shared() {
		// Hosts that share a database must also share a Temporal namespace, which Join checks by the namespace's id.
		request := &workflowservice.DescribeNamespaceRequest{Namespace: d.engine.Namespace()}
		namespace, err := d.engine.Client().WorkflowService().DescribeNamespace(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("read the Temporal namespace: %w", err)
		}
		member.Cluster = namespace.GetNamespaceInfo().GetId()
	}
	if err := member.Join(ctx); err != nil {
		return nil, err
	}
	return member, nil
}

func (d *daemon) newDiskWatcher() *diskwatch.Watcher {
	return diskwatch.New(diskwatch.Config{
		Dir:            string(d.host.Dir),
		Runner:         d.runner,
		Reserve:        d.reserve,
		DropSpareTrees: d.trees.DropSpares,
	})
}

func (d *daemon) newReconciler() *reconcile.Reconciler {
	return reconcile.New(reconcile.Config{
		Runs:         d.runs,
		Automations:  d.automations,
		Runner:       d.runner,
		RevokeTokens: func(ctx context.Context) error { return d.forge.Revoke(ctx, "") },
		Temporal:     d.engine.Client(),
		Namespace:    d.engine.Namespace(),
		Identity:     d.identity,
		Restarted:    d.engine.Restarted(),
	})
}

func (d *daemon) newActivities(reconciler *reconcile.Reconciler) *activities.Activities {
	return &activities.Activities{
		Runs:        d.runs,
		Automations: d.automations,
		Intake:      d.intake(),
		Spaces:      d.spaces,
		Pulls:       d.pulls,
		Runner:      d.runner,
		Orphaned:    reconciler.Suspect,
	}
}

func (d *daemon) newJanitor() janitor.Janitor {
	return janitor.Janitor{
		Host:         d.host.Name,
		DB:           d.db,
		Runs:         d.runs,
		Trees:        d.trees,
		Save:         d.spaces.CheckpointAll,
		RunsDir:      d.host.RunsDir(),
		OldCachesDir: d.host.OldCachesDir(),
		Downloads:    d.host.Network.Host.Downloads,
		KeepTrees:    time.Duration(d.config.KeepTrees),
		KeepCaches:   time.Duration(d.config.KeepCaches),
		KeepJournals: time.Duration(d.config.KeepJournals),
		KeepEvents:   time.Duration(d.config.KeepEvents),
	}
}
