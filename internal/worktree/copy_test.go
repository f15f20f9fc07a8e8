//go:build linux

package worktree_test

import (
	"path/filepath"
	"testing"
)

func TestLargeCheckoutsAreCopiedOnlyWhereTheyMatch(t *testing.T) {
	f := newParkingFixture(t)
	// The checkout differs from its commit in many ways, one of which its own index hides.
	src := f.source(large + `mkdir many; (cd many; seq 1500 | xargs touch); git add .; git commit -qm many
git switch -qc private; echo hidden > private; git add private; git commit -qm private; git switch -q trunk; git tag -am note v2
git update-index --assume-unchanged busy/forged; echo txet > busy/forged; rm busy/deleted; chmod +x busy/mode; echo mine > untracked
rm -r quiet ro a; mkfifo ro a; ln -s busy quiet; git gc -q
`)
	want := filepath.Join(t.TempDir(), "clone")
	f.sh("/", "git clone -q --no-local "+src+" "+want)
	const describe = `find . -name .git -prune -o -printf '%p %M %l\n' | sort; find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum`
	private := f.sh(src, "git rev-parse private:private")
	// The first tree is copied while the mirror is being made, and the second from a mirror that exists.
	for _, id := range []string{"first", "second"} {
		space := f.provision(id, at(src))
		f.equal(f.sh(space.Dir, describe), f.sh(want, describe))
		f.equal(f.agent(space, pristine+"git fsck; git cat-file -e "+private+" 2>/dev/null || echo unseen"), "## trunk\nmany\nv1\nv2\nunseen")
		f.equal(f.save(space, id)[0].FilesChanged, 0)
	}
	f.equal(f.sh(src, "find . -type f -links +1"), "")
	f.equal(f.sh(f.data, "cat mirrors/*/repo.git/objects/info/alternates 2>/dev/null || true"), "")
}
