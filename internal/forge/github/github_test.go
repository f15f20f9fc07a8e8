package github_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/forge/github/githubtest"
	"github.com/dispatch/dispatch/internal/platform/git"
)

var app, lib, foreign = github.Repo{Owner: "acme", Name: "app"}, github.Repo{Owner: "Acme", Name: "lib"}, github.Repo{Owner: "other", Name: "app"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func newHub(t *testing.T) (*githubtest.Server, *github.Broker) {
	t.Parallel()
	hub := githubtest.New(t)
	for _, repo := range []github.Repo{app, lib, foreign} {
		hub.AddRepo(t, repo.String(), "")
	}
	return hub, must(github.New(hub.Config()))
}

func TestTokensAreNarrowAndRevoked(t *testing.T) {
	hub, broker := newHub(t)
	hub.Grant("administration", "write")
	for access, want := range map[github.Access]map[string]string{
		github.Read: {"metadata": "read", "contents": "read"},
		github.Push: {"metadata": "read", "contents": "write"},
	} {
		token := must(broker.Mint(t.Context(), []github.Repo{app, {Owner: "ACME", Name: "App"}}, access))
		live := hub.LiveTokens()
		if len(live) != 1 || live[0].Value != token.Value || !maps.Equal(live[0].Permissions, want) ||
			!slices.Equal(live[0].Repos, []string{"acme/app"}) || token.ExpiresAt.Unix() != live[0].ExpiresAt.Unix() {
			t.Errorf("access %d: got %+v", access, live)
		}
		if err := errors.Join(broker.Revoke(t.Context(), token.Value), broker.Revoke(t.Context(), token.Value)); err != nil || len(hub.LiveTokens()) > 0 {
			t.Errorf("revoke twice: %v, leaving %v", err, hub.LiveTokens())
		}
	}
	hub.Grant("workflows", "write")
	must(broker.Mint(t.Context(), []github.Repo{app, lib}, github.Push))
	if got := hub.LiveTokens()[0]; len(got.Repos) != 2 || got.Permissions["workflows"] != "write" {
		t.Errorf("got %+v", got)
	}
}

func TestMintNamesTheCause(t *testing.T) {
	hub, broker := newHub(t)
	mint := func(b *github.Broker, repos ...github.Repo) error {
		_, err := b.Mint(t.Context(), repos, github.Push)
		return err
	}
	wantError(t, mint(broker), "1 to 500 repos")
	wantError(t, mint(must(github.New(github.Config{BaseURL: hub.URL, PAT: hub.PAT})), app), "no GitHub App")
	if err := mint(broker, app, foreign); !errors.Is(err, github.ErrSeveralInstallations) {
		t.Errorf("two owners: %v", err)
	}
	hub.Uninstall("acme/lib")
	if err := mint(broker, app, lib); !errors.Is(err, github.ErrNotInstalled) {
		t.Errorf("not installed: %v", err)
	}
	wrongID, wrongKey := hub.Config(), hub.Config()
	wrongID.AppID = "1"
	wrongKey.PrivateKey = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(must(rsa.GenerateKey(rand.Reader, 1024))))})
	for _, config := range []github.Config{wrongID, wrongKey} {
		wantError(t, mint(must(github.New(config)), app), "with this private key")
	}
	for _, skew := range []time.Duration{time.Hour, -time.Hour} {
		hub.Skew(skew)
		wantError(t, mint(broker, app), "clock")
	}
	hub.Skew(0)
	hub.Grant("contents", "read")
	wantError(t, mint(broker, app), "accepted the permissions")
	until := time.Now().Add(time.Hour).Truncate(time.Second)
	hub.RateLimit(until)
	if limited, ok := errors.AsType[*github.Error](mint(broker, app)); !ok || !limited.Temporary() || !limited.RetryAt.Equal(until) {
		t.Errorf("rate limit: %v", limited)
	}
	wantError(t, broker.Revoke(t.Context(), "ghs_any"), "rate limit")
	if tokens := hub.Tokens(); len(tokens) > 0 {
		t.Errorf("minted %v", tokens)
	}
}

// addBranch gives acme/app the default branch trunk, and a branch that is one commit ahead of it.
func addBranch(t *testing.T, hub *githubtest.Server, name string) {
	repo := git.Isolated(hub.Dir("acme/app")).With("GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.com")
	tree := must(repo.Output(t.Context(), "mktree"))
	first := must(repo.Output(t.Context(), "commit-tree", "-m", "first", tree))
	must(repo.Output(t.Context(), "symbolic-ref", "HEAD", "refs/heads/trunk"))
	must(repo.Output(t.Context(), "branch", "trunk", first))
	must(repo.Output(t.Context(), "branch", name, must(repo.Output(t.Context(), "commit-tree", "-m", "fix", "-p", first, tree))))
}

func TestANewTokenIsRetriedUntilGitHubKnowsIt(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			hub, broker := newHub(t)
			addBranch(t, hub, "fix")
			hub.RefuseNewTokens(2, status)

			token := must(broker.Mint(t.Context(), []github.Repo{app}, github.Read))
			broker.AwaitToken(t.Context(), token, app)
			remote := strings.Replace(broker.CloneURL(app), "://", "://x-access-token:"+token.Value+"@", 1)
			if err := git.Isolated(t.TempDir()).Run(t.Context(), "ls-remote", remote); err != nil {
				t.Errorf("git was refused: %v", err)
			}
			if minted := len(hub.Tokens()); minted != 1 {
				t.Errorf("minted %d tokens, want one", minted)
			}
		})
	}
}

func TestTheRetriesOfANewTokenEnd(t *testing.T) {
	hub, broker := newHub(t)
	hub.RefuseNewTokens(1000, http.StatusUnauthorized)
	token := must(broker.Mint(t.Context(), []github.Repo{app}, github.Read))
	token.MintedAt = token.MintedAt.Add(-9800 * time.Millisecond)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if broker.AwaitToken(ctx, token, app); ctx.Err() != nil {
		t.Error("the wait for a token that GitHub never accepts did not end")
	}
}

func TestATokenDoesNotFollowARedirectToAnotherServer(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the other server was sent %q", r.Header.Get("Authorization"))
	}))
	defer other.Close()
	redirecting := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer redirecting.Close()
	broker := must(github.New(github.Config{BaseURL: redirecting.URL}))
	wantError(t, broker.Revoke(t.Context(), "ghs_secret"), "HTTP 307")
}

func TestTokensAreNeverShown(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprintf(`{"message":%q}`, r.Header.Get("Authorization")), http.StatusBadGateway)
	}))
	defer echo.Close()
	broker := must(github.New(github.Config{BaseURL: echo.URL, PAT: "ghp_secret\r\n"}))
	var shown bytes.Buffer
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "token", broker.PAT())
	fmt.Fprintf(&shown, "%v %#[1]v %+v %v", broker.PAT(), broker, broker.Revoke(t.Context(), "ghs_secret"))
	if text := shown.String(); strings.Contains(text, "secret") || !strings.Contains(text, "HTTP 502") || broker.PAT().Value != "ghp_secret" {
		t.Error(text)
	}
}

func TestConfig(t *testing.T) {
	hub, _ := newHub(t)
	saved := hub.Config()
	saved.PrivateKey = append([]byte("\ufeff"), bytes.ReplaceAll(saved.PrivateKey, []byte("\n"), []byte("\r\n"))...)
	saved.BaseURL += "/"
	must(must(github.New(saved)).Mint(t.Context(), []github.Repo{app}, github.Read))
	for want, config := range map[string]github.Config{
		"web address": {BaseURL: "https://example.com/api/v3"},
		"both":        {AppID: "1"},
		"PEM":         {AppID: "1", PrivateKey: []byte("/path/to/key.pem")},
		"token alone": {PAT: "Bearer x"},
	} {
		_, err := github.New(config)
		wantError(t, err, want)
	}
}
