//go:build linux

package worktree_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
	"github.com/dispatch/dispatch/internal/worktree"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// syncRig is a user's checkout, and the space "s" that was made from it.
type syncRig struct {
	fixture
	user  string
	space worktree.Space
	// saveID is that of the last save, and work is what it found in the first repo.
	saveID string
	work   run.Work
}

func newSyncRig(t *testing.T, script string) *syncRig {
	t.Parallel()
	r := &syncRig{fixture: newFixture(t, t.TempDir(), worktree.BackendCopy)}
	r.user = r.repo(script)
	r.space = r.provision("s", at(r.user))
	return r
}

const syncSample = sample + "seq 20 > n; echo deps/ >> .gitignore; git add .; git commit -qm third; git config user.name U; git config user.email u@test\n"

func (r *syncRig) saveAll() {
	r.Helper()
	r.saveID = uuid.NewString()
	works, err := r.m.Save(r.Context(), "s", r.saveID, credit)
	r.ok(err)
	r.work = works[0]
}

// turn runs a script as the agent, and saves the space.
func (r *syncRig) turn(script string) {
	r.Helper()
	r.agent(r.space, script)
	r.saveAll()
}

func (r *syncRig) trySync(onto string) error {
	job := worktree.SyncJob{SyncRequest: run.SyncRequest{Onto: onto}, ID: uuid.NewString(), Sources: []run.Source{at(r.user)}, Credit: credit}
	err := r.m.Sync(r.Context(), "s", job)
	if space, built := r.m.Lookup("s"); built {
		r.space = space
	}
	return err
}

func (r *syncRig) sync(onto string) run.RepoSync {
	r.Helper()
	r.ok(r.trySync(onto))
	r.saveAll()
	sync, err := r.m.LastSync("s")
	r.ok(err)
	return sync.Repos[0]
}

// changes returns the lines that the last save adds and removes.
func (r *syncRig) changes() string {
	var lines []string
	for line := range strings.Lines(r.diff(r.saveID, worktree.DiffOptions{})) {
		if strings.ContainsAny(line[:1], "+-") && !strings.HasPrefix(line, "+++") && !strings.HasPrefix(line, "---") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return strings.Join(lines, " ")
}

func (r *syncRig) land(method userrepo.Method) {
	r.Helper()
	bundle, err := os.Create(filepath.Join(r.TempDir(), "bundle"))
	r.ok(err)
	r.ok(r.m.Bundle(r.Context(), r.saveID, r.work, bundle))
	r.ok(bundle.Close())
	request := userrepo.LandRequest{Bundle: bundle.Name(), Work: r.work, Method: method, Subject: "Landed"}
	landing, err := userrepo.Checkout{Root: r.user}.PlanLanding(r.Context(), request)
	r.ok(err)
	_, err = landing.Apply(r.Context(), io.Discard)
	r.ok(err)
}

func TestSyncRebasesCommittedAndUncommittedWork(t *testing.T) {
	r := newSyncRig(t, syncSample)
	r.turn(`git switch -qc topic; sed -i s/^1$/one/ n; git commit -qam First --author 'Ada <ada@test>'; echo two > new; git add new; git commit -qm Second
sed -i s/^10$/ten/ n; echo untracked > u; rm run.sh; mkdir deps; echo lib > deps/lib; echo KEY=1 > prod.env; echo forced > .env; git add -f .env`)
	first := r.saveID
	untouched := r.agent(r.space, "stat -c %i.%y new deps/lib u")
	r.sh(r.user, "sed -i s/^20$/twenty/ n; git rm -qr d; echo file > d; git add .; git commit -qm Mine; git tag -am v2 v2")
	before := r.fingerprint(r.user)

	report := r.sync("")
	r.equal(r.fingerprint(r.user), before)
	r.equal([]any{report.Gained, report.Lost, report.Branch, report.Conflicts, r.work.Base, r.work.Others, r.work.Tags},
		[]any{1, 0, "trunk", []string{}, r.sh(r.user, "git rev-parse HEAD"), []string{}, map[string]string{}})
	r.equal(r.agent(r.space, "git log --format='%an %s' -3; git status --porcelain -b; tail -1 n; cat d prod.env; git describe origin/HEAD trunk; git fsck --no-dangling"),
		"T Second\nAda First\nT Mine\n## topic\nA  .env\n M n\n D run.sh\n?? prod.env\n?? u\ntwenty\nfile\nKEY=1\nv2\nv2")
	r.equal(r.agent(r.space, "stat -c %i.%y new deps/lib u"), untouched)
	r.equal(r.changes(), "+forced -1 +one -10 +ten +two -echo hi +untracked")
	r.equal(r.sh(r.fetched(r.user, r.saveID, r.work), "git log --format=%s trunk..w"), run.UncommittedSubject+"\nSecond\nFirst")
	r.equal(strings.Contains(r.diff(first, worktree.DiffOptions{Paths: []string{"new"}}), "+two"), true)

	synced := r.work.Head
	r.ok(r.trySync(""))
	r.ok(r.m.Remove("s"))
	r.space = r.provision("s")
	r.turn("test -e u")
	r.equal(r.work.Head, synced)
}

func TestSyncLeavesEachConflictOnceInTheFiles(t *testing.T) {
	r := newSyncRig(t, syncSample)
	r.turn(`echo new > new; git add .; git commit -qm Clean; sed -i s/^1$/one/ n; git commit -qam First; sed -i s/^one$/uno/ n; git commit -qam Second; echo edit > a`)
	r.sh(r.user, "sed -i s/^1$/eins/ n; git rm -q a; git commit -qam Mine")
	report := r.sync("")
	r.equal([]any{report.Conflicts, report.Uncommitted, r.work.Conflicts}, "[[a n] [First Second] [n]]")
	r.equal(r.agent(r.space, "git log --format=%s -2; git status --porcelain; head -5 n; git show :1:n :2:n :3:n | grep -c ."),
		"Clean\nMine\nDU a\nUU n\n<<<<<<< new-base\neins\n=======\nuno\n>>>>>>> your-work\n60")

	r.sh(r.user, "echo more > more; git add .; git commit -qm More")
	r.sync("")
	r.equal(r.work.Conflicts, "[n]")
	r.turn("sed -i '1,4d; s/^>>>.*/both/' n; rm a")
	r.equal([]any{r.work.Conflicts, r.changes()}, "[[] -eins +both +new]")
}

func TestSyncDropsWhatHasBeenLanded(t *testing.T) {
	for name, method := range map[string]userrepo.Method{"merge": userrepo.Merge, "rebase": userrepo.Rebase, "squash": userrepo.Squash} {
		t.Run(name, func(t *testing.T) {
			r := newSyncRig(t, syncSample)
			r.turn("sed -i s/^1$/one/ n; git commit -qam First; sed -i s/^one$/uno/ n; git commit -qam Second; sed -i s/^10$/ten/ n; echo gone > gone")
			r.land(method)
			r.sh(r.user, "sed -i s/^uno$/eins/ n; git commit -qam Mine")
			r.turn("sed -i s/^ten$/zehn/ n; rm gone; git commit -qam Third")
			report := r.sync("")
			r.equal([]any{report.Conflicts, r.changes()}, "[[] -gone -ten +zehn]")
			r.equal(r.agent(r.space, "git log --format=%s -2; git status --porcelain"), "Third\nMine")

			r.land(method)
			r.sync("")
			r.equal(r.work.Changed(), false)
		})
	}
}

func TestSyncOntoRewrittenHistoryAndOtherBranches(t *testing.T) {
	r := newSyncRig(t, syncSample+"git tag -am old old")
	r.turn("echo s > a; git stash -q; echo new > new; git add .; git commit -qm Work")
	r.sh(r.user, "git switch -qc other HEAD~; echo o > o; git add .; git commit -qm Other; git branch -qD trunk")
	r.invalid(r.trySync(""), "give --onto")
	r.invalid(r.trySync("--help"), "cannot use ref")
	report := r.sync("other")
	r.equal([]any{report.Gained, report.Lost, r.changes(), r.work.Tags}, "[1 1 +new map[]]")
	r.equal(r.agent(r.space, "git fsck --no-dangling; git tag; git stash show --name-only; test ! -e n"), "v1\na")

	r.sh(r.user, "git commit -q --amend -m Amended")
	r.sync("")
	r.equal(r.agent(r.space, "git fsck --no-dangling; git log --format=%s -2"), "Work\nAmended")
}

func TestSyncRefusesWhatItWouldDestroy(t *testing.T) {
	for name, c := range map[string]struct{ agent, user, says string }{
		"an unsaved file":     {"echo mine > prod.env", "echo theirs > prod.env", "would overwrite prod.env"},
		"a merge in progress": {"git rev-parse HEAD~ > .git/MERGE_HEAD", "echo x > x", "in the middle of a merge"},
		"broken settings":     {"echo x > x", "echo 'check: [' > .dispatch.yaml", ".dispatch.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newSyncRig(t, syncSample)
			r.turn(c.agent)
			r.sh(r.user, c.user+"; git add .; git commit -qm Mine")
			before := r.fingerprint(r.space.Root)
			r.invalid(r.trySync(""), c.says)
			r.equal(r.fingerprint(r.space.Root), before)
		})
	}
}

func TestAnInterruptedSyncIsFinishedAtTheNextUse(t *testing.T) {
	r := newSyncRig(t, syncSample)
	// Git stops at the filter of z, after it has written the files before that. The filter leaves a mark if it runs outside the sandbox.
	outside := filepath.Join(t.TempDir(), "outside")
	r.turn("echo work > a; echo 'z filter=stop' > .git/info/attributes; git config filter.stop.required true; git config filter.stop.smudge 'touch " + outside + "; false'")
	r.sh(r.user, "sed -i s/^1$/one/ n; echo z > z; git add .; git commit -qm Mine")
	if err := r.trySync(""); err == nil || !strings.Contains(err.Error(), "the rebased work is saved") {
		t.Fatalf("got %v", err)
	}
	_, err := os.Stat(outside)
	r.equal(os.IsNotExist(err), true)

	r.agent(r.space, "rm .git/info/attributes; touch .git/index.lock")
	r.space = r.provision("s")
	r.equal(r.agent(r.space, "git status --porcelain; git log -1 --format=%s; head -1 n; cat z"), " M a\nMine\none\nz")
	r.turn("echo later > z")
	r.equal(r.changes(), "-one +work -z +later")
}

func TestSyncOfASpaceWithoutAFolder(t *testing.T) {
	r := newSyncRig(t, syncSample)
	r.turn("echo work > a")
	r.ok(r.m.Remove("s"))
	r.sh(r.user, "echo z > z; git add .; git commit -qm Mine")
	r.sync("")
	r.equal(r.changes(), "-one +work")
	r.equal(r.agent(r.provision("s"), "cat a z"), "work\nz")
}

func TestSyncOfARepoThatHadNoCommits(t *testing.T) {
	r := newSyncRig(t, "git init -qb trunk")
	r.turn("echo a > a; git add .; git commit -qm Root; echo b > b")
	r.sh(r.user, "echo z > z; git add .; git commit -qm Mine")
	r.sync("")
	r.equal(r.agent(r.space, "git log --format=%s; ls"), "Root\nMine\na\nb\nz")
	r.equal(r.changes(), "+a +b")
}

func TestSyncOfAPartialClone(t *testing.T) {
	r := newSyncRig(t, `mkdir ../up; cd ../up; `+sample+`git config uploadpack.allowFilter true; git clone -q --filter=blob:none "file://$PWD" ../app`)
	r.turn("echo work > a; git commit -qam Work")
	r.sh(r.user, "for f in y z; do echo $f > $f; git add .; git commit -qm $f; done")
	r.sync("")
	r.equal(r.agent(r.space, "git log --format=%s; cat y z"), "Work\nz\ny\nz")
	r.equal(r.changes(), "-one +work")
}

func TestSyncMovesSubmodules(t *testing.T) {
	r := newSyncRig(t, `git init -qb trunk ../lib; (cd ../lib; echo 1 > v; git add .; git commit -qm One); `+syncSample+`git submodule -q add ../lib lib; git commit -qm Lib`)
	const bump = "(cd lib; echo more >> v; git commit -qam More); git commit -qam Bump"
	r.turn("echo work > a")
	r.sh(r.user, bump)
	r.sync("")
	r.equal(r.agent(r.space, "git status --porcelain; cat lib/v"), " M a\n1\nmore")
	r.equal(r.changes(), "-one +work")

	r.turn("echo work > lib/w")
	r.sh(r.user, bump)
	r.invalid(r.trySync(""), "both the work and the new base change the submodule")
}

func TestSyncFillsLFSFiles(t *testing.T) {
	testenv.Tool(t, "git-lfs")
	r := newSyncRig(t, syncSample+"git lfs install --local; git lfs track '*.bin'; echo 1 > one.bin; git add .; git commit -qm LFS")
	r.turn("echo mine > mine.bin")
	r.sh(r.user, "echo 2 > one.bin; echo 3 > three.bin; git add .; git commit -qm More")
	r.sync("")
	r.equal(r.agent(r.space, "cat mine.bin one.bin three.bin; git status --porcelain"), "mine\n2\n3\n?? mine.bin")
	r.equal([]any{r.work.FilesChanged, r.work.LeftOut.Count()}, "[1 0]")
}
