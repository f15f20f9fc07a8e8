package e2e

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func commandLine(pid int) string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // a process that has ended has none
	return strings.ReplaceAll(string(line), "\x00", " ")
}

func parentOf(pid int) int {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 2 {
		return 0
	}
	parent, _ := strconv.Atoi(string(fields[1]))
	return parent
}

// isHarness leaves out the harness's children, which bear its name until they have started their own program.
func isHarness(pid int) bool {
	named := func(pid int) bool {
		program, _, _ := strings.Cut(commandLine(pid), " ")
		return strings.HasSuffix(program, "/dispatch-agent")
	}
	return named(pid) && !named(parentOf(pid)) && named(pid)
}

// killIf sends SIGKILL through a handle that is taken before the check, so a pid that was reused is never hit.
func killIf(pid int, ours func(pid int) bool) bool {
	if pid <= 1 {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // it only closes the handle
	return ours(pid) && process.Kill() == nil
}

// killAgent kills a run's harness, and reports whether it had one.
func (w *world) killAgent(l run.Log) bool {
	for _, pid := range processesOf(l.ID) {
		if killIf(pid, isHarness) {
			return true
		}
	}
	return false
}

// killShim kills a run's shim, and reports whether it had one.
func (w *world) killShim(l run.Log) bool {
	return killIf(parentOf(l.PID), func(pid int) bool {
		return strings.Contains(commandLine(pid), "supervise "+w.home.Path("runs/"+l.ID))
	})
}

// status returns once the server, its database and Temporal all answer.
func (w *world) status() (status api.Status) {
	w.t.Helper()
	ctx := w.context()
	w.check(client.Patiently(ctx, func() {}, func() (err error) {
		status, err = client.Get[api.Status](ctx, w.api, "status")
		return err
	}))
	return status
}

// killTemporal kills the bundled server, which dispatchd then starts again.
func (w *world) killTemporal() bool {
	return killIf(w.status().TemporalPID, func(pid int) bool { return parentOf(pid) == w.server.Process.Pid })
}

func (w *world) restart(signal syscall.Signal) {
	w.t.Helper()
	w.signal(signal)
	w.start()
}
