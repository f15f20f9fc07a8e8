package monitor

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick is the unit of the times in /proc, which is the same on every Linux.
const clockTick = 10 * time.Millisecond

// ownsNamespace reports whether this is the first process of a sandbox's PID namespace. If so, /proc shows it exactly the
// run's processes.
func ownsNamespace() bool { return os.Getpid() == 1 }

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// descendants returns the pids of this process's descendants. It may stop early once it has more than most, unless that is
// zero.
func descendants(most int) []int {
	if ownsNamespace() {
		return numberedEntries("/proc", 1)
	}
	childrenOf := listedChildren
	if !kernelListsChildren() {
		childrenOf = scanChildren()
	}
	pids := childrenOf(os.Getpid())
	for i := 0; i < len(pids) && (most == 0 || len(pids) <= most); i++ {
		pids = append(pids, childrenOf(pids[i])...)
	}
	return pids
}

var kernelListsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

func listedChildren(pid int) (children []int) {
	for _, thread := range numberedEntries(procPath(pid, "task"), 0) {
		for field := range strings.FieldsSeq(string(readProc(pid, "task/"+strconv.Itoa(thread)+"/children"))) {
			if child, err := strconv.Atoi(field); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// scanChildren reads all of the host's processes, and returns a lookup of each one's children. It is for kernels that do not
// list them.
func scanChildren() func(pid int) []int {
	children := map[int][]int{}
	for _, pid := range numberedEntries("/proc", 0) {
		if p, found := readStat(pid); found {
			children[p.parent] = append(children[p.parent], pid)
		}
	}
	return func(pid int) []int {
		// Each list is given out only once, because a reused pid could make a cycle.
		defer delete(children, pid)
		return children[pid]
	}
}

func numberedEntries(dir string, except int) (numbers []int) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0) // The process may have ended.
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil && number != except {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// readProc returns one of a process's files in /proc, or nothing if the process has ended.
func readProc(pid int, name string) []byte {
	text, _ := os.ReadFile(procPath(pid, name))
	return text
}

func readProcess(pid int) (process, bool) {
	p, found := readStat(pid)
	status := readProc(pid, "status")
	p.private = sizeField(status, "RssAnon") + sizeField(status, "VmSwap")
	p.shared = sizeField(status, "RssShmem")
	return p, found
}

func readStat(pid int) (process, bool) {
	stat := readProc(pid, "stat")
	// The second field is the program's name, in parentheses, and may hold spaces. So split only what follows it.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 20 {
		return process{}, false
	}
	// field numbers the fields as proc_pid_stat(5) does.
	field := func(number int) int64 {
		value, _ := strconv.ParseInt(fields[number-3], 10, 64)
		return value
	}
	return process{
		pid:     pid,
		zombie:  fields[0] == "Z" && field(20) <= 1,
		stopped: fields[0] == "T" || fields[0] == "t",
		parent:  int(field(4)),
		group:   int(field(5)),
		cpu:     time.Duration(field(14)+field(15)+field(16)+field(17)) * clockTick,
		threads: field(20),
		started: uint64(field(22)),
	}, true
}

// withProportionalMemory returns p with each shared page divided among the processes that share it, if the kernel reports
// that.
func withProportionalMemory(p process) process {
	rollup := readProc(p.pid, "smaps_rollup")
	if bytes.Contains(rollup, []byte("\nPss_Anon:")) {
		p.private = sizeField(rollup, "Pss_Anon") + sizeField(rollup, "SwapPss")
		p.shared = sizeField(rollup, "Pss_Shmem")
	}
	return p
}

// sizeField returns the size, in bytes, from a line such as "RssAnon:  12 kB".
func sizeField(text []byte, name string) int64 {
	_, rest, _ := bytes.Cut(text, []byte("\n"+name+":"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kib, _ := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
	return kib << 10
}

// hasOurStdio reports whether a process has the stdin and the stdout that this one gave the agent.
func hasOurStdio(pid int) bool {
	for fd := range 2 {
		var ours, theirs unix.Stat_t
		if unix.Fstat(fd, &ours) != nil || unix.Stat(procPath(pid, "fd/"+strconv.Itoa(fd)), &theirs) != nil {
			return false
		}
		if ours.Dev != theirs.Dev || ours.Ino != theirs.Ino {
			return false
		}
	}
	return true
}

// hasOpen reports whether a process has one of the files open.
func hasOpen(pid int, files []string) bool {
	return slices.ContainsFunc(numberedEntries(procPath(pid, "fd"), -1), func(fd int) bool {
		target, err := os.Readlink(procPath(pid, "fd/"+strconv.Itoa(fd)))
		return err == nil && slices.Contains(files, target)
	})
}

// writeToStderr writes text to another process's stderr without blocking, and reports whether it could.
func writeToStderr(pid int, text string) bool {
	fd, err := unix.Open(procPath(pid, "fd/2"), unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return sendToStderr(pid, text)
	}
	defer func() { _ = unix.Close(fd) }()
	_, err = unix.Write(fd, []byte(text))
	return err == nil
}

// sendToStderr is writeToStderr for a stderr that is a socket, which cannot be opened through /proc. Node gives its children
// sockets in place of pipes.
func sendToStderr(pid int, text string) bool {
	handle, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(handle) }()
	socket, err := unix.PidfdGetfd(handle, unix.Stderr, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(socket) }()
	return unix.Send(socket, []byte(text), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) == nil
}
