//go:build linux

package worktree_test

import (
	"testing"

	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree"
)

func TestAStandInHasTheSavedWorkAndTheIgnoredFilesAndKeepsItsWrites(t *testing.T) {
	for _, kind := range []string{"overlay if there is one", "copy", "copy without a sandbox"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, t.TempDir(), worktree.BackendCopy)
			if kind == "copy" {
				f.m.DisableOverlays()
			}
			if kind == "copy without a sandbox" {
				var err error
				f.ok(f.m.Close())
				f.box, err = sandbox.Open(t.Context(), sandbox.Config{Off: true, DataDir: f.data})
				f.ok(err)
				f.m, err = worktree.Open(f.data, worktree.BackendCopy, f.box)
				f.ok(err)
				t.Cleanup(func() { f.ok(f.m.Close()) })
			}
			space := f.provision("s", at(f.source(sample+"echo deps/ >> .gitignore; git commit -qam Ignore")))
			f.ok(f.m.NoteToken("s", "a-token-of-some-length"))
			f.agent(space, `mkdir deps empty; echo lib > deps/lib; echo edit > a; echo new > new; echo KEY=1 > prod.env; echo a-token-of-some-length > d/b
echo locked > unreadable; chmod 0 unreadable; mkdir -p kept/ro; echo KEY=1 > kept/ro/prod.env; chmod 555 kept/ro; mkdir shut; touch shut/x; chmod 0 shut
mkdir nested; cd nested; git init -q; echo inner > inner`)
			_, err := f.m.Save(t.Context(), "s", "r1", credit)
			f.ok(err)
			const describe = "git status --porcelain --ignored 2>/dev/null; git rev-parse HEAD; cat a d/b deps/lib"
			before := f.agent(space, describe)
			defer f.sh(f.data, "chmod -R u+rwX spaces")

			standIn, err := f.m.OpenStandIn(t.Context(), "s")
			f.ok(err)
			defer standIn.Close()
			f.equal(standIn.Dir == space.Dir, f.box.CanSubstitute())
			policy := sandbox.Policy{Dir: standIn.Dir, Writable: []string{standIn.Dir}, ReadOnly: standIn.ReadOnly, Substitutes: standIn.Substitutes, Env: gitEnv}
			cmd, err := f.box.Command(t.Context(), policy, "sh", "-ec", `cat a new deps/lib nested/inner; cut -c1-3 d/b; ls; git log -1 --format=%s
echo junk > a; echo junk > report; rm -r deps d; git commit -qam Junk`)
			f.ok(err)
			f.equal(f.output(cmd), "edit\nnew\nlib\ninner\n***\na\nd\ndeps\nlink\nnested\nnew\nrun.sh\nIgnore")
			f.equal(f.agent(space, describe), before)
		})
	}
}
