package run

// MinMemory is the smallest memory limit. No agent starts in less.
const MinMemory = 64 * MiB

// Resource is something that a run has a limit on.
type Resource string

// The resources.
const (
	ResourceMemory    Resource = "memory"
	ResourceProcesses Resource = "processes"
	ResourceDisk      Resource = "disk"
	ResourceOutput    Resource = "output"
)

// ResourceLimits is the most that one run may use. A zero field sets no limit.
type ResourceLimits struct {
	// Memory covers all of the run's processes, and the files in its memory-backed folders.
	Memory Size `json:"memory,omitempty"`
	// Processes counts threads too, as the kernel does.
	Processes int `json:"processes,omitempty"`
	// Disk is how much the run may add to its space.
	Disk Size `json:"disk,omitempty"`
	// Output is how much the agent may print, which bounds its journal and its events.
	Output Size `json:"output,omitempty"`
}

// Resources is how much memory and CPU time a run's agent and its tools have used.
type Resources struct {
	PeakMemoryBytes int64 `json:"peakMemoryBytes,omitempty"`
	CPUMillis       int64 `json:"cpuMs,omitempty"`
}

// HostLimits is what one host allows its runs.
type HostLimits struct {
	// Run has the limits that each run gets, unless it asks for another amount of memory.
	Run ResourceLimits
	// TotalMemory and TotalProcesses bound all runs together.
	TotalMemory    Size
	TotalProcesses int
	// New runs wait while the host has less than MinFreeMemory or MinFreeDisk.
	MinFreeMemory Size
	MinFreeDisk   Size
}

// maxMemory returns the highest memory limit that a user may ask for. Only the owner may go above the default.
func (h HostLimits) maxMemory(userID string) Size {
	if userID == Owner {
		return h.TotalMemory
	}
	return h.Run.Memory
}

// CheckMemory refuses a memory limit that the user may not ask for.
func (h HostLimits) CheckMemory(asked Size, userID string) error {
	most := h.maxMemory(userID)
	switch {
	case most == 0 || asked <= most:
		return nil
	case userID == Owner:
		return Invalidf("%s of memory is more than the %s that all runs on this host share: ask for less, or raise DISPATCH_TOTAL_MEMORY", asked, most)
	}
	return Invalidf("%s of memory is more than the %s that this host gives a member's run: ask for less, or have the owner raise DISPATCH_RUN_MEMORY", asked, most)
}

// For returns the limits of a run on this host. It lowers the memory that the run asked for if need be, since the
// request may have been accepted by a host that has more.
func (h HostLimits) For(r Run) ResourceLimits {
	if r.Limits != (ResourceLimits{}) {
		// They were fixed when the run was provisioned.
		return r.Limits
	}
	limits := h.Run
	if r.Terms.Memory != 0 {
		limits.Memory = min(r.Terms.Memory, h.maxMemory(r.ActingUserID))
	}
	return limits
}
