// Package machine measures the host's memory, disk and process limits, and derives from them the default limits of runs.
// In a container, it measures what the container may use.
package machine

import (
	"fmt"
	"runtime"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

// State is the host's resources, and how much of them is free.
type State struct {
	Memory, FreeMemory run.Size
	Disk, FreeDisk     run.Size
	// Processes is how many processes and threads the system allows.
	Processes int
	CPUs      int
}

// Measure reads the host's state, with the disk that holds dir.
func Measure(dir string) (State, error) {
	totalMemory, freeMemory, err := memory()
	if err != nil {
		return State{}, fmt.Errorf("measure the host's memory: %w", err)
	}
	freeDisk, totalDisk, err := disk.Room(dir)
	if err != nil {
		return State{}, fmt.Errorf("measure the disk of %s: %w", dir, err)
	}
	return State{
		Memory:     totalMemory,
		FreeMemory: freeMemory,
		Disk:       run.Size(totalDisk),
		FreeDisk:   run.Size(freeDisk),
		Processes:  maxProcesses(),
		CPUs:       runtime.NumCPU(),
	}, nil
}

// Limits returns the configured limits, with a default that suits this host in place of each zero.
func (s State) Limits(set run.HostLimits) run.HostLimits {
	limits := set
	if limits.TotalMemory == 0 {
		// Some memory is left for the server, Temporal and the system.
		reserved := clamp(s.Memory/8, min(run.GiB, s.Memory/4), 8*run.GiB)
		limits.TotalMemory = max(wholeMiB(s.Memory-reserved), set.Run.Memory)
	}
	if limits.Run.Memory == 0 {
		limits.Run.Memory = wholeMiB(limits.TotalMemory / 4 * 3)
	}

	if limits.TotalProcesses == 0 {
		limits.TotalProcesses = max(s.Processes/4*3, set.Run.Processes)
	}
	if limits.Run.Processes == 0 {
		// One run gets enough for a parallel build, but never more than half of the total.
		limits.Run.Processes = min(max(4096, 256*s.CPUs), (limits.TotalProcesses+1)/2)
	}

	if limits.Run.Disk == 0 {
		limits.Run.Disk = wholeMiB(s.Disk / 2)
	}
	if limits.Run.Output == 0 {
		limits.Run.Output = wholeMiB(clamp(s.Disk/32, 16*run.MiB, 512*run.MiB))
	}

	if limits.MinFreeMemory == 0 {
		limits.MinFreeMemory = wholeMiB(min(s.Memory/16, 512*run.MiB))
	}
	if limits.MinFreeDisk == 0 {
		limits.MinFreeDisk = wholeMiB(clamp(s.Disk/16, 64*run.MiB, 512*run.MiB))
	}
	return limits
}

func clamp(size, least, most run.Size) run.Size { return min(max(size, least), most) }

func wholeMiB(size run.Size) run.Size { return size - size%run.MiB }
