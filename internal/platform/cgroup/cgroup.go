// Package cgroup lets the kernel enforce the memory and process limits of runs, on a host that has delegated
// a cgroup v2 to the server.
//
// The delegated cgroup gets two children. "dispatch-server" holds the server itself. "runs" carries the limit
// for all runs together, and has one child for each run's shim.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Backstop returns the limits to give the kernel, which are a little above the run's own. The margin lets the shim act
// first, because only the shim can pick which tool to stop and tell the agent why. It also covers the sandbox's init process.
func Backstop(limits run.ResourceLimits) run.ResourceLimits {
	if limits.Memory > 0 {
		limits.Memory += min(limits.Memory/8, 512*run.MiB) + 16*run.MiB
	}
	if limits.Processes > 0 {
		limits.Processes += limits.Processes/8 + 32
	}
	return limits
}

// Group is the cgroup of one run.
type Group struct{ Dir string }

// Create makes a run's cgroup below parent.
func Create(parent, name string, limits run.ResourceLimits) (Group, error) {
	g := Group{Dir: filepath.Join(parent, name)}
	if err := os.Mkdir(g.Dir, 0o755); err != nil {
		return Group{}, fmt.Errorf("make the run's cgroup: %w", err)
	}
	if err := setLimits(g.Dir, Backstop(limits)); err != nil {
		return Group{}, errors.Join(err, g.Remove())
	}
	return g, nil
}

// Remove deletes a group that has no process left.
func (g Group) Remove() error { return os.Remove(g.Dir) }

// Events counts how often the kernel has enforced a group's limits.
type Events struct{ OOMKills, RefusedForks int }

// Events reads the group's counts. A count that cannot be read is zero.
func (g Group) Events() Events {
	return Events{OOMKills: readCount(g.Dir, "memory.events", "oom_kill"), RefusedForks: readCount(g.Dir, "pids.events", "max")}
}

func setLimits(dir string, limits run.ResourceLimits) error {
	if err := writeSetting(dir, "memory.max", numberOrMax(int64(limits.Memory))); err != nil {
		return err
	}
	// Swap is turned off, or a run would slow the whole host down before it reached its limit.
	// The file exists only if the kernel accounts for swap.
	if _, err := os.Stat(filepath.Join(dir, "memory.swap.max")); !errors.Is(err, fs.ErrNotExist) {
		if err := writeSetting(dir, "memory.swap.max", "0"); err != nil {
			return err
		}
	}
	return writeSetting(dir, "pids.max", numberOrMax(int64(limits.Processes)))
}

// numberOrMax formats a limit for a cgroup file, where "max" stands for no limit.
func numberOrMax(limit int64) string {
	if limit == 0 {
		return "max"
	}
	return strconv.FormatInt(limit, 10)
}

func writeSetting(dir, name, value string) error {
	if err := os.WriteFile(filepath.Join(dir, name), []byte(value), 0o644); err != nil {
		return fmt.Errorf("set a cgroup's %s to %s: %w", name, value, err)
	}
	return nil
}

// readFields returns the words of a file, and none if it cannot be read.
func readFields(dir, name string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(text))
}

// readCount returns the number that follows key in a file of "key number" lines, or zero.
func readCount(dir, file, key string) int {
	fields := readFields(dir, file)
	for i := 0; i+1 < len(fields); i += 2 {
		if fields[i] == key {
			count, _ := strconv.Atoi(fields[i+1])
			return count
		}
	}
	return 0
}
