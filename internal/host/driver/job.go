package driver

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

// job is slow work that goes on beside the driver's loop, so that the loop stays free for a stop. Its result is not journalled:
// if the driver ends before it has acted on the result, the next driver does the work again.
type job[T any] struct {
	done   chan struct{}
	result T
}

// jobs keeps track of a driver's jobs.
type jobs struct {
	// ctx ends with the driver.
	ctx     context.Context
	running sync.WaitGroup
	// open counts the jobs that have not finished, and jobFinished wakes the loop when one has.
	open        atomic.Int32
	jobFinished chan struct{}
}

func startJob[T any](all *jobs, work func(context.Context) T) *job[T] {
	j := &job[T]{done: make(chan struct{})}
	all.open.Add(1)
	all.running.Go(func() {
		j.result = work(all.ctx)
		close(j.done)
		all.open.Add(-1)
		wire.Notify(all.jobFinished)
	})
	return j
}

func (j *job[T]) finished() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// busy reports whether a job is under way. Each has a time limit of its own, so the watchdog does not count that time.
func (all *jobs) busy() bool { return all.open.Load() > 0 }
