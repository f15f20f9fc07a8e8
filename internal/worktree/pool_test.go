package worktree_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree"
)

// await waits until count paths in the data folder match a pattern, and returns them.
func (f fixture) await(pattern string, count int) []string {
	f.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		paths, err := filepath.Glob(filepath.Join(f.data, pattern))
		if f.ok(err); len(paths) == count || time.Now().After(deadline) {
			f.equal(len(paths), count)
			return paths
		}
	}
}

// ready waits for the one ready tree, and marks it in a way that git does not see.
func (f fixture) ready() {
	f.Helper()
	f.ok(os.Mkdir(f.await("pool/*/*/tree", 1)[0]+"/pooled", 0o777))
}

// runSetups makes the manager run setup commands as a server does.
func (f fixture) runSetups() {
	f.m.Setup = func(ctx context.Context, job worktree.Job) error {
		if err := os.MkdirAll(job.Cache, 0o700); err != nil {
			return err
		}
		env := slices.Concat(gitEnv, []string{"SCOPE=" + job.Scope, "CACHE=" + job.Cache})
		cmd, err := f.box.Command(ctx, sandbox.Policy{Dir: job.Dir, Writable: []string{job.Dir, job.Cache}, ReadOnly: job.ReadOnly, Env: env}, "sh", "-ec", job.Command)
		if err != nil {
			return err
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
}

// pristine fails unless the index vouches for every file with no refresh, and prints what the tree is at.
const pristine = "git diff-files --quiet; git status --porcelain -b; git log -1 --format=%s; git tag; "

var pooling = scenarios{
	"ready trees are never stale": func(f fixture) {
		f.m.PoolSize = 1
		var hits []bool
		f.m.Claimed = func(hit bool) { hits = append(hits, hit) }
		src := f.repo(withSubmodule)
		head := run.Source{Location: src, Ref: "HEAD"}
		f.equal(f.agent(f.provision("cold", head), pristine), "## trunk\nsub\nv1")
		f.ready()
		f.equal(f.agent(f.provision("same", head), pristine+"rmdir pooled; cat vendor/lib/l"), "## trunk\nsub\nv1\nlib")
		f.equal(fmt.Sprint(hits), "[false true]")
		f.ready()
		f.sh(src, "git switch -qc next; git rm -qr d; echo new > a; (cd vendor/lib; echo lib2 > l; git commit -qam 2); git commit -qam moved; git tag v2")
		f.equal(f.agent(f.provision("moved", head), pristine+"rmdir pooled; test ! -e d; cat a vendor/lib/l; git branch"), "## next\nmoved\nv1\nv2\nnew\nlib2\n* next")
		f.ready()
		f.equal(f.agent(f.provision("older", run.Source{Location: src, Ref: "v1"}), pristine+"rmdir pooled; ls"), "## HEAD (no branch)\nfirst\nv1\na\nd")
		f.ready()
		f.sh(src, "echo 'a eol=crlf text' > .gitattributes; git reset -q --soft v1; git checkout -q v1 a; git add .; git commit -qm attributes")
		f.equal(f.agent(f.provision("attributes", head), "wc -c < a"), 5)
	},
	"a restart and removal leave nothing": func(f fixture) {
		f.m.PoolSize = 1
		src := f.source(sample)
		f.save(f.provision("s", at(src)), "r")
		f.ready()
		usage, err := f.m.Usage(f.Context())
		f.ok(err)
		f.equal(usage.Pool > 0 && usage.Mirrors > 0 && usage.Saved > 0 && usage.Spaces["s"] > 0, true)
		f.ok(f.m.Remove("s"))
		f.ok(f.m.Close())
		f.sh(f.data, "mkdir -p pool/left/by-a-crash/tree")
		f.m, err = worktree.Open(f.data, "auto", f.box)
		f.ok(err)
		defer func() { f.ok(f.m.Close()) }()
		f.await("pool/*", 0)
		f.await("trash/*", 0)
	},
	"small changes are saved": func(f fixture) {
		src := f.source(sample)
		for i, c := range []struct {
			script string
			files  int
		}{
			{"mkdir empty", 0}, {"cp -p a ~/a; echo eno > a; touch -r ~/a a", 1}, {"chmod +x a", 1}, {"rm d/b", 1}, {"touch d/new", 1}, {"ln -sf d link", 1},
		} {
			id := fmt.Sprint(i)
			space := f.provision(id, at(src))
			f.agent(space, c.script)
			f.equal(f.save(space, id)[0].FilesChanged, c.files)
		}
	},
}

const withDependencies = sample + "echo deps/ > .git/info/exclude; mkdir -p deps/x; echo 1 > deps/x/v; ln -s /etc deps/out\n"

var preparing = scenarios{
	"carry": func(f fixture) {
		f.m.PoolSize = 1
		src := run.Source{Location: f.repo(withDependencies), Carry: []string{"./deps/", "deps/x", "d/deps"}}
		f.equal(f.agent(f.provision("cold", src), pristine+"cat deps/x/v; readlink deps/out"), "## trunk\nsecond\nv1\n1\n/etc")
		f.ready()
		f.sh(src.Location, "echo 2 > deps/x/v")
		space := f.provision("s", src)
		f.equal(f.agent(space, "rmdir pooled; cat deps/x/v; echo 3 > deps/x/v"), 2)
		f.equal(f.save(space, "r")[0].FilesChanged, 0)
		f.ok(f.m.Remove("s"))
		f.equal(f.agent(f.provision("s"), "cat deps/x/v"), 2)

		f.sh(src.Location, "mkdir plain; echo d >> .git/info/exclude")
		for name, says := range map[string]string{
			"../app/deps": "inside", "/etc": "inside", ".": "inside", ".git": "inside", "deps/out": "link", "deps/out/ssl": "link",
			"plain": "not ignore", "d": "not ignore", "missing": "not ignore",
		} {
			src.Carry = []string{name}
			f.invalid(worktree.Check(f.Context(), src), says)
			_, err := f.m.Provision(f.Context(), "bad", []run.Source{src})
			f.invalid(err, says)
		}
		f.invalid(worktree.Check(f.Context(), run.Source{Location: "https://host.invalid/a", Carry: src.Carry}), "local checkout")
	},
	"setup runs ahead, for its scope and commit": func(f fixture) {
		f.m.PoolSize = 1
		f.runSetups()
		src := run.Source{Location: f.repo(sample), Setup: "echo $SCOPE $(git log -1 --format=%s) >> 'made [1]'"}
		provision := func(id, scope string) string {
			space, err := f.m.For(scope, nil).Provision(f.Context(), id, []run.Source{src})
			f.ok(err)
			return f.agent(space, "git status --porcelain; cat made*; ls -d pooled 2>/dev/null || true")
		}
		f.equal(provision("cold", "w"), "w second")
		f.ready()
		f.equal(provision("warm", "w"), "w second\npooled")
		f.ready()
		f.sh(src.Location, "git commit -qm third --allow-empty")
		f.equal(provision("moved", "w"), "w third")
		f.await("pool/*/*/tree/pooled", 0)
		f.ready()
		f.equal(provision("other", "v"), "v third")
	},
	"each space gets the packages of its own setup": func(f fixture) {
		f.m.PoolSize = 1
		f.runSetups()
		src := run.Source{Location: f.source(sample), Setup: `mkdir -p "$CACHE/go"; pwd >> "$CACHE/go/built"`}
		cold := f.provision("cold", src)
		f.sh(cold.Cache(), "echo edited >> go/built")
		f.ready()
		warm := f.provision("warm", src)
		f.equal(f.agent(warm, "ls -d pooled"), "pooled")
		f.equal(f.sh(warm.Cache(), "grep -c . go/built"), "1")

		f.sh(warm.Cache(), "mv go/built go/kept")
		f.ready()
		_, err := f.m.Refresh(f.Context(), "warm", []run.Source{src})
		f.ok(err)
		f.equal(f.sh(warm.Cache(), "ls go"), "built\nkept")
	},
	"setup that records its path runs in place": func(f fixture) {
		f.m.PoolSize = 1
		f.runSetups()
		src := run.Source{Location: f.source(sample), Setup: "pwd >> where"}
		f.provision("cold", src)
		f.ready()
		space := f.provision("s", src)
		f.equal(f.agent(space, "rmdir pooled; cat where"), space.Dir)
	},
	"what setup writes is not work": func(f fixture) {
		f.runSetups()
		src := run.Source{
			Location: f.source(sample + "echo d >> .gitignore; git commit -qam ignore; echo mine > mine"), IncludeChanges: true,
			Setup: "cat mine > a; echo setup > d/b; rm run.sh; mkdir out; cd out; seq 1001 | xargs touch",
		}
		space := f.provision("s", src)
		f.equal(f.save(space, "r1")[0].FilesChanged, 1)
		f.agent(space, "echo agent >> a")
		work := f.save(space, "r2")[0]
		f.equal(f.sh(f.fetched(src.Location, "r2", work), "git diff --name-only trunk w"), "a\nmine")
		f.ok(f.m.Remove("s"))
		f.equal(f.agent(f.provision("s"), "cat d/b"), "setup")
	},
	"edits to what setup wrote are work, and outlast the next setup": func(f fixture) {
		f.runSetups()
		src := run.Source{Location: f.source(sample), Setup: "for f in a run.sh 'lock [1]' unedited .env; do echo setup > \"$f\"; done"}
		f.agent(f.provision("s", src), "for f in a 'lock [1]' .env; do echo agent > \"$f\"; done; rm run.sh")
		work := f.save(f.provision("s"), "r1")[0]
		f.equal(f.sh(f.fetched(src.Location, "r1", work), "git diff --name-only trunk w"), "a\nlock [1]\nrun.sh")
		f.ok(f.m.Remove("s"))
		space := f.provision("s")
		f.equal(f.agent(space, "test ! -e run.sh; cat a lock* unedited"), "agent\nagent\nsetup")
		f.equal(f.save(space, "r2")[0].Head, work.Head)
	},
	"failed setup": func(f fixture) {
		f.runSetups()
		_, err := f.m.Provision(f.Context(), "s", []run.Source{{Location: f.source(sample), Setup: "echo no such package; false"}})
		f.equal(strings.HasSuffix(fmt.Sprint(err), "no such package\n"), true)
		f.await("spaces/*", 0)
	},
}

func TestOnlyTheLatestReposKeepReadyTrees(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), "copy")
	f.m.PoolSize = 1
	use := func(name string) {
		f.provision(name, at(f.repo("git init -q; touch "+name+"; git add .; git commit -qm x")))
	}
	use("first")
	f.ready()
	for i := range 8 {
		use(fmt.Sprint("later", i))
	}
	f.await("pool/*/*/tree/first", 0)
	f.await("pool/*/*/tree", 8)
}

func TestThePoolGivesWayOnAFullDisk(t *testing.T) {
	t.Parallel()
	f := newFixture(t, mount(t, "xfs", "512M"), "auto")
	f.m.PoolSize = 2
	src := f.source(sample)
	f.provision("a", at(src))
	f.await("pool/*/*", 2)
	f.sh(f.data, "fallocate -l $(($(df -k --output=avail . | tail -n 1) - 30000))K ballast")
	f.provision("b", at(src))
	f.await("pool/*", 0)
}
