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

// mark is an environment variable with a random value, which the supervisor chooses. Every descendant has it, unless it has
// cleared its environment.
var mark = markKey + "=" + cmp.Or(os.Getenv(markKey), rand.Text())

// Marked returns env with the mark by which KillDescendants recognises a process that has left its parent.
func Marked(env []string) []string { return append(slices.Clone(env), mark) }

// AdoptOrphans does nothing. On macOS every orphan goes to launchd, so KillDescendants has to search for them.
func AdoptOrphans() error { return nil }

// Protect does nothing. On macOS the init runs outside the sandbox, so Seatbelt protects it.
func Protect() error { return nil }

// AgentAttributes returns the attributes that give the agent a session of its own.
func AgentAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// KillDescendants kills the run's processes until it finds no more that it can kill. agent is the agent's pid, or 0 if none
// was started.
func KillDescendants(agent int) {
	run := newFinder(os.Getpid(), agent)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		Reap(0)
		killed := false
		for _, pid := range run.find(processes()) {
			if syscall.Kill(pid, syscall.SIGKILL) == nil {
				killed = true
			}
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
		// If a process's environment cannot be read, it may still be recognised by its parent or its session.
		start, _ := unix.SysctlRaw("kern.procargs2", pid)
		table = append(table, process{pid, int(info.Eproc.Ppid), session, bytes.Contains(start, []byte("\x00"+mark+"\x00"))})
	}
	return table
}
