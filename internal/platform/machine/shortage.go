package machine

import (
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Shortage says which resource the host lacks for starting another run, or returns "" if it lacks none.
// runsMemory is the memory that its runs use together.
//
// The text quotes limits and never measurements. It is stored with each waiting run whenever it changes,
// so a figure that moves would cause a write every time.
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
