package monitor

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Prepare has nothing to set on macOS, where the limit on processes counts all of the user's.
func Prepare(run.ResourceLimits) error { return nil }

func ownsNamespace() bool { return false }

// descendants returns the pids of this process's descendants, including orphans that are still in a descendant's process
// group.
func descendants(int) (pids []int) {
	// If this fails, the next sample tries again.
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	found := map[int]bool{os.Getpid(): true}
	groups := map[int32]bool{}
	for grew := true; grew; {
		grew = false
		for _, info := range table {
			pid := int(info.Proc.P_pid)
			if found[pid] || (!found[int(info.Eproc.Ppid)] && !groups[info.Eproc.Pgid]) {
				continue
			}
			found[pid] = true
			grew = true
			groups[info.Eproc.Pgid] = int(info.Eproc.Pgid) != unix.Getpgrp()
			pids = append(pids, pid)
		}
	}
	return pids
}

// resourceUsage mirrors macOS's struct rusage_info_v0.
type resourceUsage struct {
	_            [16]byte
	user, system uint64
	_            [5]uint64
	footprint    uint64
	_            [2]uint64
}

// readProcess reads one process. It counts it as one thread, as the limit of macOS does.
func readProcess(pid int) (process, bool) {
	const (
		stopped      = 4 // SSTOP
		zombie       = 5 // SZOMB
		callProcInfo = 336
		pidRusage    = 9 // PROC_INFO_CALL_PIDRUSAGE
	)
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return process{}, false
	}
	// If the call is refused for this process, its usage stays zero.
	var used resourceUsage
	_, _, _ = unix.Syscall6(callProcInfo, pidRusage, uintptr(pid), 0, 0, uintptr(unsafe.Pointer(&used)), 0)
	p := process{
		pid: pid, parent: int(info.Eproc.Ppid), group: int(info.Eproc.Pgid), threads: 1, private: int64(used.footprint),
		started: uint64(info.Proc.P_starttime.Nano()), zombie: info.Proc.P_stat == zombie, stopped: info.Proc.P_stat == stopped,
	}
	if ticksPerSecond, err := unix.SysctlUint64("hw.tbfrequency"); err == nil && ticksPerSecond > 0 {
		p.cpu = time.Duration(float64(used.user+used.system) / float64(ticksPerSecond) * float64(time.Second))
	}
	return p, true
}

// withProportionalMemory returns p unchanged, since macOS's memory footprint already counts a shared page once.
func withProportionalMemory(p process) process { return p }

// hasOurStdio always reports false, since macOS does not show another process's descriptors.
func hasOurStdio(int) bool { return false }

// hasOpen is never called, since no sandbox on macOS has memory folders.
func hasOpen(int, []string) bool { return false }

// writeToStderr cannot reach another process's descriptors on macOS. The driver sends the agent a message instead.
func writeToStderr(int, string) bool { return false }
