package worktree_test

import (
	"os"
	"time"
)

// prune counts all as old, and returns how many mirrors are then left.
func (f fixture) prune() string {
	f.Helper()
	f.ok(f.m.Prune(f.Context(), time.Now().Add(time.Hour)))
	return f.sh(f.data, "ls mirrors | wc -l")
}

var pruning = scenarios{
	"saved work outlives its source": func(f fixture) {
		src := f.repo(withSubmodule)
		space := f.provision("s", at(src))
		f.agent(space, "echo 1 > a; git commit -qam one; git branch side; git reset -q --hard HEAD~; echo new > new")
		work := f.save(space, "r1")[0]
		state := "git status --porcelain -b; git for-each-ref; cat vendor/lib/l"
		before := f.agent(space, state)
		f.ok(f.m.Remove("s"))
		f.equal(f.prune(), 2)
		f.await("mirrors/*/template", 0)
		f.ok(os.RemoveAll(src))

		rescue := f.repo("git init -q")
		work.Base = ""
		_, err := f.fetch(rescue, "r1", work, "w")
		f.ok(err)
		f.equal(f.sh(rescue, "git fsck; git show w:new w:d/b w-side:a"), "new\ntwo\n1")
		f.equal(f.agent(f.provision("s"), state), before)
	},
	"a space comes back to its host without its source": func(f fixture) {
		src := f.repo(sample)
		f.dependency("s", src, "echo 1 > a")
		archive, err := f.m.Export(f.Context(), "s")
		f.ok(err)
		f.ok(os.RemoveAll(src))
		f.ok(f.m.MoveIn(f.Context(), archive))
		f.equal(f.agent(f.provision("s"), "cat a"), 1)
	},
	"work that was undone, or that no run names, keeps its mirror": func(f fixture) {
		undone, unnamed := f.provision("undone", at(f.source(sample))), f.provision("unnamed", at(f.source(sample)))
		f.agent(undone, "echo 1 > a")
		f.save(undone, "r1")
		f.agent(undone, "git restore a")
		f.save(undone, "r2")
		f.agent(unnamed, "echo 1 > a")
		f.save(unnamed, "passing")
		f.m.Forget("passing")
		f.ok(f.m.Remove("undone"))
		f.ok(f.m.Remove("unnamed"))
		f.equal(f.prune(), 2)
	},
	"a mirror with no work goes, and comes back": func(f fixture) {
		src := f.repo(withSubmodule)
		space := f.provision("s", at(src), at(f.source("git init -q")))
		f.save(space, "r1")
		f.equal(f.prune(), 3)
		f.ok(f.m.Remove("s"))
		f.ok(f.m.Prune(f.Context(), time.Now().Add(-time.Hour)))
		f.await("mirrors/*", 3)
		f.equal(f.prune(), 0)
		_, err := f.m.Save(f.Context(), "s", "dropped", credit)
		f.ok(err)

		f.sh(src, "echo later > a; git commit -qam later")
		f.equal(f.agent(f.provision("s"), "git -C app-2 status -s; cd app; git fsck --no-dangling; cat a vendor/lib/l"), "one\nlib")
		f.save(space, "r2")
		f.ok(f.m.Remove("s"))
		f.equal(f.prune(), 0)
		f.ok(os.RemoveAll(src))
		_, err = f.m.Provision(f.Context(), "s", nil)
		f.invalid(err, "dispatch space refresh")
	},
	"a shallow history never makes a broken branch": func(f fixture) {
		full := f.repo(sample)
		work := f.dependency("r", f.repo("git clone -q --depth 1 file://"+full+" .; echo 3 > c; git add c; git commit -qm third"), "echo 1 > a")
		base, empty := work.Base, f.repo("git init -q")
		// The first try leaves the base behind, without its history.
		for _, work.Base = range []string{"", base} {
			_, err := f.fetch(empty, "r", work, "w")
			f.invalid(err, "shallow")
		}
		work.Base = ""
		f.equal(f.sh(empty, "git for-each-ref; git gc -q"), "")
		f.equal(f.sh(f.fetched(full, "r", work), "git show w:a w:c"), "1\n3")
	},
}
