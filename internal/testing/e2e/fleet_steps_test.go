package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

// TestALostHostLosesOneStep has a host that would share its live work only once an hour.
func TestALostHostLosesOneStep(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{postgres: true, unstarted: true, serverEnv: []string{"DISPATCH_SECRET=shared by all", "DISPATCH_HOST_GRACE=6s", "DISPATCH_SAVE_INTERVAL=1h"}, script: `
scenes:
  - when: CASE-steps
    steps:
      - {shell: "echo one >> tally; git add .; git commit -qm one"}
      - {shell: "echo two >> tally"}
      - {shell: "test $(wc -l < tally) -gt 2 || { echo asleep; sleep 600; }", timeoutSeconds: 900}
  - when: CASE-look
    steps: [{shell: cat tally}]
`})
	w.serverEnv = append(w.serverEnv, startCluster(w)...)
	p := pair{near: w, far: w.host("far")}
	w.start()
	p.far.start()
	id := p.onFar(func() []string { return []string{w.submit("CASE-steps")} })[0]
	w.untilEvent(id, run.EventToolResult, "asleep")
	p.far.signal(syscall.SIGKILL)
	p.far.killAgents()
	w.check(os.Rename(string(p.far.home), string(p.far.home)+".gone"))

	if recovered := w.wait(id); w.fetched(recovered.ID, "tally") != "one\ntwo\none\ntwo" {
		t.Errorf("the recovery went on from %q", w.fetched(recovered.ID, "tally"))
	}
	w.mentions("the lost run's step", w.dispatch("diff", id, "--step", "2"), "+two")
	forked := w.wait(w.dispatch("fork", id, "--step", "1", "--detach", "CASE-look"))
	if found := textOf(w.delivered(forked), run.EventToolResult); !strings.Contains(found, "one") || strings.Contains(found, "two") {
		t.Errorf("the fork found %q", found)
	}
	w.mentions("the fork's summary of the steps", string(w.lastExchange(forked.ID).Body), "is a fork of run", "git commit -qm one")
}
