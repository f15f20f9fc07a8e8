package worktree_test

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
	"github.com/dispatch/dispatch/internal/worktree"
)

// readable is the content of every object in every folder that the space's sandbox has.
func (f fixture) readable(space worktree.Space) string {
	f.Helper()
	return f.agent(space, `for dir in .git/objects $(find `+f.data+`/mirrors -type d -name pack | xargs -n1 dirname); do
		GIT_OBJECT_DIRECTORY=$dir git cat-file --batch-all-objects --batch; done`)
}

const privateBranch = `git switch -qc private; echo hunter2 > secret; git add secret; git commit -qm hush; git tag -am hush-hush v2; git switch -q trunk
`

func TestASandboxReadsOnlyItsOwnHistory(t *testing.T) {
	t.Parallel()
	for name, order := range map[string][]string{"private first": {"private", "trunk"}, "private last": {"trunk", "private"}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, t.TempDir(), "copy")
			src := f.repo(sample + "git config init.defaultBranch trunk; git tag -am note v1.1\n" + privateBranch)
			spaces := map[string]worktree.Space{}
			for _, ref := range order {
				spaces[ref] = f.provision(ref, run.Source{Location: src, Ref: ref})
			}
			f.sh(src, "echo more > a; git commit -qam third")
			spaces["later"] = f.provision("later", run.Source{Location: src, Ref: "trunk"})
			for name, space := range spaces {
				seen := f.readable(space)
				f.equal(strings.Contains(seen, "hunter2") || strings.Contains(seen, "hush"), name == "private")
				f.equal(f.agent(space, "git fsck --no-dangling; git cat-file -t v1.1"), "tag")
			}
			// The history that they have in common is stored once.
			f.equal(f.sh(f.data, `find mirrors -name '*.pack' -printf '%n\n' | sort -n | tail -n 1`) >= "4", true)
		})
	}
}

func TestASaveCannotReachOutsideTheView(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), "copy")
	src := f.repo(sample + "git config init.defaultBranch trunk\n" + privateBranch)
	f.provision("owner", run.Source{Location: src, Ref: "private"})
	space := f.provision("other", at(src))
	f.agent(space, "echo "+f.sh(src, "git rev-parse private")+" > .git/refs/heads/trunk; echo new > new")
	f.save(space, "r")
	diff := f.diff("r", worktree.DiffOptions{})
	f.equal(strings.Contains(diff, "+new"), true)
	f.equal(strings.Contains(diff, "hunter2"), false)
}

func TestATreeOfFormat1MovesToAView(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), "copy")
	src := f.repo(sample + "git config init.defaultBranch trunk\n" + privateBranch + "git switch -qc shared; echo ours > ours; git add ours; git commit -qm ours; git switch -q trunk")
	f.provision("private", run.Source{Location: src, Ref: "private"})
	f.provision("shared", run.Source{Location: src, Ref: "shared"})
	space := f.provision("old", at(src))
	manifest := filepath.Join(space.Root, "space.json")
	text, err := os.ReadFile(manifest)
	f.ok(err)
	f.ok(os.WriteFile(manifest, regexp.MustCompile(`"view":"\w+",`).ReplaceAll(text, nil), 0o600))
	space, _ = f.m.Lookup("old")
	f.agent(space, "echo "+space.ReadOnly[0]+" > .git/objects/info/alternates; git branch fetched "+f.sh(src, "git rev-parse shared"))
	f.equal(strings.Contains(f.readable(space), "hunter2"), true)

	space = f.provision("old")
	f.equal(strings.Contains(f.readable(space), "hunter2"), false)
	f.equal(f.agent(space, "git fsck --no-dangling; git show fetched:ours"), "ours")
}

func TestASparsePartialCloneStarts(t *testing.T) {
	t.Parallel()
	for _, filter := range []string{"blob:none", "tree:0"} {
		f := newFixture(t, t.TempDir(), "copy")
		upstream := f.repo(sample + "git config uploadpack.allowFilter true")
		src := f.source("git clone -q --filter=" + filter + " --sparse file://" + upstream + " .; test ! -e d")
		space := f.provision("s", at(src))
		f.equal(f.agent(space, "git status --short; cat d/b; echo new > d/b"), "two")
		f.equal(f.save(space, "r")[0].FilesChanged, 1)

		f.ok(os.RemoveAll(upstream))
		_, err := newFixture(t, t.TempDir(), "copy").m.Provision(t.Context(), "s", []run.Source{at(src)})
		f.invalid(err, "is a partial clone")
	}
}

func TestAFailureThatPassesIsRetried(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), "copy")
	upstream := f.repo(sample)
	backend := &cgi.Handler{Path: testenv.Tool(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + upstream, "GIT_HTTP_EXPORT_ALL=1"}}
	var lists, fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The first listing fails, and so does the first fetch, which begins with the third.
		if r.Method == http.MethodGet && lists.Add(1)%2 == 1 && fetches.Add(1) <= 2 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	space := f.provision("s", at(server.URL+"/.git"))
	f.equal(f.agent(space, "cat a"), "one")
	f.equal(lists.Load(), 4)
}

func TestIncludedChangesHaveTheFilesOfUntrackedRepos(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), "copy")
	src := f.source(sample + "git init -q lib; cd lib; echo out > .gitignore; echo 1 > tracked; git add .; git commit -qm lib; echo 2 > new; echo 3 > out")
	space := f.provision("s", run.Source{Location: src, IncludeChanges: true})
	f.equal(f.agent(space, "ls -A lib"), ".gitignore\nnew\ntracked")
}
