// Package local describes the host that this server runs on: its name, its sandbox, its limits, and whether it can take a run.
package local

import (
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/toolenv"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/machine"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/usage"
)

// minFreeBytes is the free disk space below which new work is refused.
// It is kept back so that the runs under way can still store their events and close.
const minFreeBytes = 64 << 20

// Host is what the server found out about its machine when it started. It does not change afterwards.
type Host struct {
	// Name tells this host from the others that share its database.
	Name string
	// Dir is the data folder.
	Dir home.Dir
	// Shim is the path of the dispatch-shim program.
	Shim string
	// Sandbox confines agents. It is nil when the host has no working sandbox, and SandboxErr then says why.
	Sandbox    *sandbox.Sandbox
	SandboxErr error
	// Network is how programs on this host reach package registries.
	Network toolenv.Machine
	// Limits bound the resources of each run, and of all runs together.
	Limits run.HostLimits
	// Cgroup is the folder below which each run gets a cgroup. It is empty if none was delegated to the server.
	Cgroup string
}

// RunsDir holds a folder for each run, named by the run's id.
func (h *Host) RunsDir() string { return h.Dir.Path("runs") }

// ScratchDir holds the files that a sandbox beside the agents, such as a setup command's, needs while it runs.
func (h *Host) ScratchDir() string { return h.Dir.Path("scratch") }

// OldCachesDir holds the package caches that the spaces of a workspace shared in data format 1.
func (h *Host) OldCachesDir() string { return h.Dir.Path("caches") }

// usageDir is where each shim publishes what its run uses, for the other shims and the server to add up.
func (h *Host) usageDir() string { return h.Dir.Path("usage") }

// CheckSandbox returns a refusal for the user if the host has no sandbox. It can then take no run until someone repairs it.
func (h *Host) CheckSandbox() error {
	if h.SandboxErr != nil {
		return run.Invalidf("%v; then `dispatch down`, so that the next server probes again", h.SandboxErr)
	}
	return nil
}

// CheckDisk returns a refusal for the user if the data folder's disk is full.
func (h *Host) CheckDisk() error {
	free, _, err := disk.Room(string(h.Dir))
	if err != nil {
		return fmt.Errorf("measure the disk of %s: %w", h.Dir, err)
	}
	if free < minFreeBytes {
		return run.Invalidf("the disk that holds %s is full (%d MiB are free, and a run needs %d): free some space, for example with `dispatch space rm`",
			h.Dir, free>>20, minFreeBytes>>20)
	}
	return nil
}

// Shortage names the resource that the host has too little of to start a run now, or returns "".
// A shortage refuses no run: new runs wait until it is over.
func (h *Host) Shortage() string {
	measured, err := machine.Measure(string(h.Dir))
	if err != nil {
		slog.Error("runs start although the host's free memory and disk are unknown", "error", err)
		return ""
	}
	usedByRuns := run.Size(usage.Sum(h.usageDir()).Memory)
	return measured.Shortage(h.Limits, usedByRuns)
}

// ApplyTotalLimits makes the processes of a shim count towards the limits on all of the host's runs together.
func (h *Host) ApplyTotalLimits(spec *shim.Spec) {
	spec.Cgroup = h.Cgroup
	spec.Host = usage.Host{
		Dir:   h.usageDir(),
		Total: usage.Amount{Memory: int64(h.Limits.TotalMemory), Processes: int64(h.Limits.TotalProcesses)},
	}
}

// ShimFolder is the name of the shim's folder in that of a run.
const ShimFolder = "shim"

// ShimDir returns the folder of a run's shim, which holds its journal and its door.
func (h *Host) ShimDir(runID string) string { return filepath.Join(h.RunsDir(), runID, ShimFolder) }
