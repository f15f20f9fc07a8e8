//go:build unix

package monitor

import (
	"os"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/usage"
	"github.com/dispatch/dispatch/internal/sandbox/shim/wire"
)

// The pauses between samples.
const (
	busyInterval = 100 * time.Millisecond
	// quietInterval applies while the agent has tools running that use no CPU, and idleInterval while it has none.
	quietInterval = 250 * time.Millisecond
	idleInterval  = time.Second
)

// Config says what to watch.
type Config struct {
	Limits run.ResourceLimits
	// MemoryFolders are the run's own mounts whose files take up memory, such as a tmpfs.
	MemoryFolders []string
	// Agent is the pid of the run's main process, which is killed only if killing a tool would not help.
	Agent int
	// Wrapped says that Agent may be only a launcher, such as npx, which passes its stdin and stdout on to the real agent.
	Wrapped bool
	// Hit is called just before the kill that it reports. Sampled, if set, is called with each sample.
	Hit     func(journal.LimitHit)
	Sampled func(Sample)
}

// Sample is what a run uses at one moment.
type Sample struct {
	usage.Amount
	// CPU is the CPU time used so far, including that of processes that have ended.
	CPU time.Duration `json:"cpu"`
}

// Monitor watches the descendants of this process.
type Monitor struct {
	Config
	woken  chan struct{}
	excess chan usage.Excess
	// agent is Config.Agent, or what SetAgent has put in its place.
	agent atomic.Int64
	// agentKilled is set once the monitor has killed the agent, after which it stops.
	agentKilled bool
}

// Start starts a monitor. It runs until this process ends, or until it has had to kill the agent.
func Start(config Config) *Monitor {
	m := &Monitor{Config: config, woken: make(chan struct{}, 1), excess: make(chan usage.Excess, 1)}
	m.SetAgent(config.Agent)
	go m.watch()
	return m
}

// SetAgent names the run's main process, for a monitor that was started before it.
func (m *Monitor) SetAgent(pid int) { m.agent.Store(int64(pid)) }

// Wake has the monitor sample often for a moment, because the agent may be about to start a tool.
func (m *Monitor) Wake() { wire.Notify(m.woken) }

// Shed has the run get below what the host's other runs leave for it, unless it already has.
func (m *Monitor) Shed(excess usage.Excess) {
	select {
	case m.excess <- excess:
	default:
		// One is queued already, and the host's total is checked again soon.
	}
}

func (m *Monitor) watch() {
	timer := time.NewTimer(busyInterval)
	reserveThreads()
	var lastCPU time.Duration
	lastBusy := time.Now()
	interval := busyInterval
	for !m.agentKilled {
		select {
		case excess := <-m.excess:
			m.enforce(hostLimit(excess))
		case <-m.woken:
			lastBusy = time.Now()
			if interval > busyInterval {
				interval = busyInterval
				timer.Reset(0)
			}
		case <-timer.C:
			now := m.check()
			if now.cpu != lastCPU {
				lastCPU = now.cpu
				lastBusy = time.Now()
			}
			switch {
			case time.Since(lastBusy) < idleInterval:
				interval = busyInterval
			case len(now.processes) > len(m.agentProcesses(now)):
				interval = quietInterval
			default:
				interval = idleInterval
			}
			timer.Reset(interval)
		}
	}
}

// check takes a sample, and enforces the run's own limits.
func (m *Monitor) check() snapshot {
	now, complete := m.snapshot(m.Limits.Processes)
	if m.Limits.Processes > 0 && (!complete || now.total(run.ResourceProcesses) > int64(m.Limits.Processes)) {
		m.enforce(runLimit(run.ResourceProcesses, int64(m.Limits.Processes)))
		return now
	}
	if m.Sampled != nil {
		amount := usage.Amount{Memory: now.total(run.ResourceMemory), Processes: now.total(run.ResourceProcesses)}
		m.Sampled(Sample{Amount: amount, CPU: now.cpu})
	}
	if m.Limits.Memory > 0 && now.total(run.ResourceMemory) > int64(m.Limits.Memory) {
		m.enforce(runLimit(run.ResourceMemory, int64(m.Limits.Memory)))
	}
	return now
}

// process is a row of the system's process table.
type process struct {
	pid, parent, group int
	threads            int64
	// private is the process's anonymous memory. shared is that of its shared mappings, including mapped tmpfs files.
	private, shared int64
	// cpu is its CPU time, including that of the children that it has waited for.
	cpu time.Duration
	// started is its start time, in a unit that is only good for ordering processes by age.
	started         uint64
	zombie, stopped bool
}

func (p process) use(resource run.Resource) int64 {
	if resource == run.ResourceMemory {
		return p.private + p.shared
	}
	return p.threads
}

// snapshot is the state of all of a run's processes at one moment.
type snapshot struct {
	processes map[int]process
	// files is the total size of the files in the memory folders.
	files int64
	cpu   time.Duration
}

func (s snapshot) total(resource run.Resource) int64 {
	var threads, private, shared int64
	for _, p := range s.processes {
		threads += p.threads
		private += p.private
		shared += p.shared
	}
	if resource == run.ResourceProcesses {
		return threads
	}
	// A file in a memory folder that is also mapped shows up in both figures, and must count only once.
	return private + max(shared, s.files)
}

// snapshot reads all of the run's processes. It gives up, and reports that it is incomplete, once it finds more than
// maxProcesses (unless that is zero). A fork bomb would leave it too little CPU to read them all.
func (m *Monitor) snapshot(maxProcesses int) (s snapshot, complete bool) {
	tooMany := func(pids []int) bool { return maxProcesses > 0 && len(pids) > maxProcesses }
	s = snapshot{processes: map[int]process{}, files: sizeOfFolders(m.MemoryFolders), cpu: reapedCPU()}
	pids := descendants(maxProcesses)
	listed := time.Now()
	if tooMany(pids) {
		return s, false
	}
	for _, pid := range pids {
		if time.Since(listed) > busyInterval {
			if tooMany(descendants(maxProcesses)) {
				return s, false
			}
			listed = time.Now()
		}
		p, found := readProcess(pid)
		aboutToBeReaped := p.zombie && p.parent == os.Getpid()
		if found && !aboutToBeReaped {
			s.processes[pid] = p
			s.cpu += p.cpu
		}
	}
	// Forked processes share pages, and the quick figures count such a page in each of them. The exact figures take
	// milliseconds for each gigabyte, so they are read only if the run seems to be over its limit.
	if m.Limits.Memory > 0 && s.total(run.ResourceMemory) > int64(m.Limits.Memory) {
		s.divideSharedPages()
	}
	return s, true
}

func (s snapshot) divideSharedPages() {
	for pid, p := range s.processes {
		s.processes[pid] = withProportionalMemory(p)
	}
}
