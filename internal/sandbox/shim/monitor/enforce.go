//go:build unix

package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/sandbox/shim/usage"
)

// limit is an amount that the run must get below.
type limit struct {
	resource run.Resource
	most     int64
	// reason completes "Dispatch killed a command: ".
	reason string
}

func runLimit(resource run.Resource, most int64) limit {
	if resource == run.ResourceMemory {
		return limit{resource, most, fmt.Sprintf("the run went over its memory limit of %s. Use less at once, or ask for a run with a higher --memory.", run.Size(most))}
	}
	return limit{resource, most, fmt.Sprintf("the run went over its limit of %d processes and threads. Start fewer at once, or ask for a higher DISPATCH_RUN_PROCESSES.", most)}
}

func hostLimit(excess usage.Excess) limit {
	total := fmt.Sprintf("limit of %d processes and threads (DISPATCH_TOTAL_PROCESSES)", excess.Total)
	if excess.Resource == run.ResourceMemory {
		total = fmt.Sprintf("memory limit of %s (DISPATCH_TOTAL_MEMORY)", run.Size(excess.Total))
	}
	return limit{excess.Resource, excess.Allowed, "the host's runs together went over their " + total + ", and this run used the most. Use less at once, or try again later."}
}

// enforce kills what is most to blame, if the run is still over the limit.
func (m *Monitor) enforce(l limit) {
	if l.resource == run.ResourceProcesses {
		thaw := freeze()
		defer thaw()
	}
	now, _ := m.snapshot(0)
	if l.resource == run.ResourceMemory {
		now.divideSharedPages()
	}
	total := now.total(l.resource)
	if total <= l.most {
		return
	}

	agent := m.agentProcesses(now)
	tools := toolsOf(now, agent)
	if l.resource == run.ResourceMemory && now.files > total/2 && m.emptyMemoryFolders(l, now, tools) {
		return
	}
	agentUse := use(agent, l.resource)
	if len(tools) == 0 || agentUse > l.most/10*9 {
		m.Hit(journal.LimitHit{Resource: l.resource, Text: "Dispatch ended the run's main process: " + l.reason, Fatal: true})
		m.agentKilled = true
		kill(slices.Collect(maps.Values(now.processes)))
		return
	}

	victims := slices.MaxFunc(tools, func(a, b []process) int { return cmp.Compare(use(a, l.resource), use(b, l.resource)) })
	// A fork bomb that spreads over many process groups would grow back from any that were spared.
	if l.resource == run.ResourceProcesses && use(victims, l.resource) < (total-agentUse)/2 {
		victims = slices.Concat(tools...)
		// What shares the agent's group may be a part of it, such as an MCP server.
		apart := slices.DeleteFunc(slices.Clone(victims), func(p process) bool { return len(agent) > 0 && p.group == agent[0].group })
		if use(apart, l.resource) > (total-agentUse)/2 {
			victims = apart
		}
	}
	m.killTool(l.resource, "Dispatch killed a command: "+l.reason, now, victims)
}

// killTool leaves the text on the tool's stderr, by which it becomes part of the tool's result on any agent.
func (m *Monitor) killTool(resource run.Resource, text string, now snapshot, tool []process) {
	m.Hit(journal.LimitHit{Resource: resource, Text: text})
	for _, p := range slices.SortedFunc(slices.Values(tool), byAge) {
		if writeToStderr(p.pid, "\n"+text+"\n") {
			break
		}
	}
	kill(withDescendants(now, tool))
}

// emptyMemoryFolders handles a run whose memory is mostly files, which no kill would free. It reports false if there
// are none to delete. A tool that still has one of them open is killed.
func (m *Monitor) emptyMemoryFolders(l limit, now snapshot, tools [][]process) bool {
	files := largestFiles(m.MemoryFolders, now.files/2)
	if len(files) == 0 {
		return false
	}
	text := "Dispatch deleted the largest files in memory-backed folders, such as /dev/shm"
	var writers []process
	for _, tool := range tools {
		if slices.ContainsFunc(tool, func(p process) bool { return hasOpen(p.pid, files) }) {
			writers = append(writers, tool...)
		}
	}
	if len(writers) == 0 {
		m.Hit(journal.LimitHit{Resource: l.resource, Text: text + ": " + l.reason})
	} else {
		m.killTool(l.resource, text+", and killed a command: "+l.reason, now, writers)
	}
	for _, file := range files {
		_ = os.Remove(file) // what stays is met by the next sample
	}
	return true
}

// agentProcesses is the agent and, if that is a launcher, the programs to which it has passed its input and output.
func (m *Monitor) agentProcesses(now snapshot) []process {
	first, found := now.processes[m.Agent]
	if !found {
		return nil
	}
	agent := []process{first}
	for i := 0; m.Wrapped && i < len(agent); i++ {
		for _, p := range now.processes {
			if p.parent == agent[i].pid && p.group == first.group && hasOurStdio(p.pid) {
				agent = append(agent, p)
			}
		}
	}
	return agent
}

// toolsOf divides all but the agent into tools. A tool is a process group or, where the agent starts its tools in its
// own group, one child with all that descends from it.
func toolsOf(now snapshot, agent []process) [][]process {
	isAgent := map[int]bool{}
	for _, p := range agent {
		isAgent[p.pid] = true
	}
	tools := map[int][]process{}
	for _, p := range now.processes {
		if isAgent[p.pid] {
			continue
		}
		leader := p.group
		if len(agent) > 0 && p.group == agent[0].group {
			leader = topmost(now, p, isAgent)
		}
		tools[leader] = append(tools[leader], p)
	}
	return slices.Collect(maps.Values(tools))
}

// topmost returns the pid of the highest ancestor of p below the agent.
func topmost(now snapshot, p process, isAgent map[int]bool) int {
	for range len(now.processes) { // a reused pid could make a cycle
		parent, found := now.processes[p.parent]
		if !found || isAgent[parent.pid] {
			break
		}
		p = parent
	}
	return p.pid
}

func withDescendants(now snapshot, roots []process) []process {
	children := map[int][]process{}
	for _, p := range now.processes {
		children[p.parent] = append(children[p.parent], p)
	}
	all := slices.Clone(roots)
	for i := 0; i < len(all); i++ {
		all = append(all, children[all[i].pid]...)
		delete(children, all[i].pid)
	}
	return all
}

func use(processes []process, resource run.Resource) (sum int64) {
	for _, p := range processes {
		sum += p.use(resource)
	}
	return sum
}

func byAge(a, b process) int {
	return cmp.Or(cmp.Compare(a.started, b.started), cmp.Compare(a.pid, b.pid))
}

// freeze stops every process of the run, so that none can fork while the victims are chosen.
func freeze() (thaw func()) {
	if ownsNamespace() {
		_ = syscall.Kill(-1, syscall.SIGSTOP) // fails only if there is nothing to stop
	}
	stopped := map[int]bool{}
	for {
		var fresh []int
		// Each pass looks only a little past what is stopped, since every stop leaves this process more CPU.
		for _, pid := range descendants(2*len(stopped) + 16) {
			if !stopped[pid] {
				stopped[pid] = true
				fresh = append(fresh, pid)
			}
		}
		if len(fresh) == 0 {
			break
		}
		signalAll(fresh, syscall.SIGSTOP)
		// A fork that is under way still completes, and the next pass must see its child.
		await(fresh, 250*time.Millisecond, func(p process) bool { return p.stopped })
	}
	return func() {
		signalAll(slices.Collect(maps.Keys(stopped)), syscall.SIGCONT)
		if ownsNamespace() {
			_ = syscall.Kill(-1, syscall.SIGCONT)
		}
	}
}

// await returns once each process has ended or is as wanted, or the time is up.
func await(pids []int, patience time.Duration, wanted func(process) bool) {
	deadline := time.Now().Add(patience)
	for _, pid := range pids {
		for time.Now().Before(deadline) {
			if p, found := readProcess(pid); !found || p.zombie || wanted(p) {
				break
			}
			time.Sleep(2 * time.Millisecond)
		}
	}
}

func signalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have ended
	}
}

// kill waits a moment for the processes to end, so that the next sample does not blame another for what they held.
func kill(victims []process) {
	var pids []int
	for _, p := range victims {
		pids = append(pids, p.pid)
	}
	// All are stopped first, or a shell could see its child die and go on to its next command.
	signalAll(pids, syscall.SIGSTOP)
	for _, p := range victims {
		if p.group == p.pid { // this reaches the children that were born after the snapshot
			_ = syscall.Kill(-p.group, syscall.SIGKILL)
		}
	}
	signalAll(pids, syscall.SIGKILL)
	await(pids, 2*time.Second, func(process) bool { return false })
}
