package worktree_test

import (
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

// dependency saves a script's work as the run id, in a space that is then deleted.
func (f fixture) dependency(id, src, script string) run.Work {
	f.Helper()
	space := f.provision(id, at(src))
	f.agent(space, script)
	work := f.save(space, id)[0]
	f.ok(f.m.Remove(id))
	return work
}

func (f fixture) absorb(runIDs ...string) string {
	f.Helper()
	report, err := f.m.Absorb(f.Context(), "s", runIDs, author)
	f.ok(err)
	return report
}

const pull = "git switch -q --detach v1; echo $n > $n; git add $n; git commit -qm $n; git update-ref refs/pull/7/head HEAD; git switch -q trunk\n"

var replacing = scenarios{
	"names": func(f fixture) {
		src := f.source(sample)
		space := f.provision("s", run.Source{Name: "../my api", Location: src}, run.Source{Name: "My-API", Location: src})
		f.equal(f.agent(space, "LC_ALL=C ls"), "My-API-2\nmy-api")
		f.equal(f.save(space, "r")[0].Name, "my-api")
	},
	"origin": func(f fixture) {
		src := f.source(sample + "n=pr; " + pull)
		var space worktree.Space
		for id, location := range map[string]string{"path": src, "url": "file://" + src} {
			space = f.provision(id, run.Source{Location: location, Ref: "refs/pull/7/head"})
			f.equal(f.agent(space, "git config remote.origin.url || true; git symbolic-ref refs/remotes/origin/HEAD; git diff --name-only origin/HEAD..."), "refs/remotes/origin/trunk\npr")
		}
		f.agent(space, "git branch trunk origin/trunk; git update-ref refs/remotes/origin/fetched $(git commit-tree -m x HEAD^{tree})")
		f.equal(len(f.save(space, "r")[0].Others), 0)
		f.equal(f.sh(f.data, "git -C saved/spaces/*/*.git count-objects -v | grep in-pack"), "in-pack: 0")
	},
	"refresh": func(f fixture) {
		src := f.repo(sample + "n=old; " + pull)
		sources := []run.Source{{Location: src, Ref: "refs/pull/7/head"}}
		space := f.provision("s", sources...)
		f.agent(space, "echo note > ~/note; echo work > a")
		first := f.save(space, "r1")[0]
		f.sh(src, "n=new; "+pull)

		before := f.fingerprint(space.Root)
		_, err := f.m.Refresh(f.Context(), "s", append(sources, run.Source{Location: src, Ref: "nope"}))
		f.invalid(err, "no branch")
		f.equal(f.fingerprint(space.Root), before)

		space, err = f.m.Refresh(f.Context(), "s", sources)
		f.ok(err)
		head := f.sh(src, "git rev-parse refs/pull/7/head")
		f.equal(space.Trees[0].Base, head)
		// This is how a crash in the middle of the swap leaves the folder.
		f.sh(space.Root, "mkdir -p next/anew; mv work space.json next; echo '{}' > space.json")
		f.equal(f.provision("s"), space)
		f.equal(f.agent(space, "cat ~/note a; git diff --name-only origin/HEAD..."), "note\none\nnew")
		f.equal(f.save(space, "r1")[0], first)
		f.equal(f.save(space, "r2")[0], run.Work{Name: "app", Location: src, Base: head, Head: head})
		f.equal(f.sh(f.fetched(src, "r1", first), "git show w:a w:old"), "work\nold")
	},
	"absorb": func(f fixture) {
		src := f.repo(sample)
		f.dependency("one", src, "echo 1 > a")
		f.sh(src, "echo later > later; git add later; git commit -qm later")
		two, three := f.dependency("two", src, "echo 2 > a"), f.dependency("three", src, "echo 3 > c")
		space := f.provision("s", run.Source{Name: "api", Location: src})
		_, err := f.m.Absorb(f.Context(), "s", []string{"one", "unknown"}, author)
		f.invalid(err, "no saved work")

		report := f.absorb("one", "two", "three")
		f.equal(report, strings.Join([]string{
			`In "api", the work of run one is merged.`,
			`In "api", the work of run two (branch dependency-` + two.Head[:12] + `) has conflicts in "a". ` +
				"That merge is in progress: resolve them, `git add` the files and run `git commit --no-edit`.",
			`In "api", the work of run three is still to merge: after the above, run ` + "`git merge dependency-" + three.Head[:12] + "`.",
		}, "\n"))
		f.equal(len(f.save(space, "r1")[0].Others), 2)
		f.equal(f.agent(space, "git log -1 --format=%an; grep -c '^[<=>]' a; echo 12 > a; git commit -qa --no-edit; git merge -q dependency-"+three.Head[:12]), author.Name+"\n3")
		f.equal(f.absorb("one", "two", "three"), report)
		work := f.save(space, "r2")[0]
		f.equal(work.FilesChanged, 2)
		f.equal(f.sh(f.fetched(src, "r2", work), "git show w:a w:c w:later"), "12\n3\nlater")

		f.ok(f.m.Remove("s"))
		f.provision("s")
		f.equal(f.absorb("one", "two", "three"), report)
	},
	"absorb into submodules, an empty repo and edits": func(f fixture) {
		src, empty := f.source(withSubmodule), f.source("git init -qb trunk")
		f.dependency("sub", src, "echo edit > vendor/lib/l")
		f.dependency("edit", src, "echo theirs > a")
		f.dependency("first", empty, "echo n > n")
		space := f.provision("s", at(src), at(empty))
		f.agent(space, "echo mine > app/a")
		report := f.absorb("sub", "edit", "first")
		f.equal(strings.Count(report, "is merged."), 3)
		f.equal(strings.Contains(report, "run edit is still to merge, as uncommitted changes are in the way"), true)
		f.equal(f.agent(space, "cat app/vendor/lib/l app/a app-2/n; git -C app status --porcelain"), "edit\nmine\nn\n M a")
	},
}
