package family

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	waitAll = 0
	markKey = "DISPATCH_SHIM_MARK"
	// zombie is SZOMB of sys/proc.h.
	zombie = 5
)

// mark is made by the supervisor, and is in the environment of all that descends from it and has not cleared it.
var mark = markKey + "=" + cmp.Or(os.Getenv(markKey), rand.Text())

// Marked adds the mark by which KillDescendants knows a process that has left its parent.
func Marked(env []string) []string { return append(slices.Clone(env), mark) }

// AdoptOrphans cannot: on macOS every orphan goes to launchd, so KillDescendants has to search.
func AdoptOrphans() error { return nil }

// Protect leaves that to Seatbelt, outside of which the init runs.
func Protect() error { return nil }

// AgentAttributes give the agent a session of its own.
func AgentAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// KillDescendants returns when it finds no process of the run that it can kill. agent is 0 if none was started.
func KillDescendants(agent int) {
	run := newKin(os.Getpid(), agent)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		Reap(0)
		killed := false
		for _, pid := range run.find(processes()) {
			killed = syscall.Kill(pid, syscall.SIGKILL) == nil || killed
		}
		if !killed {
			return
		}
		time.Sleep(pause)
	}
}

// processes lists this user's living processes.
func processes() (table []process) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	if err != nil {
		fmt.Fprintln(os.Stderr, "list the run's processes:", err)
	}
	for _, info := range all {
		pid := int(info.Proc.P_pid)
		session, err := unix.Getsid(pid)
		if err != nil || info.Proc.P_stat == zombie {
			continue
		}
		start, _ := unix.SysctlRaw("kern.procargs2", pid) // A process that hides it may be known by its kin.
		table = append(table, process{pid, int(info.Eproc.Ppid), session, bytes.Contains(start, []byte("\x00"+mark+"\x00"))})
	}
	return table
}
