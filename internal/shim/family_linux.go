package shim

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const waitAll = syscall.WALL

func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// protectInit closes the init's memory and descriptors to the agent, which runs as the same user.
func protectInit() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

func ownProgram() (string, error) { return "/proc/self/exe", nil }

func socketPair() ([2]int, error) {
	return syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
}

func agentAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// marked adds nothing: a subreaper needs no mark to know its descendants.
func marked(env []string) []string { return env }

// killDescendants returns when this process has none. It kills only its own children, whose pids cannot be reused
// before it reaps them; as a subreaper it then inherits theirs. A process that it misses is met in the next round.
func killDescendants(int) {
	self := strconv.Itoa(os.Getpid())
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if _, left := reap(0); !left {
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
