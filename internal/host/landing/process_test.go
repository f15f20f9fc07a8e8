//go:build unix

package landing

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// TestMain lets the test program stand in for the server, which starts itself for a landing.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == Argument {
		if Main() != nil {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// newJob makes a checkout with a pre-commit hook, and work that adds a file to it.
func newJob(t *testing.T, hook string) job {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	dir := t.TempDir()
	commits := strings.Fields(shell(t, dir, `git init -qb main; git config user.name User; git config user.email user@example.com
		git commit -q --allow-empty -m Start; echo new > new; git add new; git commit -qm Work; git rev-parse HEAD~ HEAD
		git update-ref `+userrepo.BundleHeadRef+` HEAD; git bundle create -q .git/bundle `+userrepo.BundleHeadRef+` ^HEAD~; git reset -q --hard HEAD~`))
	if err := os.WriteFile(filepath.Join(dir, ".git/hooks/pre-commit"), []byte("#!/bin/sh\n"+hook), 0o700); err != nil {
		t.Fatal(err)
	}
	request := userrepo.LandRequest{Bundle: filepath.Join(dir, ".git/bundle"), Work: run.Work{Base: commits[0], Head: commits[1]}, Subject: "The task"}
	return job{Target: Target{Checkout: dir}, Request: request}
}

func TestAHookThatWaitsIsInterruptedAndUndone(t *testing.T) {
	defer func(usual time.Duration) { timeLimit = usual }(timeLimit)
	timeLimit = 3 * time.Second
	waits := newJob(t, "sleep 600")
	result, err := landDetached(t.Context(), []job{waits}, t.TempDir())
	if err != nil || result.Outcome != Failed || !strings.Contains(result.Problem, "passphrase") {
		t.Fatalf("got %+v, %v", result, err)
	}
	if state := shell(t, waits.Target.Checkout, "git status --porcelain; git log --format=%s"); state != "Start" {
		t.Errorf("the checkout has %q", state)
	}
}

func TestAFailureNamesTheReposThatLandedBeforeIt(t *testing.T) {
	t.Setenv("DISPATCH_DATABASE_URL", "secret")
	t.Setenv("DISPLAY", ":0")
	jobs := []job{newJob(t, "true"), newJob(t, `echo "[$DISPATCH_DATABASE_URL$DISPLAY]"; (: < /dev/tty) 2> /dev/null || echo no terminal; false`)}
	result, err := landDetached(t.Context(), jobs, t.TempDir())
	if err != nil || result.Outcome != Failed || len(result.Repos) != 1 || result.Output != "[]\nno terminal" {
		t.Fatalf("got %+v, %v", result, err)
	}
	if head := shell(t, jobs[0].Target.Checkout, "git rev-parse HEAD"); result.Repos[0].Commit != head {
		t.Errorf("the first repo is at %s, and the result says %+v", head, result.Repos[0])
	}
}

func TestAConflictInOneRepoLeavesAllAsTheyAre(t *testing.T) {
	jobs := []job{newJob(t, "true"), newJob(t, "true")}
	shell(t, jobs[1].Target.Checkout, "echo mine > new; git add new; git commit -qm Mine")
	result, err := landDetached(t.Context(), jobs, t.TempDir())
	if err != nil || result.Outcome != Conflicted || result.Conflict.Checkout != jobs[1].Target.Checkout || result.Conflict.Paths[0] != "new" {
		t.Fatalf("got %+v, %v", result, err)
	}
	if log := shell(t, jobs[0].Target.Checkout, "git log --format=%s"); log != "Start" {
		t.Errorf("the first repo has %q", log)
	}
}
