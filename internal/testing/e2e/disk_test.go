package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestTreesComeReadyAndGoWhenIdle(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: `
scenes:
  - when: CASE-look
    steps: [{shell: cat node_modules/lib.js built made by-hand README.md}]
  - when: CASE-make
    steps: [{shell: cat node_modules/lib.js built && echo by-the-agent > made}]
  - when: CASE-ask
    steps: [{calls: [{name: ask_user, arguments: {question: Which}}]}]
`})
	w.write("user/app/.gitignore", "node_modules\n")
	w.git(w.repo, "add", ".")
	w.git(w.repo, "commit", "-qm", "Ignore the packages")
	w.write("user/app/node_modules/lib.js", "carried\n")

	made := w.run("CASE-make", "--carry", "node_modules", "--setup", `echo "set up with key=$ANTHROPIC_API_KEY." > built`)
	if printed := textOf(w.delivered(made), run.EventToolResult); !strings.Contains(printed, "carried\nset up with key=.") {
		t.Errorf("the agent found %q", printed)
	}
	if diff := w.dispatch("diff", made.ID); !strings.Contains(diff, "by-the-agent") || strings.Contains(diff, "set up") || strings.Contains(diff, "carried") {
		t.Errorf("the diff must hold the agent's work alone:\n%s", diff)
	}
	broken := w.run("CASE-make", "--setup", "echo no such package; exit 3")
	if broken.Status != run.Errored || !strings.Contains(broken.Summary, "no such package") {
		t.Errorf("a failed setup gave %s: %s", broken.Outcome(), broken.Summary)
	}
	if usage := w.dispatch("df"); !strings.Contains(usage, get[run.Space](w, "spaces", made.SpaceID).Name) || !strings.Contains(usage, "saved work") {
		t.Errorf("df printed:\n%s", usage)
	}

	if err := os.WriteFile(filepath.Join(w.treeOf(made.ID), "by-hand"), []byte("after-the-run\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	live := w.submit("CASE-ask", "--approvals", "wait")
	w.asked(live)
	w.signal(syscall.SIGTERM)
	// In format 1 the workspace's spaces shared this folder.
	cache := w.home.Path(filepath.Join("caches", made.WorkspaceID))
	if err := os.MkdirAll(cache, 0o700); err != nil {
		t.Fatal(err)
	}
	w.serverEnv = append(w.serverEnv, "DISPATCH_KEEP_TREES=1s", "DISPATCH_KEEP_JOURNALS=1s", "DISPATCH_KEEP_EVENTS=1s", "DISPATCH_KEEP_CACHES=1s")
	w.start()
	journal := func(id string) string { return w.home.Path(filepath.Join("runs", id)) }
	w.eventually("the sweep", func() bool {
		return !exists(w.treeOf(made.ID)) && !exists(journal(made.ID)) && w.log(made.ID).EventsExpired
	})
	if events := w.events(made.ID); len(events) != 1 || events[0].Type != run.EventDone || w.log(made.ID).CostMicros != made.CostMicros {
		t.Errorf("the log and its done event must stay, and no other: %+v", events)
	}
	if !exists(w.treeOf(live)) || !exists(journal(live)) || !exists(cache) || len(w.events(live)) < 2 {
		t.Error("a live run lost its tree, journal, cache or events")
	}
	w.dispatch("stop", live)
	w.eventually("the cache to go", func() bool { return !exists(cache) })
	if got := w.fetched(made.ID, "made") + " " + w.fetched(made.ID, "by-hand"); got != "by-the-agent after-the-run" {
		t.Errorf("the saved work holds %q", got)
	}
	if diff := w.dispatch("diff", "--edit=0", made.ID); !strings.Contains(diff, "+by-the-agent") || strings.Contains(diff, "by-hand") {
		t.Errorf("the run's own work is:\n%s", diff)
	}

	w.signal(syscall.SIGTERM)
	w.serverEnv = w.serverEnv[:len(w.serverEnv)-4]
	w.start()
	takeOver := w.command("dispatch", "takeover", made.ID)
	takeOver.Stdin = strings.NewReader("cat made\n")
	if got := w.must(takeOver); got != "by-the-agent" {
		t.Errorf("a take-over of the dropped tree found %q", got)
	}
	again := w.run("CASE-look", "--space", made.SpaceID)
	if printed := textOf(w.delivered(again), run.EventToolResult); !strings.Contains(printed, "carried\nset up with key=.\nby-the-agent\nafter-the-run\nhello") {
		t.Errorf("in the rebuilt tree the agent found %q", printed)
	}
}

func TestARunStartsFromTheCheckoutAsItWasWhenAccepted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverEnv: []string{"DISPATCH_CAPACITY=1"}, script: `
scenes:
  - when: CASE-look
    steps: [{shell: cat README.md}]
  - when: CASE-ask
    steps: [{calls: [{name: ask_user, arguments: {question: Which}}]}]
`})
	blocker := w.submit("CASE-ask", "--approvals", "wait")
	w.asked(blocker)
	committed := w.submit("CASE-look")
	w.write("user/app/README.md", "uncommitted\n")
	changed := w.submit("CASE-look", "--include-changes")
	w.write("user/app/README.md", "later\n")
	w.git(w.repo, "commit", "-qam", "Move on")
	w.dispatch("stop", blocker)
	for id, want := range map[string]string{committed: "hello", changed: "uncommitted"} {
		if got := strings.TrimSpace(textOf(w.delivered(w.wait(id)), run.EventToolResult)); got != want {
			t.Errorf("the agent found %q, want %q", got, want)
		}
	}
}

func TestAFailedSaveKeepsTheSpace(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: "scenes: [{steps: [{shell: echo precious > made}]}]"})
	earlier := w.run("Write")
	w.delivered(earlier)
	records := w.home.Path(filepath.Join("saved", "runs"))
	w.check(os.Rename(records, records+".away"))
	w.check(os.WriteFile(records, nil, 0o600))
	unsaved := w.run("Write")
	if unsaved.SaveError == "" {
		t.Fatal("the log does not say that the save failed")
	}
	w.expect(unsaved, run.Errored, run.Failed, run.SandboxInfrastructure)
	for _, verb := range []string{"wait", "diff", "fetch"} {
		if o := w.try(verb, unsaved.ID); o.status == 0 || !strings.Contains(o.stderr, "could not be saved") {
			t.Errorf("%s gave %+v", verb, o)
		}
	}
	for _, l := range []run.Log{earlier, unsaved} {
		for _, verb := range []string{"rm", "refresh"} {
			if o := w.try("space", verb, l.SpaceID); o.status != 2 || !strings.Contains(o.stderr, "cannot be saved") || !exists(w.treeOf(l.ID)) {
				t.Errorf("space %s gave %+v", verb, o)
			}
		}
	}
	if w.dispatch("space", "rm", "--force", earlier.SpaceID); exists(w.treeOf(earlier.ID)) {
		t.Error("--force left the tree")
	}

	w.check(os.Remove(records))
	w.check(os.Rename(records+".away", records))
	w.dispatch("space", "rm", unsaved.SpaceID)
	if got := w.fetched(unsaved.ID, "made"); got != "precious" {
		t.Errorf("the work that was saved at last holds %q", got)
	}
}
