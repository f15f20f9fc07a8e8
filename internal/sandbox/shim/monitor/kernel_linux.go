package monitor

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/cgroup"
)

// Prepare applies two settings to this process, which its descendants inherit. The kernel kills them first if the host runs
// out of memory, and refuses them far more processes than their limit. Prepare must be called before family.Protect, after
// which the process can no longer write to its own files in /proc.
func Prepare(limits run.ResourceLimits) error {
	var problems []error
	if err := os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0); err != nil {
		problems = append(problems, fmt.Errorf("make the run the kernel's first choice to kill: %w", err))
	}
	if limits.Processes > 0 && countsProcessesPerSandbox() {
		if err := lowerProcessLimit(uint64(cgroup.Backstop(limits).Processes)); err != nil {
			problems = append(problems, fmt.Errorf("limit the run's processes: %w", err))
		}
	}
	return errors.Join(problems...)
}

func lowerProcessLimit(most uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return err
	}
	return unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: min(limit.Cur, most), Max: min(limit.Max, most)})
}

// countsProcessesPerSandbox reports whether RLIMIT_NPROC counts only this sandbox's processes, and not all of the user's.
// That needs Linux 5.14, and a user namespace of the sandbox's own that maps a single user.
func countsProcessesPerSandbox() bool {
	mapping := strings.Fields(string(readProc(os.Getpid(), "uid_map")))
	if !ownsNamespace() || len(mapping) != 3 || mapping[2] != "1" {
		return false
	}
	var system unix.Utsname
	if unix.Uname(&system) != nil {
		return false
	}
	var major, minor int
	if _, err := fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor); err != nil {
		return false
	}
	return major > 5 || (major == 5 && minor >= 14)
}
