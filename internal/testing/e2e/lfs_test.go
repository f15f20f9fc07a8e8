package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

const lfsScript = `
scenes:
  - when: CASE-large
    steps:
      - shell: >-
          cat base.bin && git fetch -q && git restore --source origin/other other.bin && cat other.bin &&
          echo pushed > pushed.bin && git add . && git commit -qm Large && git push -q origin HEAD:refs/heads/large &&
          echo saved > saved.bin
`

func TestLFSFromCheckoutToUpstream(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "git-lfs")
	w := newWorld(t, setup{script: lfsScript, serverKey: true})
	bare := w.withUpstream("large")
	commit := func(name string) {
		w.check(os.WriteFile(filepath.Join(w.repo, name+".bin"), []byte("content of "+name+"\n"), 0o600))
		w.git(w.repo, "add", ".")
		w.git(w.repo, "commit", "-qm", name)
	}
	w.git(w.repo, "lfs", "install", "--local")
	w.git(w.repo, "lfs", "track", "*.bin")
	commit("base")
	w.git(w.repo, "switch", "-qc", "other")
	commit("other")
	w.git(w.repo, "push", "-q", "origin", "other")
	w.git(w.repo, "switch", "-q", "-")

	id := w.submit("CASE-large", "--approvals", "wait")
	w.dispatch("approve", w.asked(id).ID)
	w.mentions("what the agent read", w.results(id), "content of base", "content of other")
	branch := strings.Fields(w.dispatch("fetch", id))[0]
	w.mentions("the fetched file", w.git(w.repo, "cat-file", "--filters", branch+":saved.bin"), "saved")
	w.mentions("the pushed pointer", w.git(bare, "show", "large:pushed.bin"), "size 7")
	w.git(bare, "lfs", "fsck", "--objects", "large")

	// An object that is nowhere to be had is named.
	commit("lost")
	w.check(os.Remove(filepath.Join(w.repo, "lost.bin"))) // or `git status` would store it again
	w.check(os.RemoveAll(filepath.Join(w.repo, ".git", "lfs", "objects")))
	events := w.delivered(w.run("Look around"))
	w.mentions("the run's notes", textOf(events, run.EventDebug), `pointers in the worktree, not their content: "lost.bin".`)
}
