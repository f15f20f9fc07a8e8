// Package machine measures the host, within its container's limits, and derives from that what its runs may use.
package machine

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

// State is what the host has, and what of that is free.
type State struct {
	Memory, FreeMemory run.Size
	Disk, FreeDisk     run.Size
	// Processes is how many processes and threads the system allows.
	Processes int
	CPUs      int
}

// Measure reads the host's state, with the disk that holds dir.
func Measure(dir string) (State, error) {
	state := State{Processes: maxProcesses(), CPUs: runtime.NumCPU()}
	var err error
	if state.Memory, state.FreeMemory, err = memory(); err != nil {
		return State{}, fmt.Errorf("measure the host's memory: %w", err)
	}
	free, total, err := disk.Room(dir)
	if err != nil {
		return State{}, fmt.Errorf("measure the disk of %s: %w", dir, err)
	}
	state.Disk, state.FreeDisk = run.Size(total), run.Size(free)
	return state, nil
}

// Limits fills in each limit that the settings leave at zero.
func (s State) Limits(set run.HostLimits) run.HostLimits {
	limits := set

	// What is kept back is for the server, Temporal and the system.
	keptBack := clamp(s.Memory/8, min(run.GiB, s.Memory/4), 8*run.GiB)
	limits.TotalMemory = cmp.Or(set.TotalMemory, max(wholeMiB(s.Memory-keptBack), set.Run.Memory))
	limits.Run.Memory = cmp.Or(set.Run.Memory, wholeMiB(limits.TotalMemory/4*3))

	limits.TotalProcesses = cmp.Or(set.TotalProcesses, max(s.Processes/4*3, set.Run.Processes))
	limits.Run.Processes = cmp.Or(set.Run.Processes, min(max(4096, 256*s.CPUs), (limits.TotalProcesses+1)/2))

	limits.Run.Disk = cmp.Or(set.Run.Disk, wholeMiB(s.Disk/2))
	limits.Run.Output = cmp.Or(set.Run.Output, wholeMiB(clamp(s.Disk/32, 16*run.MiB, 512*run.MiB)))

	limits.MinFreeMemory = cmp.Or(set.MinFreeMemory, wholeMiB(min(s.Memory/16, 512*run.MiB)))
	limits.MinFreeDisk = cmp.Or(set.MinFreeDisk, wholeMiB(clamp(s.Disk/16, 64*run.MiB, 512*run.MiB)))
	return limits
}

func clamp(size, least, most run.Size) run.Size { return min(max(size, least), most) }

func wholeMiB(size run.Size) run.Size { return size - size%run.MiB }
