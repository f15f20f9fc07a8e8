// Package forgetest holds the scenarios that every implementation of forge.Client passes.
package forgetest

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dispatch/dispatch/internal/forge"
)

// The users of every scenario's repo.
const (
	Owner = "alice"
	// Bot is whom the client acts as. It may write, and is no admin.
	Bot    = "bot"
	Writer = "wendy"
	Reader = "rita"
	// Stranger has an account, and no access.
	Stranger = "sam"
)

// Forge is an implementation, and a server to try it on.
type Forge struct {
	NewClient    func(forge.Config) (forge.Client, error)
	ParseWebhook func(header http.Header, body []byte, secret string) (forge.Delivery, error)
	// NewRepo makes a private repo with the users above, whose branch main has these files.
	// It returns a function that gives the repo as each of them sees it.
	NewRepo func(t *testing.T, name string, files map[string]string) (as func(login string) Person)
	// Webhooks says that the server sends webhooks. Otherwise the implementation's own tests try ParseWebhook.
	Webhooks bool
	// SplitsReviews says that a person's review arrives in parts: its summary as a comment of the conversation,
	// its line comments as one review, and its verdict as another.
	SplitsReviews bool
}

// Person does what a user does in a repo, without the client that is being tried.
type Person interface {
	// Config is for a client that acts as this user.
	Config() forge.Config
	// Commit writes files on a branch, which starts from main if it is new, and returns the commit.
	Commit(t testing.TB, branch string, files map[string]string) string
	// InFork returns the same user in another repo.
	InFork(path string) Person

	OpenIssue(t testing.TB, title, body string) int
	// AddImage shows an image at the end of an issue's text, and returns the address that the text has for it.
	AddImage(t testing.TB, number int, name string, content []byte) string
	Label(t testing.TB, item forge.Item, name string)
	Unlabel(t testing.TB, item forge.Item, name string)
	Assign(t testing.TB, item forge.Item, login string)
	Comment(t testing.TB, item forge.Item, body string)
	Close(t testing.TB, item forge.Item)

	RequestReview(t testing.TB, number int, login string)
	Review(t testing.TB, number int, verdict forge.Verdict, body string, comments ...forge.NewLineComment)
	// StartReview writes line comments without submitting them.
	StartReview(t testing.TB, number int, comments ...forge.NewLineComment)
	Reply(t testing.TB, number int, to forge.LineComment, body string)

	// SetStatus reports a check as an outside CI service does.
	SetStatus(t testing.TB, commit, name string, state forge.CheckState, summary string)
	// FailJob commits to a branch, has a job of the forge's own CI fail on that with this log, and returns the commit.
	FailJob(t testing.TB, branch, log string) string
}

// WebhookAdder is a Person of a Forge that has Webhooks.
type WebhookAdder interface {
	AddWebhook(t testing.TB, address, secret string)
}

// Clock is a Person who can put the forge's clock forward, which saves waiting.
type Clock interface {
	Advance(by time.Duration)
}

// Run runs all scenarios, each in a repo of its own.
func Run(t *testing.T, f Forge) {
	scenarios := map[string]func(*scene){
		"access":      access,
		"issue":       issue,
		"attachments": attachments,
		"updates":     updates,
		"paging":      paging,
		"pull":        pullRequest,
		"conflict":    conflict,
		"fork":        fork,
		"reviews":     reviews,
		"checks":      checks,
	}
	if f.Webhooks {
		scenarios["webhooks"] = webhooks
	}
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &scene{T: t, forge: f, as: f.NewRepo(t, name, map[string]string{"app.txt": original})}
			s.owner = s.as(Owner)
			s.path = s.owner.Config().Repo
			s.client = s.clientOf(s.as(Bot).Config())
			scenario(s)
		})
	}
	t.Run("failures", func(t *testing.T) { failures(t, f) })
}

// The file app.txt on main, and on the branch of a pull request.
const (
	original = "one\ntwo\nthree\n"
	changed  = "one\n2\nthree\nfour\n"
)

// scene is one scenario's repo.
type scene struct {
	*testing.T
	forge Forge
	as    func(login string) Person
	owner Person
	path  string
	// client acts as Bot.
	client forge.Client
}

func (s *scene) clientOf(config forge.Config) forge.Client {
	s.Helper()
	return must(s.forge.NewClient(config))(s)
}

// openPull has Bot change app.txt on the branch work, and open a pull request.
func (s *scene) openPull() forge.PullRequest {
	const branch = "work"
	s.Helper()
	s.as(Bot).Commit(s, branch, map[string]string{"app.txt": changed})
	request := forge.NewPullRequest{Head: forge.Branch{Repo: s.path, Name: branch}, Base: "main", Title: "Count on", Body: "It adds four."}
	return must(s.client.OpenPullRequest(s.Context(), request))(s)
}

func (s *scene) readPull(number int) forge.PullRequest {
	s.Helper()
	return must(s.client.PullRequest(s.Context(), number))(s)
}

// eventually waits for something that a forge does in the background.
func (s *scene) eventually(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("it never happened that %s", what)
		}
	}
}

func (s *scene) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// must takes the results of a call, and returns the first if the call succeeded.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// same compares two values, without the named fields, which differ from forge to forge or from run to run.
func same[T any](t testing.TB, what string, got, want T, ignored ...string) {
	t.Helper()
	isIgnored := func(path cmp.Path) bool {
		for _, name := range ignored {
			if strings.TrimPrefix(path.Last().String(), ".") == name {
				return true
			}
		}
		return false
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmp.FilterPath(isIgnored, cmp.Ignore())); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// distinct fails unless each entry has an id, and one of its own.
func distinct[T any](t testing.TB, entries []T, id func(T) string) {
	t.Helper()
	seen := map[string]bool{"": true}
	for _, entry := range entries {
		if seen[id(entry)] {
			t.Errorf("the id of %+v is empty or not unique", entry)
		}
		seen[id(entry)] = true
	}
}

func pullItem(pull forge.PullRequest) forge.Item {
	return forge.Item{Number: pull.Number, IsPull: true}
}
