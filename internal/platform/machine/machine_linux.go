package machine

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/core/run"
)

func memory() (total, free run.Size, err error) { return readMemory(os.DirFS("/")) }

func maxProcesses() int {
	most := readMaxProcesses(os.DirFS("/"))
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return most
	}
	return int(min(limit.Cur, uint64(most)))
}

// memoryFiles names the files in which cgroup v2, and then cgroup v1, report memory.
var memoryFiles = []struct{ limit, usage, statPrefix string }{
	{"memory.max", "memory.current", ""},
	{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
}

// readMemory returns the lowest total and free memory among the machine and all the cgroups that contain this process.
func readMemory(root fs.FS) (total, free run.Size, err error) {
	info := readTable(root, "proc/meminfo")
	physical := run.Size(info["MemTotal:"]) * run.KiB
	total = physical
	free = run.Size(info["MemAvailable:"]) * run.KiB
	if total == 0 {
		return 0, 0, errors.New("/proc/meminfo gives no total: mount /proc")
	}
	for _, dir := range cgroupDirs(root, "memory") {
		for _, files := range memoryFiles {
			limit, found := readNumber(root, path.Join(dir, files.limit))
			if !found || run.Size(limit) > physical {
				continue
			}
			used, _ := readNumber(root, path.Join(dir, files.usage))
			// The file cache counts as free, because the kernel gives it up on demand.
			stat := readTable(root, path.Join(dir, "memory.stat"))
			used -= stat[files.statPrefix+"active_file"] + stat[files.statPrefix+"inactive_file"]
			total = min(total, run.Size(limit))
			free = min(free, run.Size(max(0, limit-used)))
		}
	}
	return total, free, nil
}

// readMaxProcesses returns the lowest limit on processes among the kernel and all the cgroups that contain this process.
func readMaxProcesses(root fs.FS) int {
	files := []string{"proc/sys/kernel/pid_max", "proc/sys/kernel/threads-max"}
	for _, dir := range cgroupDirs(root, "pids") {
		files = append(files, path.Join(dir, "pids.max"))
	}
	most := int64(math.MaxInt32)
	for _, file := range files {
		if limit, found := readNumber(root, file); found {
			most = min(most, limit)
		}
	}
	return int(most)
}

// cgroupDirs lists the folders of this process's cgroup and of those above it. In a container some may not exist.
func cgroupDirs(root fs.FS, controller string) (dirs []string) {
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup") // A kernel without cgroups has no such file.
	for line := range strings.Lines(string(memberships)) {
		// A line is ID:CONTROLLERS:PATH. The line for cgroup v2 names no controllers.
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		controllers, group := fields[1], path.Join("/", fields[2])
		if controllers != "" && !slices.Contains(strings.Split(controllers, ","), controller) {
			continue
		}
		mount := path.Join("sys/fs/cgroup", controllers)
		for ; group != "/"; group = path.Dir(group) {
			dirs = append(dirs, path.Join(mount, group))
		}
		dirs = append(dirs, mount)
	}
	return dirs
}

// readNumber reads a file that holds one number. It reports false if the file is missing or says "max".
func readNumber(root fs.FS, name string) (number int64, found bool) {
	text, err := fs.ReadFile(root, name)
	if err != nil {
		return 0, false
	}
	number, err = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return number, err == nil
}

// readTable reads a file in which each line has a name and a number. A missing file gives an empty table.
func readTable(root fs.FS, name string) map[string]int64 {
	table := map[string]int64{}
	text, _ := fs.ReadFile(root, name)
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			table[fields[0]], _ = strconv.ParseInt(fields[1], 10, 64)
		}
	}
	return table
}
