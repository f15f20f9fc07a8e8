package model

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest"
)

// Person is a forgetest.Person and a forgetest.Clock. Nothing checks its rights.
type Person struct {
	host        *Host
	path, login string
}

// As returns a user, who is made if need be, in a repo. The host must not be locked.
func (h *Host) As(login, path string) Person {
	h.Lock()
	defer h.Unlock()
	return Person{host: h, path: path, login: h.AddUser(login).Login}
}

// Populate gives a repo the users of the scenarios and its first commit, as forgetest.Forge's NewRepo does. The host must not be locked.
func (h *Host) Populate(t testing.TB, path string, files map[string]string) func(login string) forgetest.Person {
	t.Helper()
	roles := map[string]Role{forgetest.Owner: Admin, forgetest.Bot: Writer, forgetest.Writer: Writer, forgetest.Reader: Reader, forgetest.Stranger: NoAccess}
	for login, role := range roles {
		h.As(login, path).Do(func(repo *Repo) { repo.Roles[login] = role })
	}
	h.As(forgetest.Owner, path).Commit(t, "main", files)
	return func(login string) forgetest.Person { return h.As(login, path) }
}

// Do reads or changes the repo directly.
func (p Person) Do(do func(*Repo)) {
	p.host.Lock()
	defer p.host.Unlock()
	do(p.host.Repo(p.path))
}

func (p Person) on(t testing.TB, wanted forge.Item, do func(*Item)) {
	t.Helper()
	p.Do(func(repo *Repo) {
		item := repo.Item(wanted)
		if item == nil {
			t.Fatalf("%s has no %+v", p.path, wanted)
		}
		do(item)
	})
}

func (p Person) record(item *Item, event Event) {
	event.ID, event.Actor, event.CreatedAt = p.host.NextID(), p.login, p.host.Now()
	item.Events = append(item.Events, event)
	item.Touch()
}

func pull(number int) forge.Item { return forge.Item{Number: number, IsPull: true} }

// Config implements forgetest.Person.
func (p Person) Config() (config forge.Config) {
	p.Do(func(*Repo) {
		config = forge.Config{BaseURL: p.host.URL, Repo: p.path, Token: p.host.User(p.login).Token, HTTP: forge.NewHTTPClient()}
	})
	return config
}

// Advance implements forgetest.Clock.
func (p Person) Advance(by time.Duration) { p.Do(func(*Repo) { p.host.Skew += by }) }

// InFork implements forgetest.Person.
func (p Person) InFork(path string) forgetest.Person { return p.host.As(p.login, path) }

// Commit implements forgetest.Person.
func (p Person) Commit(t testing.TB, branch string, files map[string]string) (commit string) {
	t.Helper()
	var err error
	p.Do(func(repo *Repo) { commit, err = repo.Commit(t.Context(), branch, files) })
	if err != nil {
		t.Fatal(err)
	}
	return commit
}

// OpenIssue implements forgetest.Person.
func (p Person) OpenIssue(_ testing.TB, title, body string) (number int) {
	p.Do(func(repo *Repo) { number = repo.Open(&Item{Title: title, Body: body, Author: p.login}).Number })
	return number
}

// AddImage implements forgetest.Person.
func (p Person) AddImage(t testing.TB, number int, name string, content []byte) (address string) {
	p.on(t, forge.Item{Number: number}, func(item *Item) {
		id := fmt.Sprintf("%.16x", rand.Text())
		item.Repo.Uploads[id] = content
		address = p.host.UploadAddress(id, name)
		item.Body += fmt.Sprintf("\n\n![%s](%s)", name, address)
	})
	return address
}

// Label implements forgetest.Person.
func (p Person) Label(t testing.TB, on forge.Item, name string) {
	p.on(t, on, func(item *Item) {
		item.Labels = append(item.Labels, name)
		p.record(item, Event{Kind: forge.Labeled, Subject: name})
	})
}

// Unlabel implements forgetest.Person.
func (p Person) Unlabel(t testing.TB, on forge.Item, name string) {
	p.on(t, on, func(item *Item) {
		item.Labels = slices.DeleteFunc(item.Labels, func(label string) bool { return label == name })
		p.record(item, Event{Kind: forge.Labeled, Subject: name, Removed: true})
	})
}

// Assign implements forgetest.Person.
func (p Person) Assign(t testing.TB, on forge.Item, login string) {
	p.on(t, on, func(item *Item) {
		for _, earlier := range item.Assignees {
			p.record(item, Event{Kind: forge.Assigned, Subject: earlier, Removed: true})
		}
		item.Assignees = []string{login}
		p.record(item, Event{Kind: forge.Assigned, Subject: login})
	})
}

// Comment implements forgetest.Person.
func (p Person) Comment(t testing.TB, on forge.Item, body string) {
	p.on(t, on, func(item *Item) { item.Comment(p.login, body) })
}

// Close implements forgetest.Person.
func (p Person) Close(t testing.TB, on forge.Item) {
	p.on(t, on, func(item *Item) {
		item.State = forge.Closed
		item.Touch()
	})
}

// RequestReview implements forgetest.Person.
func (p Person) RequestReview(t testing.TB, number int, login string) {
	p.on(t, pull(number), func(item *Item) { p.record(item, Event{Kind: forge.ReviewRequested, Subject: login}) })
}

// Review implements forgetest.Person.
func (p Person) Review(t testing.TB, number int, verdict forge.Verdict, body string, comments ...forge.NewLineComment) {
	p.on(t, pull(number), func(item *Item) { item.Review(p.login, verdict, body, comments) })
}

// StartReview implements forgetest.Person.
func (p Person) StartReview(t testing.TB, number int, comments ...forge.NewLineComment) {
	p.Review(t, number, "", "", comments...)
}

// Reply implements forgetest.Person.
func (p Person) Reply(t testing.TB, number int, to forge.LineComment, body string) {
	p.on(t, pull(number), func(item *Item) {
		thread, err := strconv.ParseInt(to.Thread, 10, 64)
		if err != nil || item.Reply(p.login, thread, body) == nil {
			t.Fatalf("there is no thread %q", to.Thread)
		}
	})
}

// SetStatus implements forgetest.Person.
func (p Person) SetStatus(_ testing.TB, commit, name string, state forge.CheckState, summary string) {
	p.AddCheck(Check{Commit: commit, Name: name, State: state, Summary: summary})
}

// FailJob implements forgetest.Person.
func (p Person) FailJob(t testing.TB, branch, log string) string {
	commit := p.Commit(t, branch, map[string]string{"ci.yaml": log})
	p.AddCheck(Check{Commit: commit, Name: "test", State: forge.CheckFailed, Workflow: 1, Run: 1, Log: log})
	return commit
}

// AddCheck reports the result of a check.
func (p Person) AddCheck(check Check) {
	p.Do(func(repo *Repo) {
		check.ID = p.host.NextID()
		repo.Checks = append(repo.Checks, check)
	})
}
