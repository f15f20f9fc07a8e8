package userrepo

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

// landRig is a user's checkout, and a clone of it in which an agent works.
type landRig struct {
	*testing.T
	user, agent, base string
}

func newLandRig(t *testing.T) *landRig {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	dir := t.TempDir()
	r := &landRig{T: t, user: filepath.Join(dir, "user"), agent: filepath.Join(dir, "agent")}
	r.sh(dir, `git init -qb main user; cd user; git config user.name User; git config user.email user@example.com
		seq 20 > a; echo b > b; echo c > c; echo secret > .gitignore; git add .; git commit -qm Start
		git clone -q . ../agent; cd ../agent; git config user.name Agent; git config user.email agent@example.com`)
	r.base = r.sh(r.user, "git rev-parse HEAD")
	return r
}

func (r *landRig) sh(dir, script string) string {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), "bash", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *landRig) land(method Method) error {
	r.Helper()
	head := r.sh(r.agent, "git update-ref "+BundleHeadRef+" HEAD; git bundle create -q ../bundle "+BundleHeadRef+" ^"+r.base+"; git rev-parse HEAD")
	request := LandRequest{Bundle: filepath.Join(r.agent, "../bundle"), Work: run.Work{Base: r.base, Head: head}, Method: method, Subject: "The task"}
	landing, err := Checkout{Root: r.user}.PlanLanding(r.Context(), request)
	if err != nil || landing.Empty() {
		return err
	}
	_, err = landing.Apply(r.Context(), io.Discard)
	return err
}

func (r *landRig) state() string {
	return r.sh(r.user, "git rev-parse HEAD; git status --porcelain --ignored; git diff; git diff --cached; ls .git | grep -e MERGE -e dispatch || true")
}

func (r *landRig) expect(script, want string) {
	r.Helper()
	if got := r.sh(r.user, script); got != want {
		r.Errorf("%s:\n%s\nwant:\n%s", script, got, want)
	}
}

const twoCommits = `sed -i.bak s/^1$/one/ a; rm a.bak; git commit -qam First; mkdir d; echo new > 'd/*'; git add .; git commit -qm "` + run.UncommittedSubject + `"`

func TestLandKeepsTheUsersChangesAndLandsOnlyWhatIsNew(t *testing.T) {
	for name, c := range map[string]struct {
		method Method
		log    string
	}{
		"merge":  {Merge, "User Merge: The task\nUser Mine\nUser Start"},
		"rebase": {Rebase, "Agent The task\nAgent First\nUser Mine\nUser Start"},
		"squash": {Squash, "User First\nUser Mine\nUser Start"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newLandRig(t)
			r.sh(r.agent, twoCommits)
			r.sh(r.user, "sed -i.bak s/^20$/twenty/ a; rm a.bak; git commit -qam Mine; echo staged >> b; git add b; echo unstaged >> c; echo u > untracked")
			for range 2 {
				if err := r.land(c.method); err != nil {
					t.Fatal(err)
				}
				r.expect("git log --first-parent --format='%an %s'", c.log)
			}
			r.expect("git status --porcelain; git show HEAD:b; head -1 a; tail -1 a; cat d/*", "M  b\n M c\n?? untracked\nb\none\ntwenty\nnew")
			r.expect("git log | grep -c 'Save uncommitted' || true", "0")

			r.sh(r.agent, "sed -i.bak s/^one$/uno/ a; rm a.bak; git commit -qam Second")
			if err := r.land(c.method); err != nil {
				t.Fatal(err)
			}
			r.expect("git show HEAD:a | head -1; git log -1 --format='%an <%ae> %b' | grep -c 'Agent <agent@example.com>'", "uno\n1")
		})
	}
}

func TestLandUncommitted(t *testing.T) {
	r := newLandRig(t)
	r.sh(r.agent, twoCommits)
	r.sh(r.user, "echo staged >> b; git add b")
	if err := r.land(Uncommitted); err != nil {
		t.Fatal(err)
	}
	r.expect("git rev-parse HEAD; git status --porcelain", r.base+"\n M a\nM  b\n?? d/")
}

func TestLandTakesWhatAHookChanges(t *testing.T) {
	r := newLandRig(t)
	r.sh(r.agent, twoCommits)
	r.sh(r.user, `printf '#!/bin/sh\necho tidy >> a; git add a' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`)
	if err := r.land(Squash); err != nil {
		t.Fatal(err)
	}
	r.expect("git status --porcelain; git show HEAD:a | tail -1", "tidy")
}

func TestALandingThatFailsChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		method            Method
		agent, user, want string
	}{
		"conflict":           {Merge, twoCommits, "echo other > a; git commit -qam Mine", "conflicts with your branch in a"},
		"uncommitted":        {Squash, twoCommits, "echo more >> a", "changes a, where you have"},
		"ignored":            {Squash, "echo theirs > secret; git add -f secret; git commit -qm Secret", "echo mine > secret", "changes secret"},
		"file for a folder":  {Squash, twoCommits, "echo mine > d", "changes d/*"},
		"rewritten base":     {Merge, twoCommits, "git commit -q --amend -m Other", "--rebase or --squash"},
		"merge in progress":  {Squash, twoCommits, "git rev-parse HEAD > .git/MERGE_HEAD", "in the middle"},
		"signing fails":      {Merge, twoCommits, "git config commit.gpgsign true; git config gpg.program false; echo x >> b", "nothing was landed"},
		"second commit hook": {Rebase, twoCommits, `echo x >> b; git add b; printf '#!/bin/sh\ntest ! -e d || { echo junk >> a; exit 1; }' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`, "nothing was landed"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newLandRig(t)
			r.sh(r.agent, c.agent)
			r.sh(r.user, c.user)
			before := r.state()
			err := r.land(c.method)
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v", err)
			}
			if _, isConflict := errors.AsType[*ConflictError](err); isConflict != (name == "conflict") {
				t.Errorf("got a %T", err)
			}
			if after := r.state(); after != before {
				t.Errorf("before:\n%s\nafter:\n%s", before, after)
			}
		})
	}
}
