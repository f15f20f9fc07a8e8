package worktree_test

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

// prune counts all as old, and returns how many mirrors and parcels are then left.
func (f fixture) prune() string {
	f.Helper()
	f.ok(f.m.Prune(f.Context(), time.Now().Add(time.Hour)))
	return f.sh(f.data, "echo $(ls mirrors | wc -l) $(ls saved/archive | wc -l)")
}

func (f fixture) archived(runID string) run.Parcel {
	f.Helper()
	parcel, err := f.m.Archived(runID)
	f.ok(err)
	f.equal(parcel != nil, true)
	return *parcel
}

var pruning = scenarios{
	"saved work outlives its mirror": func(f fixture) {
		src := f.repo(withSubmodule)
		space := f.provision("s", at(src))
		f.agent(space, "echo 1 > a; git commit -qam one; git branch side; git reset -q --hard HEAD~; echo edit > vendor/lib/l; echo new > new")
		works := f.save(space, "r1")
		f.save(space, "same")
		patch, state := f.diff("r1", worktree.DiffOptions{}), "git status --porcelain -b; git for-each-ref; cat vendor/lib/l"
		before := f.agent(space, state)
		f.equal(f.prune(), "2 0")
		f.ok(f.m.Remove("s"))
		f.ok(f.m.Prune(f.Context(), time.Now().Add(-time.Hour)))
		f.await("mirrors/*", 2)

		f.equal(f.prune(), "0 1")
		f.equal(string(f.archived("same").Patch), patch)
		bundle := filepath.Join(f.TempDir(), "bundle")
		f.ok(os.WriteFile(bundle, f.archived("r1").Bundles["app"], 0o600))
		_, err := worktree.Fetch(f.Context(), src, bundle, works[0], "w")
		f.ok(err)
		f.equal(f.sh(src, "git show w:new w-side:a"), "new\n1")

		f.equal(f.agent(f.provision("s"), state), before)
		f.agent(space, "echo more > new")
		f.save(space, "r2")
		f.ok(f.m.Remove("s"))
		f.equal(f.prune(), "0 2")
		f.equal(strings.Contains(string(f.archived("r2").Patch), "+more"), true)

		f.ok(os.RemoveAll(src))
		_, err = f.m.Provision(f.Context(), "s", nil)
		f.invalid(err, "archived")
		f.equal(string(f.archived("r1").Patch), patch)
	},
	"archived work is merged": func(f fixture) {
		src := f.source(sample)
		f.dependency("one", src, "echo 1 > a")
		f.equal(f.prune(), "0 1")
		space := f.provision("s", at(src))
		f.absorb("one")
		f.equal(f.agent(space, "cat a"), 1)
	},
	"a mirror stays where an archive would be larger": func(f fixture) {
		f.dependency("big", f.source(sample), "head -c 1000000 /dev/urandom > big")
		f.equal(f.prune(), "1 0")
		f.equal(strings.Contains(f.diff("big", worktree.DiffOptions{Stat: true}), "big"), true)
	},
}
