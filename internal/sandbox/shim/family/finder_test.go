//go:build unix

package family

import (
	"slices"
	"testing"
)

func TestKinAreFoundByMarkParentAndSession(t *testing.T) {
	const init, agent = 11, 12
	others := []process{
		{pid: 5, parent: 1, session: 5},
		{pid: 10, parent: 5, session: 10}, // the supervisor
		{pid: init, parent: 10, session: init, marked: true},
	}
	run := newFinder(init, agent)
	got := run.find(append([]process{
		{pid: 23, parent: 22, session: 23},              // the child of the next
		{pid: 22, parent: 1, session: 20},               // in a daemon's session
		{pid: 21, parent: 1, session: 20, marked: true}, // the daemon
		{pid: 13, parent: 1, session: agent},            // the agent's orphan
	}, others...))
	if slices.Sort(got); !slices.Equal(got, []int{13, 21, 22, 23}) {
		t.Errorf("found %v", got)
	}
	if got := run.find(append(others, process{pid: 24, parent: 1, session: 23})); !slices.Equal(got, []int{24}) {
		t.Errorf("then found %v", got)
	}
}
