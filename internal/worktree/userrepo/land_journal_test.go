//go:build unix

package userrepo

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/platform/proc"
)

// landAndDie lands in a process of its own, which a hook kills with SIGKILL. The hook gets that process's id as $LANDING.
func (r *landRig) landAndDie(method Method, hook, script string) {
	r.Helper()
	r.sh(r.user, "printf '#!/bin/sh\\n%s\\n' 'echo $PPID > ../commit-pid; "+script+"' > .git/hooks/"+hook+"; chmod +x .git/hooks/"+hook)
	cmd := exec.CommandContext(r.Context(), os.Args[0], "-test.run=^TestLandingThatIsKilled$")
	cmd.Env = append(os.Environ(), "LAND_IN="+filepath.Dir(r.user), "LAND_BASE="+r.base, "LAND_METHOD="+strconv.Itoa(int(method)))
	if err := cmd.Run(); err == nil || err.Error() != "signal: killed" {
		r.Fatalf("the landing ended with %v", err)
	}
	r.sh(r.user, "rm .git/hooks/"+hook)
}

func (r *landRig) awaitOrphanedCommit() {
	pid, _ := strconv.Atoi(r.sh(r.user, "cat ../commit-pid"))
	for proc.Alive(pid) {
		time.Sleep(10 * time.Millisecond)
	}
}

// TestLandingThatIsKilled is the process of landAndDie.
func TestLandingThatIsKilled(t *testing.T) {
	dir := os.Getenv("LAND_IN")
	if dir == "" {
		return
	}
	t.Setenv("LANDING", strconv.Itoa(os.Getpid()))
	method, _ := strconv.Atoi(os.Getenv("LAND_METHOD"))
	r := &landRig{T: t, user: filepath.Join(dir, "user"), agent: filepath.Join(dir, "agent"), base: os.Getenv("LAND_BASE")}
	t.Errorf("the landing was not killed, and returned %v", r.land(Method(method)))
}

func TestTheNextLandingCleansUpAfterOneThatWasKilled(t *testing.T) {
	const die = "kill -9 $LANDING; exit 1"
	for name, c := range map[string]struct {
		method                   Method
		hook, script, user, says string
		undone                   bool
	}{
		"before a merge commit": {Merge, "pre-commit", die, "true", "It is undone", true},
		"between two commits":   {Rebase, "pre-commit", "test ! -e d || { " + die + "; }", "true", "It is undone", true},
		"after the last commit": {Squash, "post-commit", die, "true", "its work is on main", false},
		"an edit since":         {Squash, "pre-commit", die, "echo mine >> a", "a changed since, so nothing is undone", false},
		"another commit since":  {Squash, "pre-commit", die, "git commit -qm Mine c", "you have committed or switched since", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newLandRig(t)
			r.sh(r.agent, twoCommits)
			r.sh(r.user, "echo staged >> b; git add b; echo unstaged >> c")
			want := r.state()
			r.landAndDie(c.method, c.hook, c.script)
			r.awaitOrphanedCommit()
			r.sh(r.user, c.user)
			if !c.undone {
				want, _, _ = strings.Cut(r.state(), "\ndispatch-landing")
			}
			report, err := Checkout{Root: r.user}.RecoverLanding(t.Context())
			if err != nil {
				report = err.Error()
			}
			if !strings.Contains(report, c.says) || r.state() != want {
				t.Errorf("got %q, and:\n%s\nwant:\n%s", report, r.state(), want)
			}
			if c.undone {
				if err := r.land(c.method); err != nil {
					t.Fatal(err)
				}
				r.expect("git show HEAD:a | head -1; git status --porcelain", "one\nM  b\n M c")
			}
		})
	}
}

func TestNothingIsUndoneUnderACommitThatStillRuns(t *testing.T) {
	r := newLandRig(t)
	r.sh(r.agent, twoCommits)
	r.landAndDie(Squash, "pre-commit", "until grep -q commitPid .git/"+journalFile+"; do sleep 0.01; done; kill -9 $LANDING; "+
		"while test -d .git -a ! -e ../go; do sleep 0.01; done")
	if _, err := (Checkout{Root: r.user}).RecoverLanding(t.Context()); err == nil || !strings.Contains(err.Error(), "still runs") {
		t.Errorf("got %v", err)
	}
	r.sh(r.user, "touch ../go")
	r.awaitOrphanedCommit()
	if report, err := (Checkout{Root: r.user}).RecoverLanding(t.Context()); !strings.Contains(report, "its work is on main") {
		t.Errorf("got %q, %v", report, err)
	}
	r.expect("git status --porcelain; git show HEAD:a | head -1", "one")
}
