package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestAPushThatWaitsOverARestartIsWithdrawn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: networkScript})
	bare := w.withUpstream("local")
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		id := w.submit("CASE-push", "--approvals", "wait")
		asked := w.asked(id)
		w.signal(signal)
		w.start()
		l := w.wait(id)
		if len(l.DeniedActions) != 1 || !strings.Contains(l.DeniedActions[0].Reason, "a restart of the server") {
			t.Errorf("after %s the run's denied actions are %+v", signal, l.DeniedActions)
		}
		if a := get[run.Approval](w, "approvals", asked.ID); a.State != run.ApprovalWithdrawn {
			t.Errorf("after %s the approval is %+v", signal, a)
		}
	}
	if branches := w.git(bare, "branch"); strings.Contains(branches, "pushed") {
		t.Errorf("the upstream has %s", branches)
	}
}
