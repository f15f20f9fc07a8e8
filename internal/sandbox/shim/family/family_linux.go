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

// AdoptOrphans makes this process a subreaper: it becomes the parent of each descendant whose own parent ends.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// Protect keeps the agent, which runs as the same user, from reading this process's memory and descriptors.
func Protect() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// AgentAttributes returns the attributes that give the agent a session of its own, and kill it when its parent dies.
func AgentAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// Marked returns env unchanged, since a subreaper needs no mark to find its descendants.
func Marked(env []string) []string { return env }

// KillDescendants kills this process's descendants, and returns when none is left. It signals only its own children, whose
// pids cannot be reused before it reaps them. As a subreaper it then inherits their children, and kills those in the next
// round.
func KillDescendants(int) {
	self := strconv.Itoa(os.Getpid())
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if _, left := Reap(0); !left {
			return
		}
		if self == "1" {
			// For the first process of a sandbox, -1 means exactly all the other processes in it.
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
	if err != nil {
		return ""
	}
	// The program's name, in parentheses, may hold spaces. The state and the parent's pid follow it.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 2 {
		return ""
	}
	return string(fields[1])
}
