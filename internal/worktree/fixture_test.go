package worktree_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/testing/testenv"
	"github.com/dispatch/dispatch/internal/worktree"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

var (
	author = run.GitIdentity{Name: "Ada (agent)", Email: "ada@agents.test"}
	credit = worktree.Credit{Author: author, CoAuthor: &run.GitIdentity{Name: "Bo", Email: "bo@test"}}
	gitEnv = []string{
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_EDITOR=true", "GIT_ALLOW_PROTOCOL=file",
		"GIT_AUTHOR_NAME=T", "GIT_AUTHOR_EMAIL=t@test", "GIT_COMMITTER_NAME=T", "GIT_COMMITTER_EMAIL=t@test",
	}
)

// sample makes a repo with two commits on the branch trunk.
const sample = `git init -qb trunk; echo one > a; echo .env > .gitignore; mkdir d; echo two > d/b; git add .; git commit -qm first
git tag v1; echo 'echo hi' > run.sh; chmod +x run.sh; ln -s a link; git add .; git commit -qm second; echo secret > .env
`

// fixture is a data folder, with the moves of a user and of an agent.
type fixture struct {
	*testing.T
	m    *worktree.Manager
	box  *sandbox.Sandbox
	data string
}

func newFixture(t *testing.T, parent, backend string) fixture {
	testenv.Tool(t, "bwrap")
	f := fixture{T: t}
	var err error
	f.data, err = os.MkdirTemp(parent, "data")
	f.ok(err)
	f.box, err = sandbox.Open(t.Context(), sandbox.Config{DataDir: f.data})
	f.ok(err)
	f.m, err = worktree.Open(f.data, backend, f.box)
	f.ok(err)
	f.m.PoolSize = 0
	t.Cleanup(func() { f.ok(f.m.Close()) })
	return f
}

// mount returns a folder on a new filesystem.
func mount(t testing.TB, kind, size string) string {
	asRoot := func(args ...string) ([]byte, error) {
		if os.Getuid() != 0 {
			args = append([]string{"sudo", "-n"}, args...)
		}
		return exec.Command(args[0], args[1:]...).CombinedOutput()
	}
	if _, err := asRoot("true"); err != nil {
		t.Skip("mounting takes root or passwordless sudo")
	}
	dir := t.TempDir()
	out, err := asRoot("sh", "-ec", `cd "$0"; PATH=$PATH:/usr/sbin; truncate -s $2 image; mkfs.$1 -q image
		mkdir mnt; mount -o loop image mnt; chmod 777 mnt`, dir, kind, size)
	if strings.Contains(string(out), "unknown filesystem type") {
		t.Skipf("this kernel has no %s", kind)
	} else if err != nil {
		testenv.Missing(t, fmt.Sprintf("a loop-mounted %s (%s)", kind, out))
	}
	mount := filepath.Join(dir, "mnt")
	t.Cleanup(func() {
		if out, err := asRoot("umount", "--lazy", mount); err != nil {
			t.Errorf("umount: %v: %s", err, out)
		}
	})
	return mount
}

func (f fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) equal(got, want any) {
	f.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.Fatalf("got:\n%v\nwant:\n%v", got, want)
	}
}

func (f fixture) invalid(err error, says string) {
	f.Helper()
	if _, ok := errors.AsType[*run.InvalidError](err); !ok || !strings.Contains(err.Error(), says) {
		f.Fatalf("got %v, want an InvalidError that says %q", err, says)
	}
}

func (f fixture) output(cmd *exec.Cmd) string {
	f.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		f.Fatalf("%s: %v\n%s%s", cmd.Args[len(cmd.Args)-1], err, out, &stderr)
	}
	return strings.TrimRight(string(out), "\n")
}

// sh runs a script as the user.
func (f fixture) sh(dir, script string) string {
	f.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append([]string{"PATH=" + os.Getenv("PATH")}, gitEnv...)
	return f.output(cmd)
}

// agent runs a script in the space's sandbox.
func (f fixture) agent(space worktree.Space, script string) string {
	f.Helper()
	cmd, err := f.box.Command(f.Context(), sandbox.Policy{
		Dir: space.Dir, Writable: []string{space.Dir}, ReadOnly: space.ReadOnly, Env: gitEnv,
		Home: filepath.Join(space.Root, "home", "a"), Temp: filepath.Join(space.Root, "tmp"),
	}, "/bin/sh", "-ec", script)
	f.ok(err)
	return f.output(cmd)
}

// repo makes a folder named app and runs a script in it.
func (f fixture) repo(script string) string {
	f.Helper()
	dir := filepath.Join(f.TempDir(), "app")
	f.ok(os.Mkdir(dir, 0o777))
	f.sh(dir, script)
	return dir
}

// source is a repo that, with all beside it, must be the same when the test ends.
func (f fixture) source(script string) string {
	f.Helper()
	dir := f.repo(script)
	before := f.fingerprint(filepath.Dir(dir))
	f.Cleanup(func() { f.equal(f.fingerprint(filepath.Dir(dir)), before) })
	return dir
}

func (f fixture) fingerprint(dir string) string {
	var list strings.Builder
	f.ok(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		var content []byte
		if err == nil && info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if err == nil {
			fmt.Fprintf(&list, "%s %v %.6x\n", path, info.Mode(), sha256.Sum256(content))
		}
		return err
	}))
	return list.String()
}

func (f fixture) provision(id string, sources ...run.Source) worktree.Space {
	f.Helper()
	space, err := f.m.Provision(f.Context(), id, sources)
	f.ok(err)
	return space
}

// save also checks that saving leaves the trees alone.
func (f fixture) save(space worktree.Space, runID string) []run.Work {
	f.Helper()
	before := f.fingerprint(space.Root)
	works, err := f.m.Save(f.Context(), filepath.Base(space.Root), runID, credit)
	f.ok(err)
	f.equal(f.fingerprint(space.Root), before)
	return works
}

func (f fixture) diff(runID string, opts worktree.DiffOptions) string {
	f.Helper()
	var out strings.Builder
	f.ok(f.m.Diff(f.Context(), runID, opts, &out))
	return out.String()
}

func (f fixture) fetch(repo, runID string, work run.Work, branch string) ([]string, error) {
	f.Helper()
	bundle, err := os.Create(filepath.Join(f.TempDir(), "bundle"))
	f.ok(err)
	f.ok(errors.Join(f.m.Bundle(f.Context(), runID, work, bundle), bundle.Close()))
	return userrepo.Fetch(f.Context(), repo, bundle.Name(), work, branch)
}

// fetched returns a copy of a source that has the work as the branch w.
func (f fixture) fetched(source, runID string, work run.Work) string {
	f.Helper()
	repo := f.repo("cp -a " + source + "/. .")
	_, err := f.fetch(repo, runID, work, "w")
	f.ok(err)
	f.sh(repo, "git fsck")
	return repo
}

func at(location string) run.Source { return run.Source{Location: location} }
