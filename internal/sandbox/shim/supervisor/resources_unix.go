//go:build unix

package supervisor

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/cgroup"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/monitor"
	"github.com/dispatch/dispatch/internal/sandbox/shim/usage"
)

// recheckInterval is how often the host's total and the cgroup's counters are read while no sample arrives.
const recheckInterval = time.Second

// accountant is the supervisor's part in enforcing limits. It keeps the run's peak usage, compares the run with the host's
// other runs, and reports what the kernel did in the run's cgroup. It is not safe for concurrent use.
type accountant struct {
	limits run.ResourceLimits
	entry  usage.Entry
	// group is nil if the run has no cgroup. reported holds the cgroup's counters as they were last reported.
	group    *cgroup.Group
	reported cgroup.Events

	peakMemory int64
	cpu        time.Duration
	postFailed bool
}

func (a *accountant) record(sample monitor.Sample) {
	a.peakMemory = max(a.peakMemory, sample.Memory)
	a.cpu = max(a.cpu, sample.CPU)
	if a.entry.Host.Dir == "" {
		return
	}
	if err := a.entry.Post(sample.Amount); err != nil && !a.postFailed {
		a.postFailed = true
		fmt.Fprintln(os.Stderr, "the run does not count towards the host's total:", err)
	}
}

// needsRechecks reports whether a limit can be hit with no sample arriving: by the kernel acting on the cgroup, or by other
// runs growing.
func (a *accountant) needsRechecks() bool { return a.group != nil || a.entry.Large() }

func (a *accountant) excess() (usage.Excess, bool) {
	if !a.entry.Large() {
		return usage.Excess{}, false
	}
	return a.entry.Excess()
}

// kernelHits returns a LimitHit for each kind of limit that the kernel has enforced on the run since the last call.
func (a *accountant) kernelHits(agentKilled bool) (hits []journal.LimitHit) {
	if a.group == nil {
		return nil
	}
	events := a.group.Events()
	if events.OOMKills > a.reported.OOMKills {
		text := fmt.Sprintf("The kernel killed a process: the run went over its memory limit of %s, or the host's runs over their total. "+
			"Use less at once, or ask for a run with a higher --memory.", a.limits.Memory)
		hits = append(hits, journal.LimitHit{Resource: run.ResourceMemory, Text: text, Fatal: agentKilled})
	}
	if events.RefusedForks > a.reported.RefusedForks {
		text := fmt.Sprintf("The kernel refused to start a process: the run went over its limit of %d processes and threads, "+
			"or the host's runs over their total. Start fewer at once.", a.limits.Processes)
		hits = append(hits, journal.LimitHit{Resource: run.ResourceProcesses, Text: text})
	}
	a.reported = events
	return hits
}

// finish cleans up after a run that has no process left, and returns what it used. It takes the larger of two counts. The
// kernel's count for this process's children includes peaks between two samples. The samples include the processes of a
// killed sandbox, which were never waited for.
func (a *accountant) finish() *run.Resources {
	if err := a.entry.Close(); err != nil {
		fmt.Fprintln(os.Stderr, "remove the run's usage file:", err)
	}
	if a.group != nil {
		if err := a.group.Remove(); err != nil {
			fmt.Fprintln(os.Stderr, "remove the run's cgroup:", err)
		}
	}
	var children syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_CHILDREN, &children) == nil {
		largest := children.Maxrss
		if runtime.GOOS != "darwin" {
			largest <<= 10 // Linux counts in KiB, and macOS in bytes.
		}
		a.peakMemory = max(a.peakMemory, largest)
		a.cpu = max(a.cpu, time.Duration(children.Utime.Nano()+children.Stime.Nano()))
	}
	return &run.Resources{PeakMemoryBytes: a.peakMemory, CPUMillis: a.cpu.Milliseconds()}
}

// worthReporting reports whether a sample differs enough from the last one reported to be worth waking the supervisor.
func worthReporting(last, now monitor.Sample) bool {
	differs := func(a, b, least int64) bool { return max(a-b, b-a) > max(least, a/64) }
	return differs(last.Memory, now.Memory, int64(4*run.MiB)) || differs(last.Processes, now.Processes, 8) || now.CPU-last.CPU > time.Second
}
