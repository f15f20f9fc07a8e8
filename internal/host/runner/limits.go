package runner

import (
	"log/slog"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/machine"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/usage"
)

// Shortage says what this host has too little of to start a run, or nothing.
func (c Config) Shortage() string {
	host, err := machine.Measure(filepath.Dir(c.Dir))
	if err != nil {
		slog.Error("runs start although the host's free memory and disk are unknown", "error", err)
		return ""
	}
	return host.Shortage(c.Limits, run.Size(usage.Sum(c.UsageDir).Memory))
}

// countInTotal has a shim's processes count towards the host's total.
func (h *Runner) countInTotal(spec *shim.Spec) {
	spec.Cgroup = h.Cgroup
	spec.Host = usage.Host{Dir: h.UsageDir, Total: usage.Amount{Memory: int64(h.Limits.TotalMemory), Processes: int64(h.Limits.TotalProcesses)}}
}
