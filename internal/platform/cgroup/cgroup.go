// Package cgroup has the kernel enforce the limits of runs, on a host that has delegated a cgroup v2 to the server.
//
// The delegated cgroup gets two children: dispatch-server, and runs, which carries the host's total and has one child for each shim.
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

// Backstop returns the limits that the kernel gets. They leave the shim room to act first, since only it can choose
// the tool and tell it why, and they cover the sandbox's own first process.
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

// Events counts what the kernel has done to a group.
type Events struct{ OOMKills, RefusedForks int }

// Events reads the counts. One that cannot be read is zero.
func (g Group) Events() Events {
	return Events{OOMKills: readCount(g.Dir, "memory.events", "oom_kill"), RefusedForks: readCount(g.Dir, "pids.events", "max")}
}

func setLimits(dir string, limits run.ResourceLimits) error {
	if err := write(dir, "memory.max", numberOrMax(int64(limits.Memory))); err != nil {
		return err
	}
	// A run that could swap would slow the whole host down before it met its limit. The file needs swap accounting.
	if _, err := os.Stat(filepath.Join(dir, "memory.swap.max")); !errors.Is(err, fs.ErrNotExist) {
		if err := write(dir, "memory.swap.max", "0"); err != nil {
			return err
		}
	}
	return write(dir, "pids.max", numberOrMax(int64(limits.Processes)))
}

func numberOrMax(limit int64) string {
	if limit == 0 {
		return "max"
	}
	return strconv.FormatInt(limit, 10)
}

func write(dir, name, value string) error {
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
