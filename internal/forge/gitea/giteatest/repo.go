//go:build unix

package giteatest

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/gitea"
)

// Visibility says who can see a repo.
type Visibility bool

// The visibilities.
const (
	Public  Visibility = false
	Private Visibility = true
)

// Access is what a collaborator may do.
type Access string

// The levels of access.
const (
	Read  Access = "read"
	Write Access = "write"
	Admin Access = "admin"
)

// Repo is a repo as one user sees it. Its methods act as that user.
type Repo struct {
	// Path is OWNER/NAME.
	Path     string
	CloneURL string

	user *User
}

// CreateRepo makes a repo of the user's, whose branch main has a README.md and these files.
func (u *User) CreateRepo(t testing.TB, name string, visibility Visibility, files map[string]string) Repo {
	t.Helper()
	u.Call(t, http.MethodPost, "/user/repos", Fields{"name": name, "private": visibility, "auto_init": true, "readme": "Default"}, nil)
	repo := u.Repo(u.Login + "/" + name)
	if len(files) > 0 {
		repo.Commit(t, "main", files)
	}
	return repo
}

// Repo returns a repo that exists, such as a fork.
func (u *User) Repo(path string) Repo {
	return Repo{Path: path, CloneURL: u.server.URL + "/" + path + ".git", user: u}
}

// As returns the same repo, for acting as another user.
func (r Repo) As(user *User) Repo { return user.Repo(r.Path) }

// Config returns what a forge.Client needs to act as the user.
func (r Repo) Config() forge.Config {
	return forge.Config{BaseURL: r.user.server.URL, Repo: r.Path, Token: r.user.Token, HTTP: forge.NewHTTPClient()}
}

// Client returns a forge.Client that acts as the user.
func (r Repo) Client(t testing.TB) forge.Client {
	t.Helper()
	client, err := gitea.NewClient(r.Config())
	check(t, err)
	return client
}

// PushURL is CloneURL with the user's token in it, for git.
func (r Repo) PushURL() string {
	u, _ := url.Parse(r.CloneURL) // We made it.
	u.User = url.UserPassword(r.user.Login, r.user.Token)
	return u.String()
}

// Call is like the user's, with a path below that of the repo.
func (r Repo) Call(t testing.TB, method, path string, body Fields, result any) {
	t.Helper()
	r.user.Call(t, method, "/repos/"+r.Path+path, body, result)
}

// AddCollaborator gives a user access.
func (r Repo) AddCollaborator(t testing.TB, user *User, access Access) {
	t.Helper()
	r.Call(t, http.MethodPut, "/collaborators/"+user.Login, Fields{"permission": access}, nil)
}

// AddWebhook has Gitea send its events of issues, pull requests, statuses and pushes to an address on loopback.
func (r Repo) AddWebhook(t testing.TB, address, secret string) {
	t.Helper()
	r.Call(t, http.MethodPost, "/hooks", Fields{
		"type":   "gitea",
		"active": true,
		"events": []string{"issues", "issue_comment", "pull_request", "status", "push"},
		"config": Fields{"url": address, "content_type": "json", "secret": secret},
	}, nil)
}

// Commit writes files on a branch, and returns the commit. A branch that does not exist starts from main.
func (r Repo) Commit(t testing.TB, branch string, files map[string]string) string {
	t.Helper()
	request := Fields{"branch": branch, "message": "Change files as " + r.user.Login}
	parent := r.Head(t, branch)
	if parent == "" {
		request["branch"], request["new_branch"] = "main", branch
		parent = r.Head(t, "main")
	}
	var tree sdk.GitTreeResponse
	r.Call(t, http.MethodGet, "/git/trees/"+parent+"?recursive=true", nil, &tree)
	var changes []Fields
	for path, content := range files {
		change := Fields{"operation": "create", "path": path, "content": base64.StdEncoding.EncodeToString([]byte(content))}
		if i := slices.IndexFunc(tree.Entries, func(entry sdk.GitEntry) bool { return entry.Path == path }); i >= 0 {
			change["operation"], change["sha"] = "update", tree.Entries[i].SHA
		}
		changes = append(changes, change)
	}
	request["files"] = changes
	var made sdk.FileResponse
	r.Call(t, http.MethodPost, "/contents", request, &made)
	return made.Commit.SHA
}

// Head returns the commit of a branch, or "" if there is no such branch.
func (r Repo) Head(t testing.TB, branch string) string {
	t.Helper()
	commit, err := r.Client(t).BranchHead(t.Context(), branch)
	check(t, err)
	return commit
}

// File returns the content of a file on a branch or in a commit.
func (r Repo) File(t testing.TB, ref, path string) string {
	t.Helper()
	var file struct{ Content []byte }
	r.Call(t, http.MethodGet, fmt.Sprintf("/contents/%s?ref=%s", path, url.QueryEscape(ref)), nil, &file)
	return string(file.Content)
}
