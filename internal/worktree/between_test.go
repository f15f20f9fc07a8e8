package worktree_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

func (f fixture) diffBetween(from, to string, stat bool) string {
	f.Helper()
	var out strings.Builder
	f.ok(f.m.DiffBetween(f.Context(), from, to, stat, &out))
	return out.String()
}

func TestDiffBetweenSpaces(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), worktree.BackendCopy)
	src := f.repo(sample)
	other := run.Source{Name: "lib", Location: f.repo(sample)}
	work := func(id, script string, sources ...run.Source) []run.Work {
		space := f.provision(id, sources...)
		f.agent(space, script)
		return f.save(space, id)
	}
	first := work("first", `echo first > a; echo same > both; printf '\0\1' > only`, at(src))
	work("idle", "true", at(src))
	f.sh(src, "echo later > later; git add .; git commit -qm later")
	second := work("second", "echo second > a; echo same > both; git add .; git commit -qm mine", at("file://"+src))
	work("two", "echo changed > lib/a", at(src), other)

	// The patch leads from one to the other, although they have different mirrors and bases.
	applied := f.fetched(src, "first", first[0])
	patch := filepath.Join(t.TempDir(), "patch")
	f.ok(os.WriteFile(patch, []byte(f.diffBetween("first", "second", false)), 0o600))
	f.equal(f.sh(applied, "git checkout -q w; git apply --index "+patch+"; git write-tree"), f.sh(f.fetched(src, "second", second[0]), "git rev-parse w^{tree}"))

	f.equal(f.diffBetween("first", "first", false), "")
	f.equal(f.diffBetween("idle", "first", false), f.diff("first", worktree.DiffOptions{}))
	for _, stat := range []string{f.diffBetween("idle", "two", true), f.diffBetween("two", "idle", true)} {
		if !strings.Contains(stat, "app/later") || !strings.Contains(stat, "lib/a") || strings.Contains(stat, "lib/run.sh") {
			t.Errorf("with a repo that only one has, got:\n%s", stat)
		}
	}
}

func TestAPinnedURLStaysAtItsCommit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), worktree.BackendCopy)
	src := f.repo(sample)
	pinned := at("file://" + src)
	var err error
	pinned.Pin, err = f.m.PinAnywhere(t.Context(), pinned)
	f.ok(err)
	f.sh(src, "git commit -q --allow-empty -m later")
	f.equal(f.agent(f.provision("s", pinned), "git branch --show-current; git log -1 --format=%s"), "trunk\nsecond")
}
