package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func TestSync(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: landingScript})
	w.repo = w.newRepo("synced/app", map[string]string{"shared": "start\n"})
	commit := func(name, content string) {
		w.write("user/synced/app/"+name, content)
		w.git(w.repo, "add", ".")
		w.git(w.repo, "commit", "-qm", "Mine")
	}
	first := w.run("CASE-clash", "--space", "topic")
	commit("mine", "1\n")
	w.mentions("--continue", w.try("run", "--continue", "CASE-write").stderr, "has moved on: the space lacks 1 commit", "sync topic")

	calls := len(w.model.Requests())
	w.mentions("the sync", w.try("sync").stderr, "app is now based on trunk", "1 new commit")
	w.mentions("the next", w.try("sync", "topic").stderr, "up to date")
	if patch := w.dispatch("diff"); len(w.model.Requests()) != calls || strings.Contains(patch, "b/mine") || !strings.Contains(patch, "+theirs") {
		t.Errorf("after %d model calls, the diff is:\n%s", len(w.model.Requests())-calls, patch)
	}
	branch := w.dispatch("fetch")
	if files := w.git(w.repo, "diff", "--name-only", "trunk", branch); files != "shared\nwork" {
		t.Errorf("%s differs in %q", branch, files)
	}
	if patch := w.dispatch("diff", "--", "work"); strings.Contains(patch, "shared") || !strings.Contains(patch, "+work") {
		t.Errorf("the diff of one path is:\n%s", patch)
	}
	w.mentions("an odd path", w.try("diff", "--", "../x").stderr, "no path inside the repo")
	w.mentions("a path without --", w.try("diff", "topic", "shared").stderr, "put -- before paths")
	var patch strings.Builder
	w.check(w.api.Download(w.context(), "runs/topic/diff?path=work&path=shared&stat=true", &patch))
	w.mentions("the API's diff", patch.String(), "2 files changed")
	asked := w.run("CASE-ask", "--space", "topic")
	w.mentions("the agent's next turn", string(w.lastExchange(asked.ID).Body), "I synced this space")

	// A server that dies in a sync leaves the space held. This one is stuck in a filter that git runs as it writes the new file.
	w.run("CASE-trap", "--space", "topic")
	commit("trapped", "2\n")
	syncing := w.launch(w.command("dispatch", "sync", "topic"))
	w.eventually("the sync to write files", func() bool { return w.wrote(first.ID, ".git/trapped") })
	w.mentions("a busy space", w.try("space", "rm", "--purge", "topic").stderr, "ada is syncing the space topic")
	w.signal(syscall.SIGKILL)
	w.start()
	syncing()
	w.eventually("the space to be released", func() bool {
		space, err := client.Get[run.Space](w.context(), w.api, "spaces/topic")
		return err == nil && space.TakeOver == nil
	})
	if patch := w.dispatch("diff"); !w.wrote(first.ID, "trapped") || strings.Contains(patch, "trapped") || !strings.Contains(patch, "+theirs") {
		t.Errorf("after the crash, the diff is:\n%s", patch)
	}

	commit("shared", "mine\n")
	keyless := w.command("dispatch", "sync")
	keyless.Env = slices.Concat(w.env, []string{"ANTHROPIC_API_KEY="})
	w.mentions("a sync without a key", w.launch(keyless)().stderr, "conflicts with it in shared", "No run could be started")
	w.mentions("land", w.try("land").stderr, "unresolved conflicts in shared")
	w.mentions("the resolution", w.dispatch("sync"), "Resolved.")
	w.dispatch("land")
	if files := w.git(w.repo, "show", "HEAD:shared", "HEAD:work"); files != "both\nwork" {
		t.Errorf("the files hold %q", files)
	}
	w.dispatch("sync")
	w.mentions("landed work", w.try("land").stderr, "has all of its work")
}

func TestACheckSeesTheWorkAsSavedAndCannotChangeIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: landingScript})
	w.repo = w.newRepo("asSaved/app", map[string]string{".gitignore": "deps/\n"})
	checked := w.run("CASE-secret", "--check", "test -e deps/lib -a -e work -a ! -e .env && echo junk | tee report work")
	if patch := w.dispatch("diff"); checked.Verification() != "verified" || !checked.Check.Covers(checked.Check.Command, checked.Repos) || strings.Contains(patch, "junk") {
		t.Errorf("got %+v, and the diff:\n%s", checked.Check, patch)
	}

	// The work changes under the first check, so it is checked again as the run closes. That check never ends.
	id := w.submit("CASE-write", "--check", "test ! -e late || sleep 1000; touch ~/checking; until test -e ~/go; do sleep 0.05; done")
	w.untilEvent(id, run.EventDebug, "Running the check")
	var home string
	w.eventually("the first check", func() bool {
		found, _ := filepath.Glob(filepath.Join(w.treeOf(id), "..", "..", "home", "*", "checking"))
		if len(found) > 0 {
			home = filepath.Dir(found[0])
		}
		return home != ""
	})
	w.mentions("a sync of a busy space", w.try("sync", id).stderr, "is running in the space")
	w.check(os.WriteFile(filepath.Join(w.treeOf(id), "late"), nil, 0o666))
	w.check(os.WriteFile(filepath.Join(home, "go"), nil, 0o666))
	w.eventually("the second check", func() bool { return strings.Count(w.dispatch("events", id), "Running the check") == 2 })
	w.mentions("the stop", w.try("stop", id).stderr, "stopped", "2 files")
}
