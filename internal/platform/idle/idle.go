// Package idle gives memory back to the system once a server has had nothing to do for a while.
package idle

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/dispatch/dispatch/internal/platform/background"
)

const (
	// checkInterval is how often the server's activity is looked at.
	checkInterval = 10 * time.Second
	// quietChecks is how many checks in a row must find it quiet.
	quietChecks = 3
	// busyBytes is how much a server allocates between two checks if it does more than its housekeeping.
	busyBytes = 1 << 20
)

// Watch releases this process's memory once after each busy spell, the start included, until ctx ends.
// It calls releaseOthers first, which does the same for the server's helper processes.
func Watch(ctx context.Context, releaseOthers func() error) {
	var activity activity
	background.Loop{
		Name:       "releasing idle memory",
		FirstDelay: checkInterval,
		Interval:   checkInterval,
		Step: func(context.Context) error {
			if !activity.hasJustSettled(allocatedBytes()) {
				return nil
			}
			return errors.Join(releaseOthers(), release())
		},
	}.Run(ctx)
}

// activity tells busy from quiet by what the process allocates, which all work of any kind does.
type activity struct {
	allocated uint64
	quietFor  int // checks
}

// hasJustSettled takes the total that has been allocated by this check. It reports true once in each quiet spell.
func (a *activity) hasJustSettled(allocated uint64) bool {
	if allocated-a.allocated >= busyBytes {
		a.quietFor = 0
	} else {
		a.quietFor++
	}
	a.allocated = allocated
	return a.quietFor == quietChecks
}

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func release() error {
	runtime.GC() // What a sync.Pool holds outlives one collection, and FreeOSMemory makes the second.
	debug.FreeOSMemory()
	return unmapProgram()
}
