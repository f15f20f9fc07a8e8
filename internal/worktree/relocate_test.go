package worktree_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree"
)

// openAt is the fixture of a data folder that exists.
func openAt(t *testing.T, data string) fixture {
	f := fixture{T: t, data: data}
	var err error
	f.box, err = sandbox.Open(t.Context(), sandbox.Config{DataDir: data})
	f.ok(err)
	f.m, err = worktree.Open(data, worktree.BackendCopy, f.box)
	f.ok(err)
	f.m.PoolSize = 0
	return f
}

func TestADataFolderCanBeMoved(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, after string }{
		"renamed":                          {"mv old 'new mirrors'", "true"},
		"copied, and the original deleted": {"cp -a old 'new mirrors'", "rm -rf old"},
		"with no record of where it was":   {"rm old/location; mv old 'new mirrors'", "true"},
	} {
		t.Run(name, func(t *testing.T) {
			parent := t.TempDir()
			if err := os.Mkdir(filepath.Join(parent, "old"), 0o700); err != nil {
				t.Fatal(err)
			}
			f := openAt(t, filepath.Join(parent, "old"))
			src := f.repo(sample)
			space := f.provision("s", at(src))
			f.agent(space, "echo saved > a; git commit -qam Saved")
			first := f.save(space, "r1")[0]
			f.agent(space, "echo unsaved > d/b")
			f.agent(f.provision("odd", at(src)), "rm .git/objects/info/alternates; mkfifo .git/objects/info/alternates")
			f.ok(f.m.Close())

			f.sh(parent, c.before)
			f = openAt(t, filepath.Join(parent, "new mirrors"))
			defer func() { f.ok(f.m.Close()) }()
			f.sh(parent, c.after)

			f.equal(strings.Contains(f.diff("r1", worktree.DiffOptions{}), "-one\n+saved"), true)
			f.equal(f.sh(f.fetched(src, "r1", first), "git show w:a"), "saved")
			space = f.provision("s")
			f.equal(f.agent(space, "git log --format=%s 2>&1"), "Saved\nsecond\nfirst")
			f.equal(f.sh(f.fetched(src, "r2", f.save(space, "r2")[0]), "git show w:d/b"), "unsaved")
		})
	}
}
