package cgroup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// serverGroup is also named by DelegateSubgroup in the systemd unit.
	serverGroup = "dispatch-server"
	runsGroup   = "runs"
	scopePrefix = "dispatch-"
)

// ErrNotDelegated means that this host has no cgroup v2 for the server to manage.
var ErrNotDelegated = errors.New("no cgroup v2 is delegated to the server")

// System is where a host shows its cgroups.
type System struct {
	// Mount is the root of the cgroup v2 tree, and Membership the file that names this process's cgroup.
	Mount, Membership string
	// StartScope, if set, has systemd's user manager move this process to a new delegated scope of that name.
	StartScope func(ctx context.Context, unit string) error
}

// Local is this host's.
func Local() System {
	s := System{Mount: "/sys/fs/cgroup", Membership: "/proc/self/cgroup"}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		if _, err := os.Stat(filepath.Join(dir, "systemd", "private")); err == nil {
			s.StartScope = startScope
		}
	}
	return s
}

// Open takes up the cgroup that was delegated to this process, and gives its runs the total. It returns the folder
// in which to Create their groups. It changes nothing on a host where it finds no delegation.
func (s System) Open(ctx context.Context, total run.ResourceLimits) (string, error) {
	top, err := s.delegated(ctx)
	if err != nil {
		return "", err
	}
	if !hasControllers(top) {
		return "", fmt.Errorf("%w: %s lacks the memory or the pids controller", ErrNotDelegated, top)
	}
	if err := moveProcesses(top, filepath.Join(top, serverGroup)); err != nil {
		return "", err
	}
	runs := filepath.Join(top, runsGroup)
	if err := os.MkdirAll(runs, 0o755); err != nil {
		return "", fmt.Errorf("make the cgroup of the runs: %w", err)
	}
	for _, dir := range []string{top, runs} {
		if err := write(dir, "cgroup.subtree_control", "+memory +pids"); err != nil {
			return "", err
		}
	}
	removeEmpty(runs)
	return runs, setLimits(runs, Backstop(total))
}

// delegated returns the folder of the cgroup that this process may manage.
func (s System) delegated(ctx context.Context) (string, error) {
	own := s.own()
	if own == "" || !hasControllers(s.Mount) {
		return "", ErrNotDelegated
	}
	// The host's own root has no limits to set. A root that has is a container's.
	_, err := os.Stat(filepath.Join(s.Mount, "memory.max"))
	inContainer := err == nil

	switch {
	case path.Base(own) == serverGroup:
		// Our unit started the server here, or an earlier server of this container moved all its processes here.
		return filepath.Join(s.Mount, path.Dir(own)), nil
	case own == "/" && inContainer:
		return s.Mount, nil
	case s.StartScope == nil || strings.HasSuffix(own, ".service"):
		// systemd would lose track of a service that left its cgroup, and could not restart one that had divided it.
		return "", ErrNotDelegated
	}
	return s.enterScope(ctx)
}

func (s System) enterScope(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	unit := scopePrefix + strings.ToLower(rand.Text()[:8]) + ".scope"
	if err := s.StartScope(ctx, unit); err != nil {
		return "", fmt.Errorf("%w: ask systemd's user manager for one: %w", ErrNotDelegated, err)
	}
	for path.Base(s.own()) != unit {
		select {
		case <-ctx.Done():
			return "", fmt.Errorf("%w: systemd's user manager did not move the server to %s", ErrNotDelegated, unit)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return filepath.Join(s.Mount, s.own()), nil
}

func startScope(ctx context.Context, unit string) error {
	out, err := exec.CommandContext(ctx, "busctl", "--user", "call",
		"org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail",
		"3", "PIDs", "au", "1", strconv.Itoa(os.Getpid()), "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed",
		"0").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}

// own returns the path of this process's cgroup v2, or nothing.
func (s System) own() string {
	memberships, _ := os.ReadFile(s.Membership) // only Linux has it
	for line := range strings.Lines(string(memberships)) {
		if group, found := strings.CutPrefix(strings.TrimSpace(line), "0::"); found && !strings.Contains(group, "..") {
			return group
		}
	}
	return ""
}

func hasControllers(dir string) bool {
	controllers := readFields(dir, "cgroup.controllers")
	return slices.Contains(controllers, "memory") && slices.Contains(controllers, "pids")
}

// moveProcesses empties a cgroup, since one that has processes of its own cannot give its children limits.
func moveProcesses(from, to string) error {
	if err := os.MkdirAll(to, 0o755); err != nil {
		return fmt.Errorf("%w: %w", ErrNotDelegated, err)
	}
	for _, pid := range readFields(from, "cgroup.procs") {
		if err := write(to, "cgroup.procs", pid); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return nil
}

// removeEmpty deletes the groups of shims that were killed. The kernel keeps each that still has a process.
func removeEmpty(runs string) {
	entries, _ := os.ReadDir(runs)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = Group{Dir: filepath.Join(runs, entry.Name())}.Remove()
		}
	}
}
