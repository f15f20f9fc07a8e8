package worktree_test

import (
	"bytes"
	"testing"

	"github.com/dispatch/dispatch/internal/worktree"
)

func TestAParcelKeepsTheFieldsOfANewerHost(t *testing.T) {
	t.Parallel()
	newer, older := newFixture(t, t.TempDir(), worktree.BackendCopy), newFixture(t, t.TempDir(), worktree.BackendCopy)
	space := newer.provision("s", at(newer.repo(sample)))
	newer.agent(space, "echo 1 > a")
	newer.save(space, "r1")
	archive, err := newer.m.Export(t.Context(), "r1")
	newer.ok(err)
	future := map[string]string{`"space":`: `"atTop":1`, `"mirror":`: `"inRepo":2`, `"location":`: `"inWork":3`}
	for before, field := range future {
		archive.Manifest = bytes.Replace(archive.Manifest, []byte(before), []byte(field+","+before), 1)
	}

	older.ok(older.m.MoveIn(t.Context(), archive))
	space = older.provision("s")
	older.agent(space, "echo 2 > a")
	older.save(space, "r2")

	archive, err = older.m.Export(t.Context(), "r2")
	older.ok(err)
	for _, field := range future {
		if !bytes.Contains(archive.Manifest, []byte(field)) {
			t.Errorf("the next manifest lacks %s: %s", field, archive.Manifest)
		}
	}
}
