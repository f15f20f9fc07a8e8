// Package model is the state of a scripted forge, with real git behind it. The scripted GitHub and GitLab each serve it through their API.
package model

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// Host is one forge. Whoever uses it, or anything in it, holds its lock. A Person does that by itself.
type Host struct {
	sync.Mutex
	// URL is the web address, and Root the folder of the bare repos.
	URL, Root string
	// SeparateNumbers numbers issues and pull requests separately.
	SeparateNumbers bool
	// TouchInterval is the time after an item's update in which a comment does not count as another.
	TouchInterval time.Duration
	// UploadAddress returns how a text names an uploaded file.
	UploadAddress func(id, name string) string
	// Skew is how far the clock is ahead.
	Skew time.Duration

	Repos       []*Repo
	Users       []*User
	lastID      int64
	fullAnswers int
}

// User is an account.
type User struct {
	ID           int64
	Login, Token string
}

// Role is what a user may do in a repo. All repos are private.
type Role int

// The roles.
const (
	NoAccess Role = iota
	Reader
	Writer
	Admin
)

// Repo is a repo with all that belongs to it.
type Repo struct {
	ID     int64
	Path   string
	Parent *Repo
	Roles  map[string]Role
	Items  []*Item
	// Checks has the earlier results too.
	Checks  []Check
	Uploads map[string][]byte

	host *Host
}

// Check is a commit status, or a job of the forge's own CI.
type Check struct {
	ID                    int64
	Commit, Name, Summary string
	State                 forge.CheckState
	// Workflow is zero for a status. Run tells apart the times that a workflow was started.
	Workflow, Run int64
	Log           string
}

// Now is the time on the forge's clock.
func (h *Host) Now() time.Time { return time.Now().Add(h.Skew).UTC() }

// NextID returns an id that is higher than all before it.
func (h *Host) NextID() int64 {
	h.lastID++
	return h.lastID
}

// User returns the user with a login, or nil.
func (h *Host) User(login string) *User {
	return Find(h.Users, func(user *User) bool { return strings.EqualFold(user.Login, login) })
}

// SignIn returns the user with a token, or nil.
func (h *Host) SignIn(token string) *User {
	return Find(h.Users, func(user *User) bool { return user.Token == token })
}

// AddUser returns the user with a login, who is made if need be.
func (h *Host) AddUser(login string) *User {
	if h.User(login) == nil {
		h.Users = append(h.Users, &User{ID: h.NextID(), Login: login, Token: "pat_" + rand.Text()})
	}
	return h.User(login)
}

// Repo returns the repo with a path, or nil.
func (h *Host) Repo(path string) *Repo {
	return Find(h.Repos, func(repo *Repo) bool { return strings.EqualFold(repo.Path, path) })
}

// Dir is the bare repo behind a path.
func (h *Host) Dir(path string) string { return filepath.Join(h.Root, strings.ToLower(path)+".git") }

// AddRepo makes a repo as a copy of the local repo from, or empty if from is "". The start of its path names its admin.
func (h *Host) AddRepo(ctx context.Context, path, from string) (*Repo, error) {
	args := []string{"init", "--bare", "--template=", "--initial-branch=main", h.Dir(path)}
	if from != "" {
		args = []string{"clone", "--bare", "--template=", "--no-hardlinks", from, h.Dir(path)}
	}
	if err := git.Isolated(h.Root).Run(ctx, args...); err != nil {
		return nil, err
	}
	repo := &Repo{ID: h.NextID(), Path: path, Uploads: map[string][]byte{}, host: h}
	repo.Roles = map[string]Role{h.AddUser(repo.Owner()).Login: Admin}
	h.Repos = append(h.Repos, repo)
	return repo, nil
}

// Owner is the start of the repo's path.
func (r *Repo) Owner() string {
	owner, _, _ := strings.Cut(r.Path, "/")
	return owner
}

// Name is the end of the repo's path.
func (r *Repo) Name() string { return filepath.Base(r.Path) }

// URL is the repo's web address.
func (r *Repo) URL() string { return r.host.URL + "/" + r.Path }

// Git runs git in the repo.
func (r *Repo) Git() git.Git { return git.Bare(r.host.Dir(r.Path)).As("Forge", "forge@example.com") }

// Head returns the commit of a branch, or "".
func (r *Repo) Head(branch string) string {
	commit, _ := r.Git().Commit(context.Background(), "refs/heads/"+branch) // A name that git refuses is no branch.
	return commit
}

// DefaultBranch returns the branch that HEAD names.
func (r *Repo) DefaultBranch() string {
	branch, _ := r.Git().Branch(context.Background()) // Without one, the answer shows that.
	return branch
}

// ForkOf returns a user's fork, or nil.
func (r *Repo) ForkOf(login string) *Repo {
	return Find(r.host.Repos, func(repo *Repo) bool { return repo.Parent == r && strings.EqualFold(repo.Owner(), login) })
}

// Fork makes a user's fork.
func (r *Repo) Fork(ctx context.Context, login string) (*Repo, error) {
	fork, err := r.host.AddRepo(ctx, login+"/"+r.Name(), r.host.Dir(r.Path))
	if err != nil {
		return nil, err
	}
	fork.Parent = r
	return fork, nil
}

// LatestChecks returns the latest result of each check on a commit, in each run.
func (r *Repo) LatestChecks(commit string) []Check {
	var latest []Check
	for _, check := range r.Checks {
		if check.Commit == commit {
			latest = slices.DeleteFunc(latest, func(earlier Check) bool { return earlier.Name == check.Name && earlier.Run == check.Run })
			latest = append(latest, check)
		}
	}
	return latest
}

// Commit writes files on a branch. A new branch starts from main.
func (r *Repo) Commit(ctx context.Context, branch string, files map[string]string) (string, error) {
	parent := r.Head(branch)
	if parent == "" {
		parent = r.Head("main")
	}
	var script strings.Builder
	fmt.Fprintf(&script, "commit refs/heads/%s\ncommitter A Person <person@example.com> %d +0000\ndata 6\nChange\n", branch, r.host.Now().Unix())
	if parent != "" {
		fmt.Fprintf(&script, "from %s\n", parent)
	}
	for path, content := range files {
		fmt.Fprintf(&script, "M 644 inline %s\ndata %d\n%s\n", path, len(content), content)
	}
	err := r.Git().Stream(ctx, strings.NewReader(script.String()), nil, "fast-import", "--quiet")
	return r.Head(branch), errors.Join(err, r.host.NoticePushes(ctx))
}

// Find returns the first entry that matches, or the zero value.
func Find[T any](entries []T, matches func(T) bool) (found T) {
	if i := slices.IndexFunc(entries, matches); i >= 0 {
		return entries[i]
	}
	return found
}
