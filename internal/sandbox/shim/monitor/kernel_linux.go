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

// Prepare sets on this process what its descendants inherit: the kernel kills them first when the host has no memory
// left, and refuses them far more processes than their limit. It must come before the process makes itself undumpable.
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

// countsProcessesPerSandbox reports whether RLIMIT_NPROC counts this sandbox alone, and not all of the user's
// processes. That takes a user namespace of its own, which maps one user, and Linux 5.14.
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
