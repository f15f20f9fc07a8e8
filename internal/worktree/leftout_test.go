package worktree_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

const (
	gatewayToken = "dispatch-run-ABCDEFGHIJKLMNOPQRSTUVWX27"
	// handMade defines shell functions that commit what git's own commands would not.
	handMade = `
raw_commit() { git update-ref HEAD $(printf "tree %s\nparent %s\n$1\n\n$2\n" $(git write-tree) $(git rev-parse HEAD) | git hash-object -t commit -w --literally --stdin); }
odd_zone() { raw_commit 'author A <a@test> 1313584730 +051800\ncommitter A <a@test> 1313584730 +051800' "$1"; }
unsafe_commit() {
	inner=$(printf '100644 blob %s\t%s\n' $(echo "$2" | git hash-object -w --stdin) "$1" | git mktree)
	tree=$( (git ls-tree HEAD; printf '040000 tree %s\t%s\n' $inner "$2") | git mktree)
	git update-ref HEAD $(git commit-tree -p HEAD -m "$2" $tree)
}
`
)

func (f fixture) runAll(list scenarios) {
	for name, scenario := range list {
		f.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(newFixture(t, t.TempDir(), "copy"))
		})
	}
}

// leftOut lists a work's omissions as NAME=REASON, sorted.
func leftOut(work run.Work) string {
	var names []string
	for _, o := range work.LeftOut.Items {
		names = append(names, fmt.Sprintf("%s%s=%s", o.Path, o.Ref, o.Reason))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// saveOdd is save for a tree that has files which the test itself may not be able to read.
func (f fixture) saveOdd(space worktree.Space, runID string) run.Work {
	f.Helper()
	// chmod fails on files that the trash deletes meanwhile, which does not matter.
	f.Cleanup(func() { f.sh(f.data, "chmod -R u+rwX . || true") })
	works, err := f.m.Save(f.Context(), filepath.Base(space.Root), runID, credit)
	f.ok(err)
	return works[0]
}

// leaves is a scenario in which a save names some things, and a query of the fetched branch w gives want.
func leaves(script, named, query, want string) func(fixture) {
	return func(f fixture) {
		src := f.repo(sample)
		space := f.provision("s", at(src))
		f.agent(space, handMade+script)
		work := f.saveOdd(space, "r1")
		f.equal(leftOut(work), named)
		f.equal(f.saveOdd(space, "r2"), work)
		_, err := f.fetch(src, "r1", work, "w")
		f.ok(err)
		f.equal(f.sh(src, query), want)
		f.equal(f.sh(f.data, "find saved -name 'tmp_*'"), "")
	}
}

func TestASaveNamesWhatItLeavesOut(t *testing.T) {
	const changed = "git diff --name-status trunk w"
	fixture{T: t}.runAll(scenarios{
		"unreadable": leaves("echo 1 > c; git add c; git commit -qm c; echo n > n; echo x > x; echo 2 > a; mkdir e; echo f > e/f; chmod 0 x a e d",
			"a=unreadable d/=unreadable e/=unreadable x=unreadable", changed, "A\tc\nA\tn"),
		"pipes": leaves("rm a; mkfifo a p d/.gitignore d/.gitattributes .env; echo n > d/n",
			"a=special d/.gitattributes=special d/.gitignore=special p=special", changed, "A\td/n"),
		"reserved names": leaves("mkdir GIT~1 .GIT e; echo x | tee GIT~1/f .GIT/f e/.git e/f n; ln -s a .gitmodules",
			".GIT/f=refused .gitmodules=refused GIT~1/f=refused e/.git=refused", changed, "A\te/f\nA\tn"),
		"bad attributes": leaves(`printf 'x working-tree-encoding=bogus\na working-tree-encoding\n' > .gitattributes; echo new | tee x a n z`,
			"a=refused x=refused", changed, "A\t.gitattributes\nA\tn\nA\tz"),
		"a repo and a link in place of tracked files": leaves("rm a; git init -q a; echo f > a/f; mv d e; ln -s e d",
			"a/.git/=refused", "git diff --no-renames --name-status trunk w", "D\ta\nA\ta/f\nA\td\nD\td/b\nA\te/b"),
		"broken refs": leaves("echo 1 > a; git commit -qam kept; echo junk > .git/refs/heads/junk; git rev-parse HEAD | tr 0-9 1-90 > .git/refs/heads/gone; git tag blob HEAD:d/b; git notes add -m note",
			"refs/heads/gone=damaged refs/heads/junk=damaged refs/notes/commits=refused refs/tags/blob=damaged", "git log -1 --format=%s w", "kept"),
		"a lost object that a file makes up for": leaves("echo x > a; git commit -qam x; o=.git/objects/$(git rev-parse HEAD:a | sed 's|..|&/|'); rm -f $o; touch $o",
			"", "git log -1 --format=%s w; git show w:a", "x\nx"),
		"a lost commit": leaves(conflict+"rm -f .git/objects/$(git rev-parse HEAD | sed 's|..|&/|')",
			"HEAD=damaged refs/heads/trunk=damaged", "git show w:a w-side:a", "mine\nside"),
		"a .git entry in a commit": leaves("unsafe_commit .git evil; git commit -qm after; git branch side; echo n > n",
			"evil/.git=damaged", "git log --format=%s trunk..w; git fsck --strict --no-dangling", "Save uncommitted work\nafter\nevil"),
		"an unsafe submodule URL": leaves(`printf '[submodule "x"]\n\tpath = x\n\turl = -u./x\n' > .gitmodules; echo n > n; git add .; git commit -qm both`,
			".gitmodules=refused", changed+"; git log -1 --format=%s w", "A\tn\nboth"),
		"a commit with no author": func(f fixture) {
			space := f.provision("s", at(f.source(sample)))
			bad := f.agent(space, handMade+`raw_commit 'committer A <a@test> 1 +0000' odd; git rev-parse HEAD`)
			f.equal(leftOut(f.save(space, "r")[0]), bad+"=damaged")
		},
		"secrets and huge files": leaves(`echo K=1 | tee d/.env.local .env.example prod.env staged.env; git add staged.env; truncate -s 120M dump
			printf -- '-----BEGIN OPENSSH PRIVATE KEY-----\nabc\n' > deploy; (echo 'key = '; cat deploy) > code.py`,
			"d/.env.local=secret deploy=secret dump=too_large prod.env=secret", changed, "A\t.env.example\nA\tcode.py\nA\tstaged.env"),
		"the list is bounded": func(f fixture) {
			space := f.provision("s", at(f.source(sample)))
			f.agent(space, "mkfifo $(seq 130)")
			work := f.saveOdd(space, "r")
			f.equal(fmt.Sprint(len(work.LeftOut.Items), work.LeftOut.More), "100 30")
		},
		"a staged secret outlives a rebuild, and one left out can be asked for": func(f fixture) {
			space := f.provision("s", at(f.source(sample)))
			f.agent(space, "echo 1 > staged.env; git add staged.env; echo private > prod.env")
			work := f.save(space, "r1")[0]
			var content strings.Builder
			f.ok(f.m.CopyLeftOut("s", work, "prod.env", &content))
			f.equal(content.String(), "private\n")
			f.invalid(f.m.CopyLeftOut("s", work, "a", &content), "not a file that was left out")
			f.agent(space, "ln -sf ../../space.json prod.env")
			f.invalid(f.m.CopyLeftOut("s", work, "prod.env", &content), "cannot be read")
			f.ok(f.m.Remove("s"))
			f.invalid(f.m.CopyLeftOut("s", work, "prod.env", &content), "no longer")
			f.equal(f.save(f.provision("s"), "r2")[0].Head, work.Head)
		},
		"tokens": func(f fixture) {
			space := f.provision("s", at(f.source(sample)))
			f.ok(f.m.NoteToken("s", "ghs_given"))
			f.agent(space, `echo "http://run:`+gatewayToken+`@proxy" > old.log; git add .; git commit -qm "with ghs_given"; git rm -q old.log; git commit -qm tidy
				(head -c 131060 /dev/zero; echo `+gatewayToken+`) > long; echo "GH_TOKEN=ghs_given ghs_other" > debug.log`)
			work := f.save(space, "r")[0]
			named := f.agent(space, "git rev-parse HEAD~") + "=token"
			want := []string{named, "debug.log=token", "long=token", "old.log=token"}
			slices.Sort(want)
			f.equal(leftOut(work), strings.Join(want, " "))
			store := "git --git-dir $(echo saved/spaces/s/*.git) "
			f.equal(f.sh(f.data, store+"cat-file --batch-all-objects --batch | grep -ac -e dispatch-run- -e ghs_given || true"), 0)
			f.equal(f.sh(f.data, store+"show "+work.Head+":debug.log"), "GH_TOKEN=********* ghs_other")
		},
		"harmless oddities and tags are kept, also in an archive": func(f fixture) {
			src := f.repo(sample)
			space := f.provision("s", at(src))
			head := f.agent(space, handMade+"odd_zone odd; git tag -am note v2; git tag light HEAD~;"+conflict+"git rev-parse HEAD")
			work := f.save(space, "r")[0]
			f.equal(fmt.Sprint(work.Head, work.Others, work.LeftOut.Count()), head+"[side] 0")
			archive, err := f.m.Export(f.Context(), "r")
			f.ok(err)
			other := newFixture(f.T, f.TempDir(), "copy")
			other.ok(other.m.MoveIn(f.Context(), archive))
			f.equal(other.agent(other.provision("s"), "git rev-parse HEAD; git tag; git cat-file -t v2"), head+"\nlight\nv1\nv2\ntag")
			refs, err := f.fetch(src, "r", work, "w")
			f.ok(err)
			f.equal(refs, []string{"w", "w-side", "tags/w-light", "tags/w-v2"})

			f.agent(space, "git tag -f light")
			refs, err = f.fetch(src, "r2", f.save(space, "r2")[0], "w")
			f.ok(err)
			f.equal(refs[2], "tags/w-light-"+head[:8])
		},
	})
}

func (f fixture) savedBytes() (total int64) {
	f.ok(filepath.Walk(filepath.Join(f.data, "saved"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			total += info.Size()
		}
		return err
	}))
	return total
}

func TestSavesExtendEachOther(t *testing.T) {
	// upstream is what `git fetch origin` does, from a bundle since the sandbox cannot see the source.
	upstream := func(f fixture, src string, space worktree.Space) {
		f.sh(src, "git bundle create -q "+space.Dir+"/.git/bundle trunk")
		f.agent(space, "git fetch -q .git/bundle +trunk:refs/remotes/origin/trunk")
	}
	const theirs = "echo theirs > theirs; git add theirs; git commit -qm theirs"
	fixture{T: t}.runAll(scenarios{
		"a fetched branch moves forward whatever the agent does": func(f fixture) {
			src := f.repo(sample)
			space := f.provision("s", at(src))
			for i, script := range []string{
				"echo 1 > a", "echo 2 > a", "git commit -qam two", "git branch side; echo 3 > a; git commit -qa --amend -m three",
				"git branch -f side $(git commit-tree -p HEAD~ -m other HEAD^{tree}); echo 4 > a", "git reset -q --hard HEAD~", "echo 5 > a",
			} {
				want := f.agent(space, script+"; cat a; git rev-parse HEAD")
				id := fmt.Sprint("r", i)
				_, err := f.fetch(src, id, f.save(space, id)[0], "w")
				f.ok(err)
				f.equal(f.sh(src, "git show w:a; git merge-base w "+want[len(want)-40:]), want)
				if i == 4 {
					f.ok(f.m.Remove("s"))
					space = f.provision("s")
				}
			}
		},
		"interim saves add no commits": func(f fixture) {
			src := f.source(sample)
			space := f.provision("s", at(src))
			f.agent(space, "echo first > a")
			f.save(space, "r1")
			for i := range 2 {
				f.agent(space, fmt.Sprint("echo ", i, " > a"))
				_, err := f.m.SaveInterim(f.Context(), "s", fmt.Sprint("i", i), credit)
				f.ok(err)
			}
			f.agent(space, "echo last > a")
			f.equal(f.sh(f.fetched(src, "r2", f.save(space, "r2")[0]), "git rev-list --count trunk..w; git show w~:a w:a"), "2\nfirst\nlast")
		},
		"a save of format 1 is extended": func(f fixture) {
			src := f.repo(sample)
			space := f.provision("s", at(src))
			f.agent(space, "echo 1 > a")
			first := f.save(space, "r1")[0]
			f.sh(f.data, `sed -i 's/"published":{[^}]*},//' saved/spaces/s/latest.json; ! grep published saved/spaces/s/latest.json`)
			f.agent(space, "echo 2 > a")
			f.equal(f.sh(f.fetched(src, "r2", f.save(space, "r2")[0]), "git rev-parse w~"), first.Head)
		},
		"an unchanged file is stored once": func(f fixture) {
			space := f.provision("s", at(f.source(sample)))
			f.agent(space, "head -c 1000000 /dev/urandom > big")
			for i := range 4 {
				f.agent(space, "echo line >> a")
				f.save(space, fmt.Sprint("r", i))
			}
			f.agent(space, "git add .; git commit -qm all")
			f.save(space, "last")
			if size := f.savedBytes(); size > 1100000 {
				f.Errorf("1 MB of work takes %d bytes", size)
			}
		},
		"a rebase on a newer main is not the space's work": func(f fixture) {
			src := f.repo(sample)
			space := f.provision("s", at(src))
			f.agent(space, "echo mine > a; git commit -qam mine")
			_, err := f.fetch(src, "r1", f.save(space, "r1")[0], "w")
			f.ok(err)
			f.sh(src, theirs)
			upstream(f, src, space)
			f.agent(space, "git rebase -q origin/trunk")
			work := f.save(space, "r2")[0]
			f.equal(work.FilesChanged, 1)
			f.equal(strings.Contains(f.diff("r2", worktree.DiffOptions{}), "theirs"), false)
			_, err = f.fetch(src, "r2", work, "w")
			f.ok(err)
			f.equal(f.sh(src, "git diff --name-only trunk w"), "a")

			f.ok(f.m.Remove("s"))
			space = f.provision("s")
			f.agent(space, "echo more > more; git add .; git commit -qm more")
			f.equal(f.save(space, "r3")[0].FilesChanged, 2)
		},
		"nor is main, merged into the branch that the space started on": func(f fixture) {
			src := f.repo(sample + "git switch -qc feature; echo f > f; git add f; git commit -qm f; git switch -q trunk")
			space := f.provision("s", run.Source{Location: "file://" + src, Ref: "feature"})
			f.sh(src, theirs)
			upstream(f, src, space)
			f.agent(space, "git merge -q origin/trunk; echo mine > a")
			f.equal(f.save(space, "r")[0].FilesChanged, 1)
		},
		"what the agent pushed is still its work": func(f fixture) {
			space := f.provision("s", at(f.source(sample)))
			f.agent(space, "echo mine > a; git commit -qam mine; git update-ref -m 'update by push' refs/remotes/origin/trunk HEAD")
			f.equal(f.save(space, "r")[0].FilesChanged, 1)
		},
	})
}
