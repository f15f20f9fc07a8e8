package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/egress/downloads"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/toolenv"
	"github.com/dispatch/dispatch/internal/platform/cgroup"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/home"
	"github.com/dispatch/dispatch/internal/platform/machine"
	"github.com/dispatch/dispatch/internal/sandbox"
)

// maxDownloadBytes bounds the package files that spaces share. On a small disk, they get a twentieth of it instead.
const maxDownloadBytes = 10 << 30

// probeHost finds out what this machine offers. A missing sandbox is no error:
// the server then still serves what it has stored, and only refuses new runs.
func probeHost(ctx context.Context, config Config, dir home.Dir) (*local.Host, error) {
	name, err := dir.Keep("host", newHostName)
	if err != nil {
		return nil, fmt.Errorf("read the host's name: %w", err)
	}
	shim, err := home.Program("dispatch-shim")
	if err != nil {
		return nil, err
	}
	host := &local.Host{Name: name, Dir: dir, Shim: shim}

	host.Sandbox, host.SandboxErr = sandbox.Open(ctx, sandbox.Config{Off: config.Sandbox == "off", DataDir: string(dir), Shim: shim})
	if host.SandboxErr != nil {
		slog.Error("no run can start", "error", host.SandboxErr)
	}
	measured, err := machine.Measure(string(dir))
	if err != nil {
		return nil, fmt.Errorf("measure the machine's memory and disk: %w", err)
	}
	host.Limits = measured.Limits(config.limits())
	host.Cgroup = openCgroup(host.Limits)
	host.Network, err = readNetwork(dir)
	if err != nil {
		return nil, err
	}
	// An earlier server may have left the files of its setup commands. Any that cannot be deleted do no harm.
	_ = os.RemoveAll(host.ScratchDir())
	return host, nil
}

// newHostName makes up a name that tells this data folder from every other, even from others on the same machine.
func newHostName() string {
	hostname, _ := os.Hostname()
	return strings.ToLower(cmp.Or(hostname, "host") + "-" + rand.Text()[:6])
}

// openCgroup returns the cgroup below which runs get their own, or "" if the server has none to use.
func openCgroup(limits run.HostLimits) string {
	total := run.ResourceLimits{Memory: limits.TotalMemory, Processes: limits.TotalProcesses}
	group, err := cgroup.Local().Open(context.Background(), total)
	if errors.Is(err, cgroup.ErrNotDelegated) {
		slog.Debug("the shims alone enforce the runs' limits", "reason", err)
		return ""
	}
	if err != nil {
		slog.Warn("the delegated cgroup cannot be used, so the shims alone enforce the runs' limits", "error", err)
		return ""
	}
	return group
}

// readNetwork reads how the server's user reaches package registries, and sets up the store of package files that spaces share.
func readNetwork(dir home.Dir) (toolenv.Machine, error) {
	userHome, _ := os.UserHomeDir() // A user without a home folder has no settings to read there.
	network, err := toolenv.Read(os.Getenv, userHome)
	if err != nil {
		return network, err
	}
	limit := uint64(maxDownloadBytes)
	if _, total, err := disk.Room(string(dir)); err == nil && total > 0 {
		limit = min(limit, total/20)
	}
	packages := downloads.NewStore(dir.Path("downloads"), int64(limit))
	if err := network.ShareDownloads(packages, dir.Path("certificates")); err != nil {
		return network, fmt.Errorf("set up the shared package downloads: %w", err)
	}
	if err := network.ShareCargoConfig(string(dir)); err != nil {
		return network, fmt.Errorf("write Cargo's settings: %w", err)
	}
	return network, nil
}
