package worker

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/dispatch/dispatch/internal/core/run"
)

// minProcesses is the lowest limit on processes that is accepted. Threads count too, and the sandbox and an agent need several each.
const minProcesses = 64

func (c *Config) addLimitFlags(flags *pflag.FlagSet) {
	size := func(into *run.Size, name, usage string) {
		flags.Func(name, usage, func(text string) error { return into.UnmarshalText([]byte(text)) })
	}
	flags.IntVar(&c.Pool, "pool", 2, "how many ready worktrees to keep for each repo in use")
	flags.IntVar(&c.Capacity, "capacity", 256, "how many runs this host takes at once")
	size(&c.RunMemory, "run-memory", "the `size` of the memory that one run may use (default: 3/4 of the total)")
	flags.IntVar(&c.RunProcesses, "run-processes", 0, "how many processes and threads one run may have (default: 256 for each core, and at least 4096)")
	size(&c.RunDisk, "run-disk", "the `size` that one run may add to its space (default: half of the disk)")
	size(&c.RunOutput, "run-output", "the `size` of all that one agent may print (default: 512MiB, and less on a small disk)")
	size(&c.TotalMemory, "total-memory", "the `size` of the memory that all runs together may use (default: about 7/8 of the machine's)")
	flags.IntVar(&c.TotalProcesses, "total-processes", 0, "how many processes and threads all runs together may have (default: 3/4 of the system's limit)")
	size(&c.MinFreeMemory, "min-free-memory", "new runs wait while less than this `size` of memory is free (default: 512MiB, and less on a small machine)")
	size(&c.MinFreeDisk, "min-free-disk", "new runs wait while less than this `size` of the disk is free (default: 512MiB, and less on a small disk)")
}

// validateLimits refuses limits under which no agent could run. A limit of zero was not set, and gets its default later.
func (c *Config) validateLimits() error {
	for _, memory := range []run.Size{c.RunMemory, c.TotalMemory} {
		if memory != 0 && memory < run.MinMemory {
			return fmt.Errorf("a memory limit of %s is too small for an agent: choose %s or more", memory, run.MinMemory)
		}
	}
	for _, processes := range []int{c.RunProcesses, c.TotalProcesses} {
		if processes != 0 && processes < minProcesses {
			return fmt.Errorf("a limit of %d processes is too small for an agent: choose %d or more", processes, minProcesses)
		}
	}
	if c.TotalMemory != 0 && c.RunMemory > c.TotalMemory {
		return fmt.Errorf("one run's memory, %s, is more than the total, %s: lower the one or raise the other", c.RunMemory, c.TotalMemory)
	}
	if c.TotalProcesses != 0 && c.RunProcesses > c.TotalProcesses {
		return fmt.Errorf("one run's %d processes are more than the total, %d: lower the one or raise the other", c.RunProcesses, c.TotalProcesses)
	}
	return nil
}

// limits returns the limits that the user has set. Those that are zero get a default that suits the machine.
func (c *Config) limits() run.HostLimits {
	return run.HostLimits{
		Run:            run.ResourceLimits{Memory: c.RunMemory, Processes: c.RunProcesses, Disk: c.RunDisk, Output: c.RunOutput},
		TotalMemory:    c.TotalMemory,
		TotalProcesses: c.TotalProcesses,
		MinFreeMemory:  c.MinFreeMemory,
		MinFreeDisk:    c.MinFreeDisk,
	}
}
