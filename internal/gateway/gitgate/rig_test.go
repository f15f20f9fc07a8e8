package gitgate

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const runToken = "run-token-marker"

// shell runs scripts with real git, as someone with no configuration.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T) shell {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return shell{t, dir, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "ROOT=" + dir, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Ada", "GIT_COMMITTER_NAME=Ada", "EMAIL=ada@example.com",
	}}
}

func (s shell) command(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-ec", `commit() { git commit -q --allow-empty -m "$1"; }; `+script)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

func (s shell) run(script string) string {
	s.t.Helper()
	out, err := s.command(s.t.Context(), script).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s shell) fails(script string, wants ...string) {
	s.t.Helper()
	out, err := s.command(s.t.Context(), script).CombinedOutput()
	if err == nil {
		s.t.Fatalf("%s succeeded:\n%s", script, out)
	}
	contains(s.t, string(out), wants...)
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

// rig has a checkout src, a bare up.git, and an agent in a worktree whose origin is a gate.
type rig struct {
	host, agent shell
	config      Config
	url         string

	mu     sync.Mutex
	asked  []Push
	answer func(context.Context) error
	writes int
	gzips  int
}

const treeName = "äpp"

func newRig(t *testing.T) *rig {
	r := &rig{host: newShell(t)}
	r.host.run(`git init -q -b main --template= src; cd src; commit one; commit two; git clone -q --bare --template= . ../up.git
		git clone -q --template= . '../w [1]/` + treeName + `'; git -C ../w*/* remote remove origin`)
	r.config = Config{
		Repos: []Repo{{Name: treeName, Upstream: r.path("up.git")}}, Dir: r.path("gate"),
		Access: func(context.Context, Repo, bool) (Access, error) { return Access{Ambient: true}, nil },
	}
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.host.dir, name) }

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) start() *rig {
	t, config := r.host.t, r.config
	config.Permit = func(ctx context.Context, push Push) error {
		var answer func(context.Context) error
		r.locked(func() { r.asked, answer = append(r.asked, push), r.answer })
		if answer == nil {
			return nil
		}
		return answer(ctx)
	}
	access := config.Access
	config.Access = func(ctx context.Context, repo Repo, write bool) (Access, error) {
		if write {
			r.locked(func() { r.writes++ })
		}
		return access(ctx, repo, write)
	}
	gate, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer "+runToken {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		if req.Header.Get("Content-Encoding") == "gzip" {
			r.locked(func() { r.gzips++ })
		}
		gate.ServeHTTP(w, req)
	}))
	proxy := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(func() { server.Close(); gate.Close(); proxy.Close() })
	env, files := Env(Client{GatewayURL: server.URL, Token: runToken, Work: r.path("w [1]"), ConfigDir: r.host.dir}, config.Repos...)
	for name, content := range files {
		if err := os.WriteFile(r.path(name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r.url = server.URL + Prefix + treeName + ".git"
	r.agent = shell{t, r.path("w [1]/" + treeName), append(append(env, r.host.env...), "http_proxy="+proxy.URL, "ALL_PROXY="+proxy.URL)}
	return r
}

func (r *rig) onPermit(answer func(context.Context) error) { r.locked(func() { r.answer = answer }) }

func (r *rig) deny(reason string) {
	r.onPermit(func(context.Context) error { return errors.New(reason) })
}

func (r *rig) last() (push Push) {
	r.locked(func() { push = r.asked[len(r.asked)-1] })
	return push
}

func (r *rig) wantCalls(asked, writes int) {
	r.host.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.asked) != asked || r.writes != writes {
		r.host.t.Errorf("asked %d times and got write access %d times, want %d and %d", len(r.asked), r.writes, asked, writes)
	}
}

// wantUpstream checks that a ref of up.git is at the agent's HEAD.
func (r *rig) wantUpstream(ref string) {
	r.host.t.Helper()
	r.agent.run(`test "$(git -C "$ROOT/up.git" rev-parse ` + ref + `)" = "$(git rev-parse HEAD)"`)
}
