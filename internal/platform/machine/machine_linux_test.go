package machine

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestAContainersLimitsCount(t *testing.T) {
	for name, files := range map[string]map[string]string{
		"v2, on a parent": {
			"proc/self/cgroup":               "0::/a/b\n",
			"sys/fs/cgroup/a/b/memory.max":   "max\n",
			"sys/fs/cgroup/a/memory.max":     "2147483648\n",
			"sys/fs/cgroup/a/memory.current": "2147483648\n",
			"sys/fs/cgroup/a/memory.stat":    "anon 1\nactive_file 536870912\ninactive_file 536870912\n",
			"sys/fs/cgroup/a/pids.max":       "500\n",
		},
		"v1, whose path the container cannot see": {
			"proc/self/cgroup":                           "4:memory:/docker/x\n3:pids:/docker/x\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "2147483648\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "1073741824\n",
			"sys/fs/cgroup/pids/pids.max":                "500\n",
		},
	} {
		root := fstest.MapFS{
			"proc/meminfo":            {Data: []byte("MemTotal: 16777216 kB\nMemAvailable: 8388608 kB\n")},
			"proc/sys/kernel/pid_max": {Data: []byte("32768\n")},
		}
		for path, text := range files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if total, free, err := readMemory(root); err != nil || total != 2*run.GiB || free != run.GiB {
			t.Errorf("%s: %s of %s are free, %v", name, free, total, err)
		}
		if got := readMaxProcesses(root); got != 500 {
			t.Errorf("%s: %d processes", name, got)
		}
	}
}

var laptop = State{Memory: 16 * run.GiB, FreeMemory: 8 * run.GiB, Disk: 512 * run.GiB, FreeDisk: 100 * run.GiB, Processes: 32768, CPUs: 8}

func TestDefaults(t *testing.T) {
	want := run.HostLimits{
		Run:         run.ResourceLimits{Memory: 10752 * run.MiB, Processes: 4096, Disk: 256 * run.GiB, Output: 512 * run.MiB},
		TotalMemory: 14 * run.GiB, TotalProcesses: 24576, MinFreeMemory: 512 * run.MiB, MinFreeDisk: 512 * run.MiB,
	}
	if got := laptop.Limits(run.HostLimits{}); got != want {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if got := laptop.Limits(run.HostLimits{TotalMemory: 4 * run.GiB}); got.Run.Memory != 3*run.GiB {
		t.Errorf("a total of 4 GiB gives a run %s", got.Run.Memory)
	}
}

func TestShortage(t *testing.T) {
	limits := laptop.Limits(run.HostLimits{})
	noDisk, noMemory := laptop, laptop
	noDisk.FreeDisk, noMemory.FreeMemory = run.MiB, run.MiB
	if got := laptop.Shortage(limits, run.GiB); got != "" {
		t.Errorf("a host with room is short of %s", got)
	}
	for want, got := range map[string]string{
		"disk space":   noDisk.Shortage(limits, 0),
		"memory: less": noMemory.Shortage(limits, 0),
		"memory: its":  laptop.Shortage(limits, 13*run.GiB),
	} {
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
