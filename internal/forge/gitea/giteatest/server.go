//go:build unix

// Package giteatest runs a real Gitea on loopback, and lets a test act there as people do.
//
//	server := giteatest.New(t)
//	alice, bot := server.AddUser(t, "alice"), server.AddUser(t, "bot")
//	repo := alice.CreateRepo(t, "app", giteatest.Private, map[string]string{"main.go": "package main\n"})
//	repo.AddCollaborator(t, bot, giteatest.Write)
//	number := repo.OpenIssue(t, "It crashes", "See the log.") // as alice
//	repo.As(bot).Comment(t, number, "On it.")
package giteatest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// patience bounds every wait for Gitea.
const patience = 2 * time.Minute

// Server is a Gitea that belongs to one test. It is safe for concurrent use.
type Server struct {
	URL string

	dir      string
	password string // of every user
	admin    *User
}

// settings is Gitea's app.ini. Nothing in it reaches beyond loopback.
const settings = `RUN_USER = %[1]s
WORK_PATH = %[2]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[3]d
ROOT_URL = http://127.0.0.1:%[3]d/
LOCAL_ROOT_URL = http://127.0.0.1:%[3]d/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$32
[oauth2]
ENABLED = false
[repository]
DEFAULT_BRANCH = main
[webhook]
ALLOWED_HOST_LIST = loopback
[migrations]
ALLOWED_DOMAINS = 127.0.0.1
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[i18n]
LANGS = en-US
NAMES = English
[log]
LEVEL = Error
`

// supervisor runs Gitea until its own stdin closes, which happens at the end of the test and also if the test's
// process is killed. It then deletes Gitea's folder, and ends what is left of its own process group.
// A Gitea that inherits its listener takes itself for a restart, and sends its parent SIGTERM.
const supervisor = `
trap '' TERM
LISTEN_FDS=1 ./gitea web --config "$PWD/app.ini" >log 2>&1 </dev/null &
exec 3>&-
read -r _
kill -KILL $!
wait
rm -rf "$PWD" || { sleep 1; rm -rf "$PWD"; }
kill -KILL 0`

// New starts a Gitea that ends with the test. That takes a few seconds, so share one between subtests.
func New(t testing.TB) *Server {
	t.Helper()
	program, err := filepath.EvalSymlinks(testenv.Tool(t, "gitea"))
	check(t, err)
	testenv.Tool(t, "git")

	// Gitea inherits the listener, so nothing can take its port, and requests wait there until it has started.
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	socket, err := listener.File()
	check(t, errors.Join(err, listener.Close()))
	s := &Server{URL: "http://" + listener.Addr().String(), password: rand.Text()}

	// The folder is not t.TempDir, which another user could not enter.
	s.dir, err = os.MkdirTemp("", "dispatch-gitea-")
	check(t, err)
	account, credential := unprivileged(t)
	if credential != nil {
		check(t, os.Chown(s.dir, int(credential.Uid), int(credential.Gid)))
	}
	place(t, program, filepath.Join(s.dir, "gitea"))
	config := filepath.Join(s.dir, "app.ini")
	check(t, os.WriteFile(config, fmt.Appendf(nil, settings, account, s.dir, listener.Addr().(*net.TCPAddr).Port), 0o600))
	if credential != nil {
		check(t, os.Chown(config, int(credential.Uid), int(credential.Gid))) // Gitea adds its secrets.
	}

	cmd := exec.Command("/bin/sh", "-c", supervisor)
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "USER=" + account}
	cmd.ExtraFiles = []*os.File{socket}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: credential}
	stdin, err := cmd.StdinPipe()
	check(t, err)
	check(t, errors.Join(cmd.Start(), socket.Close()))
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log")) // Without one, there is nothing to show.
			t.Logf("the end of Gitea's log:\n%s", log[max(0, len(log)-4000):])
		}
		check(t, stdin.Close())
		_ = cmd.Wait() // The supervisor ends by its own signal.
	})

	// The first user to sign up becomes the admin.
	s.admin = s.AddUser(t, "site-admin")
	return s
}

// unprivileged returns the account that Gitea runs as, with its credential if that is not our own. Gitea refuses root.
func unprivileged(t testing.TB) (string, *syscall.Credential) {
	t.Helper()
	if os.Geteuid() != 0 {
		current, err := user.Current()
		check(t, err)
		return current.Username, nil
	}
	nobody, err := user.Lookup("nobody")
	check(t, err)
	uid, uidErr := strconv.ParseUint(nobody.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(nobody.Gid, 10, 32)
	check(t, errors.Join(uidErr, gidErr))
	return nobody.Username, &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// place puts the program where Gitea's account can run it, as the git hooks do on every push. The checkout may be closed to that account.
func place(t testing.TB, program, target string) {
	t.Helper()
	if os.Link(program, target) == nil {
		return
	}
	if out, err := exec.Command("install", "-m", "755", program, target).CombinedOutput(); err != nil {
		t.Fatalf("copy Gitea: %v\n%s", err, out)
	}
}

// User is an account with a token.
type User struct {
	Login string
	// Token has the scopes that the manual asks for.
	Token string

	server *Server
}

// AddUser signs up a user.
func (s *Server) AddUser(t testing.TB, login string) *User {
	t.Helper()
	form := url.Values{"user_name": {login}, "email": {login + "@example.com"}, "password": {s.password}, "retype": {s.password}}
	submitForm(t, browser(t), s.URL+"/user/sign_up", form)
	u := &User{Login: login, server: s}
	var token struct {
		Value string `json:"sha1"`
	}
	scopes := []string{"write:repository", "write:issue", "read:user", "read:organization"}
	u.Call(t, http.MethodPost, "/users/"+login+"/tokens", Fields{"name": "test", "scopes": scopes}, &token)
	u.Token = token.Value
	return u
}

// Admin returns the server's admin.
func (s *Server) Admin() *User { return s.admin }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
