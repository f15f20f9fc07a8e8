package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestARunShortOfDisk(t *testing.T) {
	t.Parallel()
	c := newLoopDisk(t, "256M", setup{serverEnv: []string{"DISPATCH_RUN_DISK=60M"}, script: `
scenes:
  - when: CASE-look
    steps: [{text: Seen.}]
  - when: CASE-grow
    steps: [{shell: echo kept > made; head -c 50M /dev/zero > $HOME/first}, {shell: sleep 0.5, repeat: 300}]
  - when: near its disk limit of 60 MiB
    steps: [{shell: head -c 15M /dev/zero > $HOME/second; sleep 600, timeoutSeconds: 600}]
  - when: CASE-commit
    steps: [{shell: echo kept > made}, {text: All is committed., hold: full}]
`})

	// The agent goes over its limit only once it has been warned of it.
	over := c.run("CASE-grow")
	named := slices.ContainsFunc(c.events(over.ID), func(e run.Event) bool { return e.Code == run.CodeLimit && e.Name == string(run.ResourceDisk) })
	if over.ErrorCode != run.CodeLimit || !named || !strings.Contains(over.Summary, "disk limit of 60 MiB") || c.fetched(over.ID, "made") != "kept" {
		t.Fatalf("a run over its disk limit ended as %s: %s", over.Outcome(), over.Summary)
	}
	next := c.run("CASE-look", "--space", over.SpaceID)
	c.delivered(next)
	if opening := get[run.Prompt](c.world, "runs", next.ID, "prompt").Opening; !strings.Contains(opening, "disk limit of 60 MiB") {
		t.Errorf("the next agent was told:\n%s", opening)
	}

	c.dispatch("space", "rm", "--purge", over.SpaceID)

	id := c.submit("CASE-commit")
	c.held("CASE-commit")
	// The commit is larger than the part of the reserve that runs get.
	// It is made outside any step, since a checkpoint's scratch copy of it would be deleted at the end, and so make room for the save.
	commit := exec.Command("sh", "-c", "head -c 19M /dev/urandom > large && git add large && git commit -qm Large && git rm -q large && git commit -qm Gone")
	commit.Dir = c.home.Path("spaces/" + c.log(id).SpaceID + "/work/app")
	commit.Env = []string{"PATH=" + os.Getenv("PATH"), "EMAIL=dev@example.com", "GIT_AUTHOR_NAME=Dev", "GIT_COMMITTER_NAME=Dev"}
	if output, err := commit.CombinedOutput(); err != nil {
		t.Fatalf("commit: %v\n%s", err, output)
	}
	// A fault from outside is blamed on no run whose writes came before it.
	time.Sleep(time.Second)
	filler := c.fill()
	c.model.Release("full")
	if l := c.wait(id); l.SaveError == "" {
		t.Fatalf("the work was saved on a full disk, and the run ended as %s: %s", l.Outcome(), l.Summary)
	}
	c.check(os.RemoveAll(filler))
	c.eventually("the save to be made good", func() bool { return c.log(id).SaveError == "" })
	if got := c.fetched(id, "made"); got != "kept" {
		t.Errorf("the work that was saved at last holds %q", got)
	}
}
