package worktree_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

type scenarios map[string]func(fixture)

func TestBackends(t *testing.T) {
	all := scenarios{}
	maps.Copy(all, provisioning)
	maps.Copy(all, saving)
	// A backend only decides how a tree gets its files, so the others skip what is about git alone.
	files := maps.Clone(provisioning)
	for _, name := range []string{"all kinds of work outlive the space", "deleted .git", "index flags"} {
		files[name] = saving[name]
	}
	delete(files, "no repo and several")
	maps.Copy(files, pooling)
	files["saved work outlives its source"] = pruning["saved work outlives its source"]
	for _, more := range []scenarios{pooling, preparing, replacing, pruning} {
		maps.Copy(all, more)
	}
	suite := func(t *testing.T, list scenarios, parent, wanted, chosen string) {
		for name, scenario := range list {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, parent, wanted)
				f.equal(f.m.Backend(), chosen)
				scenario(f)
			})
		}
	}
	t.Run("copy", func(t *testing.T) { suite(t, all, t.TempDir(), "copy", worktree.BackendCopy) })
	t.Run("reflink", func(t *testing.T) { suite(t, files, mount(t, "xfs", "512M"), "auto", "reflink") })
	t.Run("btrfs", func(t *testing.T) { suite(t, files, mount(t, "btrfs", "1G"), "auto", "btrfs") })
}

func TestCowIsNeverFaked(t *testing.T) {
	f := newFixture(t, t.TempDir(), "auto")
	canClone := f.sh(f.data, "echo x > x; cp --reflink=always x y 2>/dev/null && echo yes || true") == "yes"
	f.equal(f.m.Backend() != worktree.BackendCopy, canClone)
	m, err := worktree.Open(t.TempDir(), "cow", f.box)
	if canClone {
		f.ok(err)
		f.ok(m.Close())
	} else {
		f.invalid(err, "no copy-on-write")
	}
	_, err = worktree.Open(t.TempDir(), "zfs", f.box)
	f.invalid(err, "auto, copy or cow")
}

func TestCheck(t *testing.T) {
	f := fixture{T: t}
	src := f.source(sample)
	for _, good := range []run.Source{
		at(src), at(src + "/d"), {Location: src, Ref: "v1"}, {Location: src, Ref: "HEAD~1"}, at("git@host.invalid:a/b.git"),
		at("ssh://git@host.invalid:22/b"), {Location: "https://host.invalid/a.git", Ref: "refs/pull/1/head"},
	} {
		f.ok(worktree.Check(t.Context(), good))
	}
	for bad, says := range map[*run.Source]string{
		new(at(t.TempDir())): "name one with -C", new(at(src + "/none")): "not a git repo", new(at("")): "absolute path", new(at("relative/path")): "absolute path",
		new(at("ext::true")): "git URL", new(at("-u:x")): "git URL", new(at("ssh://-x/y")): "git URL", new(at("me:hunter2@host.invalid:a")): "git URL",
		new(at("https://me:hunter2@host.invalid/a")): "credential helper", new(at("https://hunter2@host.invalid/a")): "credential helper",
		{Location: src, Ref: "nope"}: "no branch", {Location: src, Ref: "--all"}: "cannot use ref", {Location: src, Ref: "x@{9}"}: "no branch",
		{Location: src, Ref: "v1", IncludeChanges: true}: "HEAD", {Location: "https://host.invalid/a", Ref: "a:b"}: "not a ref",
	} {
		err := worktree.Check(t.Context(), *bad)
		f.invalid(err, says)
		f.equal(strings.Contains(err.Error(), "hunter2"), false)
	}
}

func TestInspect(t *testing.T) {
	f := fixture{T: t}
	for script, want := range map[string]bool{
		sample + "touch -d 2001-01-01 a": false, sample + "git checkout -q --detach; echo x > d/n": true,
		"git init -qb new; mkdir d": false, "git init -q --bare; mkdir d": false,
	} {
		root := f.source(script)
		checkout, err := userrepo.Inspect(t.Context(), root+"/d")
		f.ok(err)
		f.equal(checkout.Root, root)
		dirty, err := checkout.Dirty(t.Context())
		f.ok(err)
		f.equal(dirty, want)
	}
}

func TestUsersEnvironment(t *testing.T) {
	f := newFixture(t, t.TempDir(), "copy")
	src, other := f.source(sample), f.source(sample)
	clone := f.repo("git clone -q " + src + " .")
	home := f.repo(`mkdir hooks; for h in reference-transaction post-checkout post-index-change; do
		printf '#!/bin/sh\nexit 1\n' > hooks/$h; chmod +x hooks/$h; done
		git config -f .gitconfig core.hooksPath $PWD/hooks; git config -f .gitconfig core.autocrlf true
		git config -f .gitconfig diff.noprefix true; git config -f .gitconfig url.file://` + src + `.insteadOf file:///alias`)
	for name, value := range map[string]string{
		"HOME": home, "GIT_CONFIG_GLOBAL": home + "/.gitconfig", "GIT_DIR": other + "/.git", "GIT_WORK_TREE": other,
		"GIT_INDEX_FILE": other + "/.git/index", "GIT_OBJECT_DIRECTORY": other + "/.git/objects", "GIT_NAMESPACE": "x",
	} {
		t.Setenv(name, value)
	}
	space := f.provision("s", at("file:///alias"))
	f.equal(f.agent(space, "wc -c < a; echo new > a"), 4)
	work := f.save(space, "r")[0]
	f.equal(strings.Contains(f.diff("r", worktree.DiffOptions{}), "+++ b/a\n"), true)
	_, err := f.fetch(clone, "r", work, "w")
	f.ok(err)
	f.equal(f.sh(clone, "git show w:a"), "new")
}

func TestFetchNeverLosesTheUsersCommits(t *testing.T) {
	f := newFixture(t, t.TempDir(), "copy")
	src := f.repo(sample)
	space := f.provision("s", at(src))
	fetch := func(runID string) error {
		_, err := f.fetch(src, runID, f.save(space, runID)[0], "w")
		return err
	}
	f.ok(fetch("unchanged"))
	f.agent(space, "echo 1 > a; git commit -qam 1")
	f.ok(fetch("r1"))
	f.ok(fetch("r1"))
	f.equal(f.sh(src, "git show w:a; git status --porcelain; git branch --format='%(refname:short)'"), "1\ntrunk\nw")

	f.sh(src, "git switch -q w")
	f.agent(space, "echo 2 > a; git commit -qam 2")
	f.invalid(fetch("r2"), "checked out")
	mine := f.sh(src, "echo mine > a; git commit -qam mine; git switch -q trunk; git rev-parse w")
	f.ok(fetch("r1"))
	f.invalid(fetch("r2"), "has commits")
	f.equal(f.sh(src, "git rev-parse w"), mine)

	work := f.save(space, "r2")[0]
	_, err := f.fetch(f.source("git init -q"), "r2", work, "w")
	f.invalid(err, "lacks commit")
	_, err = f.fetch(src, "r2", work, "a b")
	f.invalid(err, "branch name")
	f.invalid(f.m.Diff(t.Context(), "unknown", worktree.DiffOptions{}, nil), "no saved work")
	f.invalid(f.m.Remove("../mirrors"), "not an id")
}

func TestFailedProvisioningLeavesNoSpace(t *testing.T) {
	f := newFixture(t, t.TempDir(), "copy")
	src := f.source(sample)
	for bad, says := range map[*run.Source]string{new(at("file://" + src + "/none")): "cannot fetch", {Location: "file://" + src, Ref: "nope"}: "no branch"} {
		_, err := f.m.Provision(t.Context(), "s", []run.Source{at(src), *bad})
		f.invalid(err, says)
	}
	left, err := os.ReadDir(filepath.Join(f.data, "spaces"))
	f.ok(err)
	f.equal(len(left), 0)
	works, err := f.m.Save(t.Context(), "s", "r", credit)
	f.ok(err)
	f.equal(len(works), 0)
}
