package family

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const waitAll = syscall.WALL

// AdoptOrphans makes this process the parent of each descendant that loses its own.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// Protect closes this process's memory and descriptors to the agent, which runs as the same user.
func Protect() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// AgentAttributes give the agent a session of its own, and end it with its parent.
func AgentAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// Marked adds nothing: a subreaper needs no mark to know its descendants.
func Marked(env []string) []string { return env }

// KillDescendants returns when this process has none. It kills only its own children, whose pids cannot be reused
// before it reaps them; as a subreaper it then inherits theirs. A process that it misses is met in the next round.
func KillDescendants(int) {
	self := strconv.Itoa(os.Getpid())
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if _, left := Reap(0); !left {
			return
		}
		if self == "1" {
			// The first process of a sandbox reaches all the others, and only them, at one stroke.
			_ = syscall.Kill(-1, syscall.SIGKILL)
		}
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && parentOf(entry.Name()) == self {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		time.Sleep(pause)
	}
}

func parentOf(pid string) string {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	// The program's name, in parentheses, may hold anything. The state and the parent follow it.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if err != nil || len(fields) < 2 {
		return ""
	}
	return string(fields[1])
}
