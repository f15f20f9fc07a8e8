// Package priority runs background work at a low CPU and I/O priority, so that it does not slow down runs.
package priority

import (
	"context"
	"runtime"
)

// lowKey marks the context of work that runs inside Low.
type lowKey struct{}

// jobs hands work to a low-priority thread that is idle. If none is, Low starts another.
var jobs = make(chan func())

// Low runs work on a thread of low priority, and waits for it. Programs that work starts inherit the priority.
// Goroutines do not, because they run on other threads: see Workers.
func Low(ctx context.Context, work func(context.Context) error) error {
	done := make(chan error, 1)
	job := func() { done <- work(context.WithValue(ctx, lowKey{}, true)) }
	select {
	case jobs <- job:
	default:
		go serve(job)
	}
	return <-done
}

// serve lowers the priority of its thread, runs job, and then runs further jobs for ever.
//
// It never gives the thread up. An unprivileged thread cannot raise its priority again, so other goroutines must not get it.
// Nor may it exit: a sandbox dies with the thread that started it.
func serve(job func()) {
	runtime.LockOSThread()
	if !lowerThread() {
		// This is the main thread. Keeping it locked until the job has started forces the job onto another one.
		started := make(chan struct{})
		go serve(func() {
			close(started)
			job()
		})
		<-started
		runtime.UnlockOSThread()
		return
	}
	for {
		job()
		job = <-jobs
	}
}

// Workers returns how many extra goroutines the caller should spread its work over.
// Inside Low that is zero, because they would run at normal priority.
func Workers(ctx context.Context) int {
	if ctx.Value(lowKey{}) != nil {
		return 0
	}
	return 2 * runtime.GOMAXPROCS(0)
}
