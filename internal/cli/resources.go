package cli

import (
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// resourcesUsed words a run's peak memory and CPU time, or its memory limit while those are not known.
func resourcesUsed(l run.Log) string {
	var limit string
	if l.Limits.Memory > 0 {
		limit = "memory limit " + l.Limits.Memory.String()
	}
	if l.PeakMemoryBytes == 0 {
		return limit
	}
	cpu := time.Duration(l.CPUMillis) * time.Millisecond
	return listed(fmt.Sprintf("peak memory %s, CPU time %s", run.Size(l.PeakMemoryBytes), cpu), limit)
}
