package e2e

import (
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestWhatASaveLeavesOutIsNamedAndKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: `scenes: [{steps: [{shell: "echo work > made; echo KEY=1 > prod.env; env > debug.log"}]}]`})
	ended := w.try("run", "Write")
	if ended.status != 0 {
		t.Fatalf("the run gave %+v", ended)
	}
	w.mentions("the closing lines", ended.stderr, "2 items left out", "prod.env: it looks like a secret", "debug.log: it holds a token")

	l := w.run("Write")
	w.mentions("the log", textOf(w.delivered(l), run.EventDebug), "prod.env")
	w.mentions("show", w.dispatch("show", l.ID), "Left out", "prod.env")
	diff := w.try("diff", l.ID)
	w.mentions("diff", diff.stderr, "prod.env")
	if !strings.Contains(diff.stdout, "HTTPS_PROXY=") || strings.Contains(diff.stdout, "dispatch-run-") || strings.Contains(diff.stdout, "KEY=1") {
		t.Errorf("the diff should have the environment, without the token or the secret:\n%s", diff.stdout)
	}
	w.mentions("fetch", w.try("fetch", l.ID).stderr, "Fetched", "prod.env")
	w.contains(w.dispatch("fetch", l.ID, "--file", "prod.env"), "KEY=1")

	for _, verb := range []string{"rm", "refresh"} {
		if o := w.try("space", verb, l.SpaceID); o.status != 2 || !strings.Contains(o.stderr, "prod.env") {
			t.Errorf("space %s gave %+v", verb, o)
		}
	}
	w.dispatch("space", "refresh", "--force", l.SpaceID)
	w.dispatch("space", "rm", l.SpaceID)
}
