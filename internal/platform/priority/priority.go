// Package priority runs work that nobody waits for so that it yields the processor and the disk.
package priority

import (
	"context"
	"runtime"
)

type lowKey struct{}

// jobs goes to threads of low priority, of which there are as many as were ever busy at once.
var jobs = make(chan func())

// Low runs work at low priority, which the programs that it starts inherit, and waits for it.
// Goroutines that it starts do not inherit it: see Workers.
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

// serve keeps its thread for good. A thread cannot get its priority back, and its end would kill
// every sandbox that it ever started.
func serve(job func()) {
	runtime.LockOSThread()
	if !lowerThread() {
		started := make(chan struct{})
		go serve(func() { close(started); job() })
		<-started
		runtime.UnlockOSThread()
		return
	}
	for ; ; job = <-jobs {
		job()
	}
}

// Workers is how many goroutines may help the caller: none within Low.
func Workers(ctx context.Context) int {
	if ctx.Value(lowKey{}) != nil {
		return 0
	}
	return 2 * runtime.GOMAXPROCS(0)
}
