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
	// serverGroup must match DelegateSubgroup in the systemd unit.
	serverGroup = "dispatch-server"
	runsGroup   = "runs"
	scopePrefix = "dispatch-"
)

// ErrNotDelegated means that this host has no cgroup v2 for the server to manage.
var ErrNotDelegated = errors.New("no cgroup v2 is delegated to the server")

// System says where a host's cgroups are found. Tests point it at ordinary folders.
type System struct {
	// Mount is the root of the cgroup v2 tree.
	Mount string
	// Membership is the file that names this process's cgroup.
	Membership string
	// StartScope, if set, has systemd's user manager move this process to a new delegated scope of that name.
	StartScope func(ctx context.Context, unit string) error
}

// Local returns the System of this host. It sets StartScope only if systemd's user manager is running.
func Local() System {
	s := System{Mount: "/sys/fs/cgroup", Membership: "/proc/self/cgroup"}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		if _, err := os.Stat(filepath.Join(dir, "systemd", "private")); err == nil {
			s.StartScope = startScope
		}
	}
	return s
}

// Open prepares the cgroup that was delegated to this process, and limits all runs together to total. It returns
// the parent folder to pass to Create. If no cgroup is delegated, it changes nothing and returns ErrNotDelegated.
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
		if err := writeSetting(dir, "cgroup.subtree_control", "+memory +pids"); err != nil {
			return "", err
		}
	}
	removeEmpty(runs)
	return runs, setLimits(runs, Backstop(total))
}

// delegated returns the folder of the cgroup that this process may manage.
func (s System) delegated(ctx context.Context) (string, error) {
	own := s.ownGroup()
	if own == "" || !hasControllers(s.Mount) {
		return "", ErrNotDelegated
	}
	// The machine's real root cgroup has no memory.max, so a root that has one belongs to a container.
	_, err := os.Stat(filepath.Join(s.Mount, "memory.max"))
	inContainer := err == nil

	switch {
	case path.Base(own) == serverGroup:
		// Either the systemd unit started the server here, or an earlier server moved all of the container's processes here.
		return filepath.Join(s.Mount, path.Dir(own)), nil
	case own == "/" && inContainer:
		return s.Mount, nil
	case s.StartScope == nil || strings.HasSuffix(own, ".service"):
		// A service must stay as it is. systemd would lose track of it if it moved to a scope,
		// and could not restart it if it created child cgroups without delegation.
		return "", ErrNotDelegated
	}
	return s.enterScope(ctx)
}

// enterScope has systemd move this process into a new delegated scope, and returns the scope's folder once it is there.
func (s System) enterScope(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	unit := scopePrefix + strings.ToLower(rand.Text()[:8]) + ".scope"
	if err := s.StartScope(ctx, unit); err != nil {
		return "", fmt.Errorf("%w: ask systemd's user manager for one: %w", ErrNotDelegated, err)
	}
	for path.Base(s.ownGroup()) != unit {
		select {
		case <-ctx.Done():
			return "", fmt.Errorf("%w: systemd's user manager did not move the server to %s", ErrNotDelegated, unit)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return filepath.Join(s.Mount, s.ownGroup()), nil
}

// startScope calls StartTransientUnit of systemd's user manager over D-Bus.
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

// ownGroup returns the path of this process's cgroup v2. It is empty if there is none, or if it lies outside the mounted tree.
func (s System) ownGroup() string {
	memberships, _ := os.ReadFile(s.Membership) // Only Linux has this file.
	for line := range strings.Lines(string(memberships)) {
		group, found := strings.CutPrefix(strings.TrimSpace(line), "0::")
		if found && !strings.Contains(group, "..") {
			return group
		}
	}
	return ""
}

// hasControllers reports whether a cgroup can limit both memory and processes.
func hasControllers(dir string) bool {
	controllers := readFields(dir, "cgroup.controllers")
	return slices.Contains(controllers, "memory") && slices.Contains(controllers, "pids")
}

// moveProcesses moves every process of one cgroup to another. The kernel lets a cgroup set limits
// for its children only while it has no processes of its own.
func moveProcesses(from, to string) error {
	if err := os.MkdirAll(to, 0o755); err != nil {
		return fmt.Errorf("%w: %w", ErrNotDelegated, err)
	}
	for _, pid := range readFields(from, "cgroup.procs") {
		if err := writeSetting(to, "cgroup.procs", pid); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return nil
}

// removeEmpty deletes the cgroups that killed shims left behind. The kernel refuses to delete one that still has a process.
func removeEmpty(runs string) {
	entries, _ := os.ReadDir(runs)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = Group{Dir: filepath.Join(runs, entry.Name())}.Remove()
		}
	}
}
