//go:build unix

package gitea_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest"
	"github.com/dispatch/dispatch/internal/forge/gitea"
	"github.com/dispatch/dispatch/internal/forge/gitea/giteatest"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// world is a real Gitea with the users of the scenarios.
type world struct {
	server *giteatest.Server
	users  map[string]*giteatest.User
}

func TestOnRealGitea(t *testing.T) {
	w := world{server: giteatest.New(t), users: map[string]*giteatest.User{}}
	for _, login := range []string{forgetest.Owner, forgetest.Bot, forgetest.Writer, forgetest.Reader, forgetest.Stranger} {
		w.users[login] = w.server.AddUser(t, login)
	}
	t.Run("scenarios", w.scenarios)
	// This comes last, when the server's runs no longer count as those of each repo do.
	t.Run("logs", w.logs)
}

func (w world) scenarios(t *testing.T) {
	forgetest.Run(t, forgetest.Forge{
		NewClient:    gitea.NewClient,
		ParseWebhook: gitea.ParseWebhook,
		Webhooks:     true,
		NewRepo: func(t *testing.T, name string, files map[string]string) func(string) forgetest.Person {
			repo := w.newRepo(t, name, files)
			return func(login string) forgetest.Person { return person{repo.As(w.users[login]), w.users[login]} }
		},
	})
	for name, test := range map[string]func(*testing.T){"teams": w.teams, "pending review": w.pendingReview, "files": w.files} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (w world) newRepo(t *testing.T, name string, files map[string]string) giteatest.Repo {
	repo := w.users[forgetest.Owner].CreateRepo(t, name, giteatest.Private, files)
	repo.AddCollaborator(t, w.users[forgetest.Bot], giteatest.Write)
	repo.AddCollaborator(t, w.users[forgetest.Writer], giteatest.Write)
	repo.AddCollaborator(t, w.users[forgetest.Reader], giteatest.Read)
	return repo
}

// teams tries CanWrite in an organisation, where Gitea lets those who only read be assigned.
func (w world) teams(t *testing.T) {
	owner := w.users[forgetest.Owner]
	owner.Call(t, http.MethodPost, "/orgs", giteatest.Fields{"username": "acme"}, nil)
	owner.Call(t, http.MethodPost, "/orgs/acme/repos", giteatest.Fields{"name": "app", "private": true}, nil)
	for code, members := range map[string][]string{"write": {forgetest.Bot, forgetest.Writer}, "read": {forgetest.Bot, forgetest.Reader, forgetest.Writer}} {
		var team struct{ ID int }
		units := giteatest.Fields{"repo.code": code, "repo.issues": "write", "repo.pulls": "read"}
		owner.Call(t, http.MethodPost, "/orgs/acme/teams", giteatest.Fields{"name": code, "includes_all_repositories": true, "units_map": units}, &team)
		for _, login := range members {
			owner.Call(t, http.MethodPut, fmt.Sprintf("/teams/%d/members/%s", team.ID, login), nil, nil)
		}
	}
	repo := owner.Repo("acme/app")
	collaborator := w.server.AddUser(t, "colin")
	repo.AddCollaborator(t, collaborator, giteatest.Write)

	writes := map[string]bool{forgetest.Owner: true, forgetest.Writer: true, "colin": true, forgetest.Reader: false, forgetest.Stranger: false}
	for _, asker := range []string{forgetest.Bot, forgetest.Owner} {
		for login, want := range writes {
			if got, err := repo.As(w.users[asker]).Client(t).CanWrite(t.Context(), login); got != want || err != nil {
				t.Errorf("%s asks whether %s can write: %v, %v", asker, login, got, err)
			}
		}
	}
	got, err := repo.As(collaborator).Client(t).CanWrite(t.Context(), forgetest.Reader)
	if got || err == nil || !strings.Contains(err.Error(), `to the team "read"`) {
		t.Errorf("someone outside the organisation asks: %v, %v", got, err)
	}
}

func (w world) logs(t *testing.T) {
	owner := w.users[forgetest.Owner]
	repo := w.newRepo(t, "logs", nil)
	commit := person{repo, owner}.FailJob(t, "work", "the log\n")
	read := func(login string) string {
		client := repo.As(w.users[login]).Client(t)
		checks, err := client.Checks(t.Context(), commit)
		if err != nil || len(checks) != 1 || checks[0].Name != giteatest.JobName {
			t.Fatalf("the checks: %+v, %v", checks, err)
		}
		log, err := client.CheckLog(t.Context(), checks[0])
		if err != nil {
			t.Fatal(err)
		}
		return log
	}
	if log := read(forgetest.Owner); !strings.HasSuffix(log, "the log\n") {
		t.Errorf("the owner's log: %q", log)
	}
	if log := read(forgetest.Bot); log != "" && !strings.HasSuffix(log, "the log\n") {
		t.Errorf("a writer got another job's log: %q", log)
	}
	repo.Call(t, http.MethodPatch, "", giteatest.Fields{"private": false}, nil)
	if log := read(forgetest.Bot); !strings.HasSuffix(log, "the log\n") {
		t.Errorf("a public repo's log: %q", log)
	}
}

func (w world) pendingReview(t *testing.T) {
	repo := w.newRepo(t, "pending", nil)
	commit := repo.Commit(t, "work", map[string]string{"app.txt": "one\n"})
	number := repo.OpenPullRequest(t, "work", "Count", "")
	bot := repo.As(w.users[forgetest.Bot])
	finding := forge.NewLineComment{Path: "app.txt", Line: 1, Body: "A finding."}
	bot.StartReview(t, number, finding)

	err := bot.Client(t).PostReview(t.Context(), number, forge.NewReview{Commit: commit, Body: "Something else."})
	if err == nil || !strings.Contains(err.Error(), "pending review") {
		t.Errorf("a review beside another that is pending: %v", err)
	}
	// This is how a second try finds things after the first was cut short.
	if err := bot.Client(t).PostReview(t.Context(), number, forge.NewReview{Commit: commit, Comments: []forge.NewLineComment{finding}}); err != nil {
		t.Fatal(err)
	}
	if reviews := repo.Reviews(t, number); len(reviews) != 1 || len(reviews[0].Comments) != 1 {
		t.Errorf("the reviews: %+v", reviews)
	}
}

// files tries a push with git, and the attachments that no text names.
func (w world) files(t *testing.T) {
	repo := w.newRepo(t, "files", nil)
	bot := repo.As(w.users[forgetest.Bot])
	local := git.Isolated(t.TempDir()).As("Bot", "bot@example.com").With("GIT_ALLOW_PROTOCOL=http")
	for _, args := range [][]string{{"clone", bot.PushURL(), "."}, {"commit", "--allow-empty", "-m", "Push"}, {"push", "origin", "HEAD:pushed"}} {
		if err := local.Run(t.Context(), args...); err != nil {
			t.Fatal(err)
		}
	}
	if commit, err := local.Commit(t.Context(), "HEAD"); err != nil || repo.Head(t, "pushed") != commit {
		t.Errorf("the pushed branch is not at %s: %v", commit, err)
	}

	item := forge.Item{Number: repo.OpenIssue(t, "A log", "")}
	address := repo.Attach(t, item.Number, "log.txt", []byte("a log"))
	if listed := repo.Issue(t, item.Number).Attachments; len(listed) != 1 || listed[0] != address {
		t.Errorf("the attachments are %q", listed)
	}
	if content, err := bot.Client(t).Attachment(t.Context(), item, address); string(content) != "a log" {
		t.Errorf("the attachment: %q, %v", content, err)
	}

	// An issue must not be a way to read what is attached in another repo that the token reaches.
	other := w.newRepo(t, "other", nil).As(w.users[forgetest.Bot]).Client(t)
	if _, err := other.Attachment(t.Context(), item, address); forge.Refusal(err).Status != http.StatusNotFound {
		t.Errorf("another repo's attachment: %v", err)
	}
	inRepo := strings.Replace(address, "/attachments/", "/"+repo.Path+"/attachments/", 1)
	if _, err := other.Attachment(t.Context(), item, inRepo); !errors.Is(err, forge.ErrNotAttachment) {
		t.Errorf("another repo's attachment, by that repo's path: %v", err)
	}
}

// person is a forgetest.Person. Gitea numbers issues and pull requests together.
type person struct {
	giteatest.Repo
	user *giteatest.User
}

func (p person) InFork(path string) forgetest.Person { return person{p.user.Repo(path), p.user} }

func (p person) Label(t testing.TB, item forge.Item, name string) { p.Repo.Label(t, item.Number, name) }

func (p person) Unlabel(t testing.TB, item forge.Item, name string) {
	p.Repo.Unlabel(t, item.Number, name)
}

func (p person) Assign(t testing.TB, item forge.Item, login string) {
	p.Repo.Assign(t, item.Number, login)
}

func (p person) Comment(t testing.TB, item forge.Item, body string) {
	p.Repo.Comment(t, item.Number, body)
}

func (p person) Close(t testing.TB, item forge.Item) { p.Repo.Close(t, item.Number) }

func (p person) FailJob(t testing.TB, branch, log string) string {
	p.Commit(t, branch, map[string]string{giteatest.WorkflowPath: giteatest.Workflow})
	return p.FinishJob(t, forge.CheckFailed, log)
}
