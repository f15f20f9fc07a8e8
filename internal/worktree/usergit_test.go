package worktree_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/testing/testenv"
	"github.com/dispatch/dispatch/internal/worktree"
)

func TestUsersIgnoreRulesAndLineEnds(t *testing.T) {
	f := newFixture(t, t.TempDir(), "copy")
	f.m.PoolSize = 1
	home := f.repo(`mkdir -p .config/git; printf '*.swp\n*.log' > .config/git/ignore; echo '*.raw -text' > .config/git/attributes`)
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_GLOBAL", home+"/.gitconfig")
	src := f.repo(sample + `printf 'notes/\n!keep.log\n' > .git/info/exclude; echo '*.bat -text' > .git/info/attributes; git config core.autocrlf true`)
	const write = `mkdir notes; touch notes/n x.swp x.log keep.log; for f in w.txt w.raw w.bat; do printf 'x\r\n' > $f; done; `
	for name, script := range map[string]string{
		"committed": write + "git add -A; git commit -qm all", "uncommitted": write, "no-git": write + "rm -rf .git",
	} {
		space := f.provision(name, at(src))
		f.agent(space, script)
		work := f.save(space, name)[0]
		got := f.sh(f.fetched(src, name, work), "git diff --name-only HEAD w; for f in w.txt w.raw w.bat; do git cat-file -s w:$f; done")
		f.equal(strings.Fields(got), "[keep.log w.bat w.raw w.txt 2 3 3]")
	}

	f.ok(f.m.Remove("uncommitted"))
	f.equal(f.agent(f.provision("uncommitted"), "git check-ignore x.swp notes/n"), "x.swp\nnotes/n")
	f.sh(home, "echo '*.later' > .config/git/ignore")
	f.equal(f.agent(f.provision("later", at(src)), "git check-ignore x.swp x.later"), "x.later")
}

// encrypted makes a repo whose filter, like git-crypt, finds its key in the git folder. No two runs of it give the same bytes.
const encrypted = sample + `echo KEY > .git/key; mkdir secrets
git config filter.crypt.clean 'key=$(cat "$(git rev-parse --git-dir)/key") && echo "$key $$" && base64'
git config filter.crypt.smudge 'sed 1d | base64 -d'
echo 'secrets/** filter=crypt' > .gitattributes; echo CLEAR-old > secrets/old; echo CLEAR-other > secrets/other
touch -t 202001010000 secrets/*; git add .; git commit -qm secrets
`

func (f fixture) wantNoClearText(repo string) {
	f.Helper()
	if strings.Contains(f.sh(repo, "git cat-file --batch-all-objects --batch"), "CLEAR") {
		f.Fatal("the repo has a secret in the clear")
	}
}

func (f fixture) leftOut(work run.Work) (paths []string) {
	for _, omission := range work.LeftOut.Items {
		paths = append(paths, omission.Path)
	}
	return paths
}

func TestFiltersApplyToAllWork(t *testing.T) {
	f := newFixture(t, t.TempDir(), "copy")
	src := f.source(encrypted + "echo CLEAR-carried > secrets/carried")
	space := f.provision("s", run.Source{Location: src, IncludeChanges: true})
	f.agent(space, `if grep CLEAR secrets/old || grep -r base64 .git/config; then exit 1; fi
		git switch -qc side; echo CLEAR-side > secrets/side; git add secrets/side; git commit -qm side; git switch -q trunk
		echo CLEAR-stash > secrets/other; git stash -q
		git mv secrets/old secrets/moved; echo CLEAR-new > "secrets/it's new"; git add -A; git commit -qm mine
		git update-ref refs/remotes/origin/trunk HEAD
		git rm -q .gitattributes; echo CLEAR-last > secrets/last`)
	var live strings.Builder
	f.ok(f.m.Peek(f.Context(), "s", worktree.DiffOptions{}, &live))
	work := f.save(space, "r1")[0]
	f.equal(len(work.Others), 2)
	f.equal(strings.Contains(live.String()+f.diff("r1", worktree.DiffOptions{}), "CLEAR"), false)
	repo := f.fetched(src, "r1", work)
	f.wantNoClearText(repo)
	const decrypt = `for f in w:secrets/carried "w:secrets/it's new" w:secrets/last w:secrets/moved w-side:secrets/side; do git show "$f" | sed 1d | base64 -d; done`
	f.equal(strings.Fields(f.sh(repo, decrypt)), "[CLEAR-carried CLEAR-new CLEAR-last CLEAR-old CLEAR-side]")
	f.equal(f.sh(repo, "git log -1 --format='%an %s' w^"), "T mine")

	// The branches move forward, even from a rebuilt tree, and what was filtered once keeps its bytes.
	f.ok(f.m.Remove("s"))
	space = f.provision("s")
	f.agent(space, "echo more > a")
	next := f.save(space, "r2")[0]
	_, err := f.fetch(repo, "r2", next, "w")
	f.ok(err)
	f.equal(f.sh(repo, "git diff --name-only "+work.Head+" w"), "a")

	// A run that takes this work in does not encrypt it again.
	dependent := f.provision("d", at(src))
	_, err = f.m.Absorb(f.Context(), "d", []string{"r2"}, author)
	f.ok(err)
	f.equal(f.save(dependent, "r3")[0].Head, next.Head)
}

func TestFileIsLeftOutIfItsFilterCannotRun(t *testing.T) {
	for name, damage := range map[string]string{"fails": "rm .git/key", "missing": "git config --remove-section filter.crypt"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, t.TempDir(), "copy")
			src := f.source(encrypted + "echo '*.ipynb filter=nbstripout' >> .gitattributes; git add .gitattributes; git commit -qm tidy; " + damage)
			space := f.provision("s", at(src))
			f.agent(space, "echo CLEAR-new > secrets/new; git add .; git commit -qm mine; echo CLEAR-edit > secrets/old; echo cells > n.ipynb")
			work := f.save(space, "r")[0]
			f.equal(f.leftOut(work), "[secrets/new secrets/old]")
			repo := f.fetched(src, "r", work)
			f.wantNoClearText(repo)
			f.equal(f.sh(repo, "git diff --name-only HEAD w"), "n.ipynb")
		})
	}
}

const largeFiles = sample + `git lfs install --local >/dev/null; git lfs track '*.bin' >/dev/null
git add .; git commit -qm track; git switch -qc private; echo private > p.bin; git add .; git commit -qm private; git switch -q trunk
echo base > base.bin; echo kept > kept.bin; git add .; git commit -qm large
`

func TestLFS(t *testing.T) {
	testenv.Tool(t, "git-lfs")
	f := newFixture(t, t.TempDir(), "copy")
	src := f.source(largeFiles)
	space := f.provision("s", at(src))
	f.equal(space.Warnings, "[]")
	f.equal(f.agent(space, "cat base.bin; git status --porcelain; find .git/lfs/objects -type f | wc -l"), "base\n2")
	f.equal(f.save(space, "r0")[0].Changed(), false)

	f.equal(f.agent(space, `echo first > new.bin; git add .; git commit -qm mine; git show HEAD:new.bin | tail -n 1
		echo whole > whole.bin; git update-index --add --cacheinfo 100644,$(git hash-object -w --no-filters whole.bin),whole.bin; git commit -qm whole
		echo second > new.bin; echo edited > base.bin; touch kept.bin`), "size 6")
	work := f.save(space, "r1")[0]
	f.equal(work.FilesChanged, 3)
	f.equal(f.leftOut(work), "[]")
	const want = "[edited kept second whole]"
	repo := f.fetched(src, "r1", work)
	f.equal(strings.Fields(f.sh(repo, "git switch -q w; git lfs fsck >/dev/null; cat *.bin")), want)
	f.equal(f.sh(repo, "git show w:whole.bin | tail -n 1; git switch -q --detach w^; cat new.bin"), "size 6\nfirst")
	f.equal(f.sh(repo, "git cat-file -e $(echo second | git hash-object --stdin) || echo absent"), "absent")

	f.ok(f.m.Remove("s"))
	f.equal(strings.Fields(f.agent(f.provision("s"), "cat *.bin")), want)

	archive, err := f.m.Export(f.Context(), "r1")
	f.ok(err)
	other := newFixture(t, t.TempDir(), "copy")
	f.ok(other.m.MoveIn(f.Context(), archive))
	f.equal(strings.Fields(other.agent(other.provision("s"), "cat *.bin")), want)

	dependent := f.provision("d", at(src))
	_, err = f.m.Absorb(f.Context(), "d", []string{"r1"}, author)
	f.ok(err)
	f.equal(strings.Fields(f.agent(dependent, "cat *.bin")), want)
	repo = f.fetched(src, "r2", f.save(dependent, "r2")[0])
	f.equal(strings.Fields(f.sh(repo, "git switch -q w; cat *.bin")), want)
}

func TestUntrackedLFSFileMayBeLarge(t *testing.T) {
	testenv.Tool(t, "git-lfs")
	f := newFixture(t, t.TempDir(), "copy")
	space := f.provision("s", at(f.source(largeFiles)))
	f.agent(space, "truncate -s 101M model.bin model.other")
	works, err := f.m.Save(f.Context(), "s", "r", credit)
	f.ok(err)
	f.equal(f.leftOut(works[0]), "[model.other]")
	f.equal(strings.Contains(f.diff("r", worktree.DiffOptions{}), "+size 105906176"), true)
}

func TestFilterWithLongRunningProcess(t *testing.T) {
	testenv.Tool(t, "git-lfs") // as a program that speaks that protocol
	f := newFixture(t, t.TempDir(), "copy")
	src := f.repo(sample + "git config filter.other.process 'git-lfs filter-process'; echo '*.key filter=other' > .git/info/attributes")
	space := f.provision("s", at(src))
	f.agent(space, "echo CLEAR > new.key")
	f.equal(f.sh(f.fetched(src, "r", f.save(space, "r")[0]), "git show w:new.key | tail -n 1"), "size 6")
}

func TestMissingLFSObjectsAreNamed(t *testing.T) {
	testenv.Tool(t, "git-lfs")
	f := newFixture(t, t.TempDir(), "copy")
	src := f.source(largeFiles + `echo torn > "$(grep -rlx base .git/lfs/objects)"`)
	space := f.provision("s", at(src))
	f.equal(len(space.Warnings) == 1 && strings.Contains(space.Warnings[0], `content: "base.bin".`), true)
	f.equal(f.agent(space, "tail -n 1 base.bin; cat kept.bin; echo lost > lost.bin; echo here > here.bin; touch -t 202001010000 here.bin; "+
		"git add .; git commit -qm mine; git rm -q lost.bin; rm -r .git/lfs"), "size 5\nkept")
	f.equal(f.leftOut(f.save(space, "r")[0]), "[lost.bin]")
}

// origin gives a space's tree a gate as its origin, and returns a way to run scripts in that tree.
func (f fixture) origin(space worktree.Space, upstream string, access gitgate.Access, permit func() error) func(script string) (string, error) {
	spaceID, dir := filepath.Base(space.Root), f.TempDir()
	repo := gitgate.Repo{Name: space.Trees[0].Name, Upstream: upstream}
	gate, err := gitgate.New(gitgate.Config{
		Repos: []gitgate.Repo{repo}, Dir: filepath.Join(dir, "gate"),
		Access: func(context.Context, gitgate.Repo, bool) (gitgate.Access, error) {
			return access, nil
		},
		Permit: func(context.Context, gitgate.Push) error { return permit() },
		Refreshed: func(ctx context.Context, repo gitgate.Repo, upstream git.Git) error {
			return f.m.NoteUpstream(ctx, spaceID, repo.Name, upstream)
		},
		Review: func(ctx context.Context, repo gitgate.Repo, objects string, tips, known []string) ([]lfs.Source, error) {
			return f.m.ReviewPush(ctx, spaceID, repo.Name, objects, tips, known)
		},
	})
	f.ok(err)
	server := httptest.NewServer(gate)
	f.Cleanup(func() { server.Close(); gate.Close() })
	env, files := gitgate.Env(gitgate.Client{GatewayURL: server.URL, Token: "token", Work: filepath.Dir(space.Dir), ConfigDir: dir}, repo)
	for name, content := range files {
		f.ok(os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return func(script string) (string, error) {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir = space.Dir
		cmd.Env = append(append(append(env, gitEnv...), "GIT_ALLOW_PROTOCOL=http"), "PATH="+os.Getenv("PATH"))
		out, err := cmd.CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("%w: %s", err, out)
		}
		return strings.TrimSpace(string(out)), nil
	}
}

func TestPushNeverCarriesClearText(t *testing.T) {
	f := newFixture(t, t.TempDir(), "copy")
	src := f.repo(encrypted + "git clone -q --bare . ../up.git; echo CLEAR-unpushed > secrets/unpushed; git add .; git commit -qm unpushed")
	upstream := filepath.Join(src, "../up.git")
	space := f.provision("s", at(src))
	inTree := f.origin(space, upstream, gitgate.Access{Ambient: true}, func() error { return nil })
	_, err := inTree("git mv secrets/old secrets/moved; git commit -qm move; git push -q origin HEAD:moved")
	f.ok(err)
	_, err = inTree("echo CLEAR-new > secrets/new; git add .; git commit -qm add; git rm -q secrets/new; git commit -qm remove; git push -q origin HEAD:leak")
	f.equal(strings.Contains(fmt.Sprint(err), `unfiltered: "secrets/new"`), true)
	f.wantNoClearText(upstream)

	// What the agent merges from the upstream is encrypted already, and keeps its commits.
	theirs := f.sh(src, "git switch -qc theirs; echo CLEAR-theirs > secrets/theirs; git add .; git commit -qm theirs; git push -q ../up.git theirs; git rev-parse HEAD")
	_, err = inTree("git fetch -q; git merge -q --no-edit origin/theirs")
	f.ok(err)
	repo := f.fetched(src, "r", f.save(space, "r")[0])
	f.wantNoClearText(repo)
	f.equal(f.sh(repo, "git rev-parse w^2; git show w:secrets/theirs | sed 1d | base64 -d"), theirs+"\nCLEAR-theirs")
}

func TestLFSThroughTheGate(t *testing.T) {
	testenv.Tool(t, "git-lfs")
	f := newFixture(t, t.TempDir(), "copy")
	src := f.repo(largeFiles + "git init -q --bare -b trunk ../up.git; git remote add origin file://$(dirname $PWD)/up.git; git push -q --all origin 2>&1; rm -r .git/lfs/objects")
	upstream := "file://" + filepath.Join(src, "../up.git")
	fromCheckout := f.provision("checkout", at(src))
	f.equal(fromCheckout.Warnings, "[]")
	f.equal(f.agent(fromCheckout, "cat base.bin"), "base")
	space := f.provision("s", at(upstream))
	answers := make(chan error, 2)
	answers <- errors.New("denied")
	answers <- nil
	inTree := f.origin(space, upstream, gitgate.Access{Ambient: true}, func() error { return <-answers })
	out, err := inTree("cat base.bin; git fetch -q; git switch -q private; cat p.bin")
	f.ok(err)
	f.equal(out, "base\nprivate")

	const stored = "cat ../up.git/lfs/objects/*/*/* | sort"
	_, err = inTree("echo pushed > new.bin; git add .; git commit -qm mine; git push -q")
	f.equal(strings.Contains(fmt.Sprint(err), "denied"), true)
	f.equal(strings.Fields(f.sh(src, stored)), "[base kept private]")
	_, err = inTree("git push -q")
	f.ok(err)
	f.equal(strings.Fields(f.sh(src, stored)), "[base kept private pushed]")

	_, err = inTree("echo lost > lost.bin; git add .; git commit -qm lost; rm -r .git/lfs/objects; git push -q --no-verify")
	f.equal(strings.Contains(fmt.Sprint(err), `nor in the upstream: "lost.bin"`), true)
}

// lfsServer serves the repos in a folder, and one set of LFS objects, to those who have the password "marker".
func (f fixture) lfsServer(repos string, objects *sync.Map) *httptest.Server {
	mux := http.NewServeMux()
	mux.Handle("/", &cgi.Handler{
		Path: testenv.Tool(f.T, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + repos, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=user"},
	})
	mux.HandleFunc("POST /up.git/info/lfs/objects/batch", func(w http.ResponseWriter, r *http.Request) {
		var batch struct {
			Operation string `json:"operation"`
			Objects   []struct {
				lfs.Pointer
				Actions map[string]map[string]string `json:"actions"`
			} `json:"objects"`
		}
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
			f.Error(err)
		}
		for i, object := range batch.Objects {
			batch.Objects[i].Actions = map[string]map[string]string{batch.Operation: {"href": "http://" + r.Host + "/up.git/large/" + object.OID}}
		}
		w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
		_ = json.NewEncoder(w).Encode(batch)
	})
	mux.HandleFunc("/up.git/large/{oid}", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			content, _ := io.ReadAll(r.Body)
			objects.Store(r.PathValue("oid"), string(content))
		} else if content, ok := objects.Load(r.PathValue("oid")); ok {
			_, _ = fmt.Fprint(w, content)
		} else {
			http.NotFound(w, r)
		}
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "marker" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	f.Cleanup(server.Close)
	return server
}

func TestLFSServerWithToken(t *testing.T) {
	testenv.Tool(t, "git-lfs")
	f := newFixture(t, t.TempDir(), "copy")
	src := f.repo(largeFiles + "git config -f .lfsconfig lfs.url file:///nowhere; git add .; git commit -qm elsewhere; git clone -q --bare . ../up.git")
	oid := func(word string) string { return f.sh(src, "echo "+word+" | sha256sum | cut -c-64") }
	var objects sync.Map
	for _, word := range []string{"base", "kept", "private"} {
		objects.Store(oid(word), word+"\n")
	}
	upstream := f.lfsServer(filepath.Dir(src), &objects).URL + "/up.git"
	f.m.Authorize = func(context.Context, string) (string, string, func(), error) { return "", "marker", nil, nil }
	space := f.provision("s", at(upstream))
	f.equal(space.Warnings, "[]")
	inTree := f.origin(space, upstream, gitgate.Access{Token: "marker"}, func() error { return nil })
	out, err := inTree("cat base.bin; git fetch -q; git switch -q private; cat p.bin; echo pushed > new.bin; git add .; git commit -qm mine; git push -q >/dev/null 2>&1")
	f.ok(err)
	f.equal(out, "base\nprivate")
	pushed, _ := objects.Load(oid("pushed"))
	f.equal(pushed, "pushed\n")
}
