package e2e

import (
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestTwentyAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: `scenes: [{steps: [{shell: echo $DISPATCH_RUN_ID > mine && git add . && git commit -qm Mine}]}]`})
	before, err := fingerprint(w.repo)
	w.check(err)
	var waits []func() outcome
	for range 20 {
		waits = append(waits, w.launch(w.command("dispatch", "run", "--detach", "work")))
	}
	for _, wait := range waits {
		l := w.wait(strings.TrimSpace(wait().stdout))
		w.delivered(l)
		w.contains(w.dispatch("diff", l.ID), "+"+l.ID)
	}
	if after, _ := fingerprint(w.repo); after != before {
		t.Error("the source has changed")
	}
}

func TestOddSources(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: `scenes: [{steps: [{shell: cat lib/inner; echo new > new && git add new && git commit -qm New}]}]`})
	lib := w.newRepo("lib", map[string]string{"inner": "from the submodule"})
	w.git(w.repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", lib, "lib")
	w.git(w.repo, "commit", "-qm", "Add a submodule")
	w.git(w.dir, "init", "-q", "empty")
	w.git(lib, "commit", "-qm", "Again", "--allow-empty")
	w.git(w.dir, "clone", "-q", "--depth=1", "file://"+lib, "shallow")
	w.git(lib, "worktree", "add", "-q", "--detach", w.dir+"/linked")

	for _, source := range []string{w.repo, w.dir + "/empty", w.dir + "/shallow", w.dir + "/linked"} {
		before, _ := fingerprint(source)
		l := w.run("commit", "-C", source)
		if events := w.delivered(l); source == w.repo {
			w.contains(textOf(events, run.EventToolResult), "from the submodule")
		}
		if after, _ := fingerprint(source); after != before {
			t.Errorf("%s has changed", source)
		}
		w.contains(w.git(source, "log", "-1", "--format=%an %s", w.dispatch("fetch", l.ID)), "Dev (agent) New")
	}
}
