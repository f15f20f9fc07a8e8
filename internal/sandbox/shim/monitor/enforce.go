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
	// reason is the end of the sentence "Dispatch killed a command: ".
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

// enforce measures the run again and, if it is still over the limit, frees what uses the most: files in memory, or the
// largest tool, or as a last resort the agent itself.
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
	// If the agent alone takes nine tenths of the limit, killing a tool would not help for long.
	if len(tools) == 0 || agentUse > l.most/10*9 {
		m.Hit(journal.LimitHit{Resource: l.resource, Text: "Dispatch ended the run's main process: " + l.reason, Fatal: true})
		m.agentKilled = true
		kill(slices.Collect(maps.Values(now.processes)))
		return
	}

	victims := slices.MaxFunc(tools, func(a, b []process) int { return cmp.Compare(use(a, l.resource), use(b, l.resource)) })
	// If no one tool has half of the processes, this may be a fork bomb spread over many process groups. It would grow back
	// from any group that was spared, so all tools are killed.
	if l.resource == run.ResourceProcesses && use(victims, l.resource) < (total-agentUse)/2 {
		victims = slices.Concat(tools...)
		// The processes in the agent's own group may be part of it, such as an MCP server. Spare them if that is enough.
		apart := slices.DeleteFunc(slices.Clone(victims), func(p process) bool { return len(agent) > 0 && p.group == agent[0].group })
		if use(apart, l.resource) > (total-agentUse)/2 {
			victims = apart
		}
	}
	m.killTool(l.resource, "Dispatch killed a command: "+l.reason, now, victims)
}

// killTool reports a hit, and kills a tool. It first writes the text to the tool's stderr, so that the text becomes part of
// the tool's result, whichever agent ran it.
func (m *Monitor) killTool(resource run.Resource, text string, now snapshot, tool []process) {
	m.Hit(journal.LimitHit{Resource: resource, Text: text})
	for _, p := range slices.SortedFunc(slices.Values(tool), byAge) {
		if writeToStderr(p.pid, "\n"+text+"\n") {
			break
		}
	}
	kill(withDescendants(now, tool))
}

// emptyMemoryFolders handles a run whose memory is mostly files in a tmpfs, which no kill would free. It deletes the largest
// files, and kills any tool that still has one of them open. It reports false if there are no files to delete.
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
		// If a file cannot be deleted, the next sample finds the run still over its limit.
		_ = os.Remove(file)
	}
	return true
}

// agentProcesses returns the agent and, if that is a launcher, the children to which it has passed its stdin and stdout.
func (m *Monitor) agentProcesses(now snapshot) []process {
	first, found := now.processes[int(m.agent.Load())]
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

// toolsOf groups all processes but the agent's into tools. A tool is a process group. If the agent starts its tools in its
// own process group, a tool is one child of the agent with all its descendants.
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
	// The loop is bounded, because a reused pid could make a cycle.
	for range len(now.processes) {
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
		_ = syscall.Kill(-1, syscall.SIGSTOP) // This fails only if there is nothing to stop.
	}
	stopped := map[int]bool{}
	for {
		var fresh []int
		// Each pass lists only a few more processes than are stopped already. Listing them all would be slow, and every
		// process that is stopped leaves this one more CPU.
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
		// A fork that is under way still completes. Wait for the stops, so that the next pass sees its child.
		await(fresh, 250*time.Millisecond, func(p process) bool { return p.stopped })
	}
	return func() {
		signalAll(slices.Collect(maps.Keys(stopped)), syscall.SIGCONT)
		if ownsNamespace() {
			_ = syscall.Kill(-1, syscall.SIGCONT)
		}
	}
}

// await returns once each process has ended or satisfies wanted, or when patience has run out.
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
		_ = syscall.Kill(pid, signal) // The process may have ended already.
	}
}

// kill kills the victims. It waits a moment for them to end, so that the next sample does not blame another process for what
// they held.
func kill(victims []process) {
	var pids []int
	for _, p := range victims {
		pids = append(pids, p.pid)
	}
	// All are stopped first. Otherwise a shell could see its child die, and go on to its next command.
	signalAll(pids, syscall.SIGSTOP)
	for _, p := range victims {
		// Killing a whole group also reaches the children that were started after the snapshot.
		if p.group == p.pid {
			_ = syscall.Kill(-p.group, syscall.SIGKILL)
		}
	}
	signalAll(pids, syscall.SIGKILL)
	await(pids, 2*time.Second, func(process) bool { return false })
}
