//go:build unix

package family

// process is a row of the system's process table. marked means that its environment has the run's mark.
type process struct {
	pid, parent, session int
	marked               bool
}

// kin finds a run's processes on a system that has no subreaper. A session is only ever entered by birth, and the
// agent leads its own, so each session that holds a process of the run holds nothing else.
type kin struct {
	self     int
	sessions map[int]bool
}

func newKin(self, agent int) kin { return kin{self, map[int]bool{agent: agent > 0}} }

// find returns the marked processes and the caller's children, with all that descends from them or shares a session
// with them. It remembers the sessions, so that a child born while its parent is killed is met the next time.
func (k kin) find(table []process) (pids []int) {
	found := map[int]bool{k.self: true}
	for grew := true; grew; {
		grew = false
		for _, p := range table {
			if !found[p.pid] && (p.marked || found[p.parent] || k.sessions[p.session]) {
				found[p.pid], k.sessions[p.session], grew = true, true, true
				pids = append(pids, p.pid)
			}
		}
	}
	return pids
}
