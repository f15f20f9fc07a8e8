// Package githubtest is a scripted GitHub Enterprise Server on loopback, with real git behind it.
// All its repos are private. Each request to its API, and each response, is held to GitHub's own OpenAPI description.
package githubtest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// The logins of the App, and of the user whose personal access token reaches everything.
const (
	AppLogin = "dispatch[bot]"
	PATLogin = "octocat"
)

// Server is one GitHub, with one App, and one personal access token that reaches everything.
type Server struct {
	URL, AppID, PAT string
	// PrivateKey is the App's key, in PEM form.
	PrivateKey []byte

	key  *rsa.PrivateKey
	host *model.Host
	t    testing.TB
	// storage stands for the other servers from which GitHub's downloads come.
	storage string
	git     string // the path of the git program

	// The host's lock guards these too.
	installed map[string]bool   // whether the App is installed, for every repo by OWNER/NAME
	owners    []string          // an owner's installation id is its index here, plus one
	granted   map[string]string // the App's permissions
	limitEnd  time.Time         // when the rate limit ends
	newToken  refusals          // what each new token starts with
	tokens    []Token
	pulls     []Pull
	pushes    []Push
}

// Token is an installation token that was minted.
type Token struct {
	Value string
	// Repos are in the form OWNER/NAME.
	Repos       []string
	Permissions map[string]string
	ExpiresAt   time.Time
	Revoked     bool

	pending refusals
}

// refusals is how many more requests with a token are refused, and with what status.
type refusals struct{ count, status int }

// Pull is a pull request as it was opened, and the token that did it.
type Pull struct {
	Head, Base, Title, Body string
	Draft                   bool
	Repo, URL, Token        string
	Number                  int
}

// Push is a push that changed refs, and the token that made it.
type Push struct {
	Repo, Token string
	// Refs has the new id of each ref that changed, or "" if it was deleted.
	Refs map[string]string
}

// appKey is shared by all servers, because making an RSA key is slow.
var appKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// New starts a server that ends with the test. The App has the permissions that the manual asks for, apart from workflows.
func New(t testing.TB) *Server {
	t.Helper()
	key, err := appKey()
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{
		AppID: "4242", PAT: "ghp_" + rand.Text(), key: key, t: t, git: testenv.Tool(t, "git"),
		PrivateKey: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
		installed:  map[string]bool{},
		granted: map[string]string{
			"metadata": "read", "contents": "write", "pull_requests": "write", "issues": "write", "checks": "read", "statuses": "read", "actions": "read",
		},
	}
	s.host = &model.Host{Root: t.TempDir(), UploadAddress: func(id, _ string) string { return s.URL + "/user-attachments/assets/" + uuid.MustParse(id).String() }}
	s.host.AddUser(PATLogin).Token = s.PAT
	s.host.AddUser(AppLogin)
	storage := httptest.NewServer(http.HandlerFunc(s.serveStorage))
	t.Cleanup(storage.Close)
	s.storage = storage.URL

	mux := http.NewServeMux()
	mux.Handle("/api/v3/", http.StripPrefix("/api/v3", s.api(loadDescription(t))))
	mux.HandleFunc("GET /user-attachments/assets/{id}", s.serveAttachment)
	mux.HandleFunc("/", s.serveGit)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL
	s.host.URL = server.URL
	return s
}

// Config returns a configuration with both the App and the personal access token. A test clears what it should not have.
func (s *Server) Config() github.Config {
	return github.Config{BaseURL: s.URL, AppID: s.AppID, PrivateKey: s.PrivateKey, PAT: s.PAT}
}

// AddRepo makes OWNER/NAME as a copy of the local repo from, or empty if from is "", and installs
// the App on it. It returns the clone URL.
func (s *Server) AddRepo(t testing.TB, repo, from string) string {
	t.Helper()
	s.locked(func() {
		if _, err := s.host.AddRepo(t.Context(), repo, from); err != nil {
			t.Fatal(err)
		}
		s.installed[strings.ToLower(repo)] = true
		if !slices.Contains(s.owners, ownerOf(repo)) {
			s.owners = append(s.owners, ownerOf(repo))
		}
	})
	return s.URL + "/" + repo + ".git"
}

// Dir is the bare repo behind OWNER/NAME.
func (s *Server) Dir(repo string) string { return s.host.Dir(repo) }

// Host returns the server's state, through which a test acts as people do.
func (s *Server) Host() *model.Host { return s.host }

// Uninstall takes a repo out of the App's reach.
func (s *Server) Uninstall(repo string) {
	s.locked(func() { s.installed[strings.ToLower(repo)] = false })
}

// Grant sets one of the App's permissions to "read", "write" or "".
func (s *Server) Grant(permission, level string) { s.locked(func() { s.granted[permission] = level }) }

// Skew sets how far the server's clock is ahead. More than an hour makes the tokens minted so far expire.
func (s *Server) Skew(ahead time.Duration) { s.locked(func() { s.host.Skew = ahead }) }

// RateLimit refuses API calls until a time.
func (s *Server) RateLimit(until time.Time) { s.locked(func() { s.limitEnd = until }) }

// RefuseNewTokens answers the first count uses of each token that is minted from now on with status,
// as GitHub may until the token has reached all its servers.
func (s *Server) RefuseNewTokens(count, status int) {
	s.locked(func() { s.newToken = refusals{count: count, status: status} })
}

// Tokens returns every token that was minted, oldest first.
func (s *Server) Tokens() (tokens []Token) {
	s.locked(func() { tokens = slices.Clone(s.tokens) })
	return tokens
}

// LiveTokens returns the minted tokens that still work.
func (s *Server) LiveTokens() (tokens []Token) {
	s.locked(func() { tokens = slices.DeleteFunc(slices.Clone(s.tokens), s.dead) })
	return tokens
}

// Pulls returns the pull requests, oldest first.
func (s *Server) Pulls() (pulls []Pull) {
	s.locked(func() { pulls = slices.Clone(s.pulls) })
	return pulls
}

// Pushes returns the pushes, oldest first. A push is listed before its client gets the response.
func (s *Server) Pushes() (pushes []Push) {
	s.locked(func() { pushes = slices.Clone(s.pushes) })
	return pushes
}

func (s *Server) locked(do func()) {
	s.host.Lock()
	defer s.host.Unlock()
	do()
}

func (s *Server) now() time.Time { return s.host.Now() }

func (s *Server) dead(token Token) bool { return token.Revoked || s.now().After(token.ExpiresAt) }

// live returns the index in s.tokens of the token with this value, or -1 if it is unknown, revoked or expired.
func (s *Server) live(value string) int {
	return slices.IndexFunc(s.tokens, func(token Token) bool { return token.Value == value && !s.dead(token) })
}

// check returns the HTTP status of a request that is made with a token, and needs a permission on a repo.
func (s *Server) check(value, repo, permission, level string) int {
	// The personal access token counts as a token for every repo, with whatever permission is needed.
	token := Token{Repos: slices.Collect(maps.Keys(s.installed)), Permissions: map[string]string{permission: "write"}}
	if i := s.live(value); i >= 0 {
		if pending := &s.tokens[i].pending; pending.count > 0 {
			pending.count--
			return pending.status
		}
		token = s.tokens[i]
	} else if user := s.host.SignIn(value); user == nil {
		return http.StatusUnauthorized
	} else if value != s.PAT {
		return s.checkRole(user, repo, permission, level)
	}
	switch {
	case !slices.Contains(token.Repos, strings.ToLower(repo)):
		return http.StatusNotFound
	case !covers(token.Permissions[permission], level):
		return http.StatusForbidden
	}
	return http.StatusOK
}

// checkRole is check for a user's own token. Whoever can read a repo may comment there, and open pull requests.
func (s *Server) checkRole(user *model.User, path, permission, level string) int {
	repo := s.host.Repo(path)
	switch {
	case repo == nil || repo.Roles[user.Login] == model.NoAccess:
		return http.StatusNotFound
	case permission == "contents" && level == "write" && repo.Roles[user.Login] < model.Writer:
		return http.StatusForbidden
	}
	return http.StatusOK
}

// covers reports whether the level of a permission that is held includes the one that is wanted.
func covers(held, wanted string) bool { return held == "write" || held == wanted }

func ownerOf(repo string) string {
	owner, _, _ := strings.Cut(strings.ToLower(repo), "/")
	return owner
}
