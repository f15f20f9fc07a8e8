//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	temporal "go.temporal.io/sdk/client"
	attributes "go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

const sharedQueue, hostQueue = "bench", "bench-host"

// now is the activity that stands in for every step. It does nothing but tell the time.
func now(context.Context) (time.Time, error) { return time.Now(), nil }

// noOp is the baseline workflow. It is modelled on the Dispatch workflow, with local activities and activities on
// two task queues, but its steps do nothing. Its result is the time at which the launch step began.
func noOp(ctx workflow.Context) (launched time.Time, err error) {
	local := func() error {
		ctx := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute})
		return workflow.ExecuteLocalActivity(ctx, now).Get(ctx, nil)
	}
	on := func(queue string, began *time.Time) error {
		ctx := workflow.WithActivityOptions(ctx, workflow.ActivityOptions{TaskQueue: queue, StartToCloseTimeout: time.Hour, HeartbeatTimeout: 15 * time.Second})
		return workflow.ExecuteActivity(ctx, now).Get(ctx, began)
	}
	var published []attributes.SearchAttributeUpdate
	for _, name := range []string{contract.AttributeRun, contract.AttributeAgent, contract.AttributeSpace, contract.AttributeWakeReason} {
		published = append(published, attributes.NewSearchAttributeKeyKeyword(name).ValueSet("bench"))
	}
	err = errors.Join(
		local(), workflow.UpsertTypedSearchAttributes(ctx, published...), // admit
		local(),                         // place
		on(sharedQueue, new(time.Time)), // provision
		on(hostQueue, &launched),        // launch
		on(hostQueue, new(time.Time)),   // close
		local(),                         // finalize
	)
	return launched, err
}

// noOps starts workers for noOp on the server's own Temporal. It returns a function that runs one noOp to its end,
// and reports how long it took to reach the launch step.
func (s *server) noOps() func() time.Duration {
	cluster := s.temporal()
	for _, queue := range []string{sharedQueue, hostQueue} {
		w := worker.New(cluster, queue, worker.Options{DisableWorkflowWorker: queue == hostQueue})
		w.RegisterActivity(now)
		if queue == sharedQueue {
			w.RegisterWorkflow(noOp)
		}
		check(w.Start())
		s.onClose(w.Stop)
	}
	return func() time.Duration {
		began := time.Now()
		var launched time.Time
		options := temporal.StartWorkflowOptions{TaskQueue: sharedQueue, EnableEagerStart: true}
		check(must(cluster.ExecuteWorkflow(s.ctx, options, noOp)).Get(s.ctx, &launched))
		return launched.Sub(began)
	}
}

// apiToProcess measures the time from an API request to the start of the agent's process. It compares that with
// starting a bare sandbox plus a no-op workflow, taken both to its end and only up to its launch step.
func apiToProcess(l *lab) []result {
	s := l.serve(l.bin, l.dir, says(done))
	repo := l.generatedRepo(1)
	noOp := s.noOps()
	bubblewrap := func() time.Duration {
		cmd := l.command("/", "bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true")
		return timed(func() { output(cmd) })
	}
	dispatch := func() time.Duration {
		defer s.settle()
		began := time.Now()
		return s.await(s.submit(repo)).StartedAt.Sub(began)
	}
	// One untimed round warms both up.
	dispatch()
	noOp()
	var toLaunch []time.Duration
	samples := interleave(15, dispatch, func() time.Duration {
		defer l.sleep(100 * time.Millisecond)
		sandbox := bubblewrap()
		var launch time.Duration
		whole := timed(func() { launch = noOp() })
		toLaunch = append(toLaunch, sandbox+launch)
		return sandbox + whole
	})
	return []result{
		compare("API request to agent process, against the whole no-op", samples[0], samples[1], 2),
		compare("API request to agent process, against the no-op up to its launch", samples[0], toLaunch, 1.3),
	}
}

// burst submits 20 runs at once, and measures the time until the last of them has closed.
func burst(l *lab) []result {
	const atOnce = 20
	repo := l.generatedRepo(1)
	dispatches := func(s *server) func() time.Duration {
		s.await(s.submit(repo))
		s.settle()
		return func() time.Duration {
			defer s.settle()
			return together(atOnce, func() { s.await(s.submit(repo)) })
		}
	}
	s := l.serve(l.standIn(textSignal(done.Text)), l.dir, says(done))
	noOp := s.noOps()
	noOp()
	samples := interleave(5, dispatches(s), dispatches(l.serve(l.bin, l.dir, says(done))), func() time.Duration {
		defer s.settle()
		return together(atOnce, func() { noOp() })
	})
	return []result{
		compare("20 dispatches at once, stand-in agent", samples[0], samples[2], 1.2),
		compare("20 dispatches at once, harness with one model call", samples[1], samples[2], 1.2),
	}
}
