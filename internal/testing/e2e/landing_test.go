package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

const landingScript = `
scenes:
  - when: "NEEDS-ok"
    steps: [{shell: "echo ok > ok"}, {text: Mended.}]
  - when: "NEVER-passes"
    steps: [{text: I see no way.}]
  - when: "remove every marker"
    steps: [{shell: "echo both > shared; git commit -qam Resolved"}, {text: Resolved.}]
  - when: CASE-secret
    steps: [{shell: "echo work > work; echo KEY=1 > .env; mkdir deps; touch deps/lib"}, {text: Written.}]
  - when: CASE-trap
    steps:
      - shell: "echo 'trapped filter=trap' > .git/info/attributes; git config filter.trap.smudge 'test -e .git/trapped || { touch .git/trapped; sleep 1000; }; cat'"
      - text: Set.
  - when: CASE-write
    steps: [{shell: "echo work > work"}, {text: Written.}]
  - when: CASE-ask
    steps: [{text: An answer.}]
  - when: CASE-quit
    steps: [{calls: [{name: give_up, arguments: {reason: The tests still fail.}}]}, {text: Sorry.}]
  - when: CASE-own
    steps: [{shell: "echo x > own-$DISPATCH_RUN_ID-$RANDOM"}, {text: Done.}]
  - when: CASE-clash
    steps: [{shell: "echo theirs > shared"}, {text: Done.}]
`

func TestChecks(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: landingScript})
	w.repo = w.newRepo("checked/app", map[string]string{".dispatch.yaml": "check: test -e ok || { echo NEEDS''-ok; exit 1; }"})
	together(w, map[string]func(*world){
		"the agent fixes what the repo's check finds": func(w *world) {
			fixed := w.run("CASE-write")
			w.delivered(fixed)
			if !fixed.Check.Covers(fixed.Check.Command, fixed.Repos) || !fixed.Check.Passed || w.fetched(fixed.ID, "ok") != "ok" {
				w.t.Errorf("got %+v for %+v", fixed.Check, fixed.Repos)
			}
			asked := w.run("CASE-ask", "--space", fixed.SpaceName)
			if asked.Verification() != "verified" || strings.Contains(textOf(w.events(asked.ID), run.EventDebug), "Running the check") {
				w.t.Errorf("a question got %+v", asked.Check)
			}
			if forked := w.wait(w.dispatch("fork", fixed.ID, "--step", "0", "--detach", "CASE-write")); forked.Verification() != "verified" {
				w.t.Errorf("a fork got %+v", forked.Check)
			}
		},
		"a check that it cannot fix": func(w *world) {
			o := w.try("run", "CASE-write", "--space", "hopeless", "--check", "echo NEVER''-passes; false")
			w.mentions("the report", o.stderr, "check failed", "(3 of 3)", "NEVER-passes")
			if o.status != 3 || strings.Count(o.stdout, "I see no way.") != run.MaxCheckFixes {
				w.t.Errorf("got %+v", o)
			}
			w.mentions("land", w.try("land", "hopeless").stderr, "did not deliver (check failed)")
			w.delivered(w.run("CASE-ask", "--space", "hopeless", "--no-check"))
			w.mentions("land after a question", w.try("land", "hopeless").stderr, "failed the check `echo NEVER")
		},
		"work without a check is unverified": func(w *world) {
			w.mentions("a question", w.try("run", "CASE-ask").stderr, "delivered", "unverified")
			w.mentions("--no-check", w.try("run", "CASE-write", "--no-check").stderr, "delivered", "unverified")
		},
		"giving up is no delivery": func(w *world) {
			if o := w.try("run", "CASE-quit"); o.status != 3 || !strings.Contains(o.stderr, "The agent gave up: The tests still fail.") {
				w.t.Errorf("got %+v", o)
			}
		},
	})
}

func TestACheckOutlastsTheServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: landingScript})
	id := w.submit("CASE-write", "--check", "sleep 2; test -e ok || { echo NEEDS''-ok; exit 1; }")
	w.untilEvent(id, run.EventDebug, "Running the check")
	w.signal(syscall.SIGKILL)
	w.start()
	last := w.wait(id)
	if events := w.delivered(last); last.Verification() != "verified" || strings.Count(textOf(events, run.EventDebug), "Sent the failure back") != 1 {
		t.Errorf("got %+v after:\n%s", last.Check, textOf(events, run.EventDebug))
	}
}

func TestLanding(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: landingScript})
	w.repo = w.newRepo("landed/app", map[string]string{"shared": "start\n"})
	key := filepath.Join(w.dir, "key")
	w.must(w.command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key))
	public, err := os.ReadFile(key + ".pub")
	w.check(err)
	for name, value := range map[string]string{
		"gpg.format": "ssh", "user.signingkey": key, "commit.gpgsign": "true", "gpg.ssh.allowedSignersFile": w.write("signers", "* "+string(public)),
	} {
		w.git(w.repo, "config", name, value)
	}

	var spaces []string
	for i := range 5 {
		spaces = append(spaces, fmt.Sprint("task-", i))
		w.submit("CASE-own", "--space", spaces[i])
	}
	// Three commands await, read and land the five.
	w.dispatch(append([]string{"wait"}, spaces...)...)
	patches := w.dispatch(append([]string{"diff"}, spaces...)...)
	if strings.Count(patches, "+++ b/own-") != 5 || strings.Count(patches, "· delivered · CASE-own\n") != 5 {
		t.Errorf("the diffs are:\n%s", patches)
	}
	w.git(w.repo, "apply", "--check", w.write("patches", patches+"\n"))
	commits := strings.Fields(w.dispatch(append([]string{"land"}, spaces...)...))
	if files := w.git(w.repo, "ls-files", "own-*"); len(commits) != 5 || len(strings.Fields(files)) != 5 || strings.Count(w.dispatch("ls"), "unverified, landed") != 5 {
		t.Fatalf("landed %q, with the files %q:\n%s", commits, files, w.dispatch("ls"))
	}
	w.git(w.repo, append([]string{"verify-commit"}, commits...)...)
	w.mentions("the message", w.git(w.repo, "log", "-1", "--format=%B"), "CASE-own", "Co-Authored-By: Dev (agent)")
	w.mentions("the completions", w.dispatch("__complete", "land", ""), "task-4", "delivered: CASE-own")
	w.mentions("the agents", w.dispatch("__complete", "run", "--agent", ""), "Dev")

	clash := w.run("CASE-clash")
	w.mentions("the last turn", w.dispatch("diff", "--last"), "+theirs")
	w.write("user/landed/app/shared", "mine\n")
	w.git(w.repo, "commit", "-qam", "Mine")
	if o := w.try("land"); o.status != 1 || !strings.Contains(o.stderr, "land "+run.ShortID(clash.ID)+" --resolve") || w.git(w.repo, "status", "--porcelain") != "" {
		t.Errorf("got %+v", o)
	}
	w.mentions("the resolution", w.try("land", "--resolve").stdout, "Resolved.")
	if resolution := w.wait(clash.SpaceName); resolution.SpaceID != clash.SpaceID || resolution.Task != run.ResolutionPrefix+clash.Task {
		t.Errorf("the space's latest run is %+v", resolution)
	}
	w.dispatch("land", "--squash")
	if shared := w.git(w.repo, "show", "HEAD:shared"); shared != "both" {
		t.Errorf("the file holds %q", shared)
	}
}
