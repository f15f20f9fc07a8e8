package gitgate

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/forge/github/githubtest"
)

func (r *rig) use(upstream string, access Access) *rig {
	r.config.Repos = []Repo{{Name: treeName, Upstream: upstream}}
	r.config.Access = func(context.Context, Repo, bool) (Access, error) { return access, nil }
	return r.start()
}

func TestGitHubTokens(t *testing.T) {
	t.Parallel()
	r, hub := newRig(t), githubtest.New(t)
	address := hub.AddRepo(t, "acme/app", r.path("src"))
	broker, err := github.New(hub.Config())
	if err != nil {
		t.Fatal(err)
	}
	repos := []github.Repo{{Owner: "acme", Name: "app"}}
	r.config.Repos[0].Upstream = "git@127.0.0.1:acme/app.git"
	r.config.Access = func(ctx context.Context, _ Repo, write bool) (Access, error) {
		token, err := broker.Mint(ctx, repos, map[bool]github.Access{false: github.Read, true: github.Push}[write])
		return Access{URL: address, Token: token.Value, Release: func() {
			if err := broker.Revoke(ctx, token.Value); err != nil {
				t.Error(err)
			}
		}}, err
	}
	head := r.start().agent.run(`head -c 1500000 /dev/urandom >big; git add big; commit big; git push -q; git rev-parse HEAD`)
	tokens, pushes := hub.Tokens(), hub.Pushes()
	if len(tokens) != 2 || len(pushes) != 1 || pushes[0].Token != tokens[1].Value || pushes[0].Refs["refs/heads/main"] != head || len(hub.LiveTokens()) > 0 {
		t.Errorf("got tokens %+v and pushes %+v", tokens, pushes)
	}
	r.host.fails(`grep -r ghs_ .`)

	read, err := broker.Mint(t.Context(), repos, github.Read)
	if err != nil {
		t.Fatal(err)
	}
	r.use(address, Access{Token: read.Value}).agent.fails(`git fetch; commit more; git push`, "did not take", "403")
	r.use(hub.AddRepo(t, "acme/other", ""), Access{Token: read.Value}).agent.fails(`git fetch`, "cannot read the upstream", "not found")
	r.use(address, Access{Token: hub.PAT}).agent.run(`git push`)
}

func TestOnlyAmbientAccessUsesTheUsersCredentials(t *testing.T) {
	r, hub := newRig(t), githubtest.New(t)
	address := hub.AddRepo(t, "acme/app", r.path("src"))
	r.host.run(`echo 'machine 127.0.0.1 login me password ` + hub.PAT + `' >.netrc
		git config --global credential.helper '!f() { echo username=me; echo password=` + hub.PAT + `; }; f'`)
	// This stands in for ssh, and runs the remote command here.
	if err := os.WriteFile(r.path("stand-in"), []byte(`for last; do :; done; exec sh -c "$last"`), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", r.host.dir)
	t.Setenv("GIT_SSH_COMMAND", "sh "+r.path("stand-in"))
	t.Setenv("GIT_SSH_VARIANT", "ssh")

	ssh := "git@127.0.0.1:" + r.path("up.git")
	r.use(address, Access{}).agent.fails(`git fetch`, "could not read Username")
	r.use(address, Access{Ambient: true, Token: "expired"}).agent.fails(`git fetch`, "Authentication failed")
	for _, upstream := range []string{ssh, r.path("up.git"), "file://" + r.path("up.git")} {
		r.use(upstream, Access{}).agent.fails(`git fetch`, "only the owner's runs")
	}
	r.use(address, Access{Ambient: true}).agent.run(`git fetch`)
	r.use(ssh, Access{Ambient: true}).agent.run(`git fetch; commit more; git push`)
	r.wantUpstream("main")
}

func TestTokenStaysWithItsHost(t *testing.T) {
	t.Parallel()
	const token = "token-marker"
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect")
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer elsewhere.Close()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/moved") {
			http.Redirect(w, r, elsewhere.URL+r.RequestURI, http.StatusMovedPermanently)
			return
		}
		http.Error(w, "rejected "+token, http.StatusForbidden)
	}))
	defer upstream.Close()
	r := newRig(t)
	r.use(upstream.URL+"/moved", Access{Token: token}).agent.fails(`git fetch`, "could not read Username")
	r.use(upstream.URL+"/echo", Access{Token: token}).agent.fails(`git fetch`, "rejected ***")
}

func TestUpstreamsThatTakeNoPush(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.use("", Access{}).agent.fails(`git push`, "has no upstream")
	r.use(r.path("src"), Access{Ambient: true}).agent.fails(`git fetch; git push origin HEAD:refs/heads/new`, "is a checkout")
	r.wantCalls(0, 0)
}
