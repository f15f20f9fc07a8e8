//go:build unix

package family

// process is a row of the system's process table. marked means that its environment has the run's mark.
type process struct {
	pid, parent, session int
	marked               bool
}

// finder finds a run's processes on a system that has no subreaper. A process can join a session only by being born into it,
// and the agent leads its own session. So a session that holds one process of the run holds nothing else.
type finder struct {
	self     int
	sessions map[int]bool
}

func newFinder(self, agent int) finder { return finder{self, map[int]bool{agent: agent > 0}} }

// find returns the marked processes and the caller's children, together with their descendants and all that share a session
// with them. It remembers the sessions, so that a child which is born while its parent is being killed is found by the next
// call.
func (f finder) find(table []process) (pids []int) {
	found := map[int]bool{f.self: true}
	for grew := true; grew; {
		grew = false
		for _, p := range table {
			if !found[p.pid] && (p.marked || found[p.parent] || f.sessions[p.session]) {
				found[p.pid] = true
				f.sessions[p.session] = true
				grew = true
				pids = append(pids, p.pid)
			}
		}
	}
	return pids
}
