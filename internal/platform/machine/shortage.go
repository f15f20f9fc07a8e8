package machine

import (
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Shortage says what the host has too little of to start a run, or nothing. runsMemory is what its runs use together.
// The text has no figure that changes, so that a waiting run's log is written once.
func (s State) Shortage(limits run.HostLimits, runsMemory run.Size) string {
	switch {
	case s.FreeDisk < limits.MinFreeDisk:
		return fmt.Sprintf("disk space: less than %s is free (`dispatch space rm` frees some)", limits.MinFreeDisk)
	case s.FreeMemory < limits.MinFreeMemory:
		return fmt.Sprintf("memory: less than %s is free", limits.MinFreeMemory)
	case limits.TotalMemory > 0 && runsMemory > limits.TotalMemory/10*9:
		return fmt.Sprintf("memory: its runs use nearly all of their %s", limits.TotalMemory)
	}
	return ""
}
