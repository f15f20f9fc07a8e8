package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestIdleSpacesAreParkedAndComeBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverEnv: []string{"DISPATCH_PARK_AFTER=1s", "DISPATCH_WORKTREE=copy"}, script: `
scenes:
  - when: CASE-look
    steps: [{shell: cat README.md made built ~/note && wc -c < assets/large}]
  - when: CASE-make
    steps: [{shell: echo by-the-agent > made && echo ignored > built && echo home > ~/note}]
  - when: CASE-secret
    steps: [{shell: echo KEY=1 > .env}]
  - when: CASE-ask
    steps: [{calls: [{name: ask_user, arguments: {question: Which}}]}]
`})
	w.write("user/app/.gitignore", "built\n")
	w.write("user/app/assets/large", strings.Repeat("x", 9_000_000))
	w.git(w.repo, "add", ".")
	w.git(w.repo, "commit", "-qm", "Add the assets")

	live := w.submit("CASE-ask", "--approvals", "wait")
	w.asked(live)
	leftOut := w.run("CASE-secret")
	resumed, takenOver, visited, removed := w.run("CASE-make"), w.run("CASE-make"), w.run("CASE-make"), w.run("CASE-make")
	for _, log := range []run.Log{resumed, takenOver, visited, removed} {
		work := filepath.Dir(w.treeOf(log.ID))
		w.eventually("a note to take the place of the worktrees", func() bool {
			info, err := os.Stat(work)
			return err == nil && !info.IsDir()
		})
	}
	if !exists(w.treeOf(live)) || !exists(w.treeOf(leftOut.ID)) {
		t.Error("a space with a live run, or with a file that was not saved, was parked")
	}
	if diff := w.dispatch("diff", resumed.ID); !strings.Contains(diff, "+by-the-agent") || strings.Contains(diff, "large") || len(w.log(resumed.ID).Edits) > 0 {
		t.Errorf("parking changed the saved work:\n%s", diff)
	}

	again := w.run("CASE-look", "--space", resumed.SpaceID)
	if printed := textOf(w.delivered(again), run.EventToolResult); !strings.Contains(printed, "hello\nby-the-agent\nignored\nhome\n9000000") {
		t.Errorf("in the unparked tree the agent found %q", printed)
	}
	takeOver := w.command("dispatch", "takeover", takenOver.ID)
	takeOver.Stdin = strings.NewReader("cat README.md built\n")
	if got := w.must(takeOver); got != "hello\nignored" {
		t.Errorf("a take-over of the parked tree found %q", got)
	}
	if folder := w.dispatch("space", "unpark", visited.SpaceID); folder != w.treeOf(visited.ID) || !exists(filepath.Join(folder, "assets/large")) {
		t.Errorf("unpark gave the folder %q", folder)
	}
	w.dispatch("space", "rm", removed.SpaceID)
	if got := w.fetched(removed.ID, "made"); got != "by-the-agent" {
		t.Errorf("the saved work of the removed space holds %q", got)
	}
	w.dispatch("stop", live)
}
