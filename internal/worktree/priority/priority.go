// Package priority runs work that nobody waits for so that it yields the processor and the disk.
package priority

import (
	"context"
	"runtime"
)

type lowKey struct{}

// Low runs work at low priority, which the programs that it starts inherit, and waits for it.
// Goroutines that it starts do not inherit it: see Workers.
func Low(ctx context.Context, work func(context.Context) error) error {
	done := make(chan error)
	go func() {
		// A thread cannot get its priority back, so it stays locked, and ends with the goroutine.
		runtime.LockOSThread()
		if !lowerThread() {
			defer runtime.UnlockOSThread()
			done <- Low(ctx, work)
			return
		}
		done <- work(context.WithValue(ctx, lowKey{}, true))
	}()
	return <-done
}

// Workers is how many goroutines may help the caller: none within Low.
func Workers(ctx context.Context) int {
	if ctx.Value(lowKey{}) != nil {
		return 0
	}
	return 2 * runtime.GOMAXPROCS(0)
}
