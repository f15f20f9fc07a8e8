package run

// MinMemory is the smallest memory limit. No agent starts in less.
const MinMemory = 64 * MiB

// CodeLimit is the code of the error event that says that a run has hit one of its limits, and of the failure of
// a run that was ended for it. The event's Name is the Resource.
const CodeLimit = "limit"

// CodeDiskFull is the code of the failure of a run that was ended because it was filling its host's disk.
const CodeDiskFull = "diskFull"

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

// Resources is what a run's agent and its tools have used.
type Resources struct {
	PeakMemoryBytes int64 `json:"peakMemoryBytes,omitempty"`
	CPUMillis       int64 `json:"cpuMs,omitempty"`
}

// HostLimits is what one host allows its runs.
type HostLimits struct {
	// Run is what each run gets, unless it asks for another amount of memory.
	Run ResourceLimits
	// TotalMemory and TotalProcesses bound all runs together.
	TotalMemory    Size
	TotalProcesses int
	// New runs wait while the host has less than MinFreeMemory or MinFreeDisk.
	MinFreeMemory Size
	MinFreeDisk   Size
}

// maxMemory is the most that a user's run can ask for.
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

// For returns the limits of a run on this host. The host that accepted its request may have had more memory.
func (h HostLimits) For(r Run) ResourceLimits {
	if r.Limits != (ResourceLimits{}) {
		return r.Limits // settled when the run came to its host
	}
	limits := h.Run
	if r.Terms.Memory != 0 {
		limits.Memory = min(r.Terms.Memory, h.maxMemory(r.ActingUserID))
	}
	return limits
}
