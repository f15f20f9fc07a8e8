package worktree_test

import (
	"io"
	"testing"

	"github.com/dispatch/dispatch/internal/worktree"
)

func TestPurgeTakesAMirrorOnlyWithItsLastUser(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), worktree.BackendCopy)
	f.m.PoolSize = 1
	src := f.repo(sample)
	for _, id := range []string{"first", "second"} {
		space := f.provision(id, at(src))
		f.agent(space, "echo "+id+" > a")
		f.save(space, "run-of-"+id)
	}
	f.ok(f.m.Remove("second"))
	purge := func(id string) string {
		f.ok(f.m.Purge(f.Context(), id))
		f.ok(f.m.PruneReleased(f.Context()))
		return f.sh(f.data, "echo $(ls spaces; ls saved/spaces; ls saved/runs; ls mirrors | wc -l)")
	}

	f.equal(purge("first"), "second run-of-second.json 1")
	f.invalid(f.m.Diff(f.Context(), "run-of-first", worktree.DiffOptions{}, io.Discard), "no saved work")
	f.equal(f.agent(f.provision("second"), "cat a"), "second")
	f.equal(purge("second"), "0")
	f.equal(purge("second"), "0")
	f.equal(f.agent(f.provision("third", at(src)), "cat a"), "one")
}
