package forgetest

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/forge"
)

func access(s *scene) {
	ctx := s.Context()
	same(s, "self", must(s.client.Self(ctx))(s), Bot)
	same(s, "the repo", must(s.client.Repo(ctx))(s), forge.Repo{Path: s.path, DefaultBranch: "main", CanPush: true})
	same(s, "a reader's repo", must(s.clientOf(s.as(Reader).Config()).Repo(ctx))(s), forge.Repo{Path: s.path, DefaultBranch: "main"})

	writes := map[string]bool{Owner: true, Bot: true, Writer: true, "WENDY": true, Reader: false, Stranger: false, "no-one": false, "": false, "..": false, "a/b": false}
	for _, asker := range []string{Bot, Owner} {
		client := s.clientOf(s.as(asker).Config())
		for login, want := range writes {
			same(s, fmt.Sprintf("%s asks whether %q can write", asker, login), must(client.CanWrite(ctx, login))(s), want)
		}
	}

	commit := s.owner.Commit(s, "fix/a#1", map[string]string{"new.txt": "new\n"})
	same(s, "a branch", must(s.client.BranchHead(ctx, "fix/a#1"))(s), commit)
	same(s, "no branch", must(s.client.BranchHead(ctx, "fix"))(s), "")

	// A repo that cannot be seen must not pass for one that lacks a branch, or writers.
	outside := s.clientOf(s.as(Stranger).Config())
	_, err := outside.BranchHead(ctx, "main")
	same(s, "a stranger's read of a branch", forge.Refusal(err).Status, http.StatusNotFound)
	_, err = outside.CanWrite(ctx, Owner)
	same(s, "a stranger's read of access", forge.Refusal(err).Status, http.StatusNotFound)

	config := s.as(Bot).Config()
	config.Token = "not-a-token"
	_, err = s.clientOf(config).Repo(ctx)
	same(s, "a wrong token", forge.Refusal(err).Status, http.StatusUnauthorized)
}

func issue(s *scene) {
	ctx := s.Context()
	item := forge.Item{Number: s.as(Reader).OpenIssue(s, "It <crashes>", "On ünïcode.")}
	s.owner.Label(s, item, "wrong")
	s.owner.Unlabel(s, item, "wrong")
	s.as(Writer).Label(s, item, "dispatch")
	s.owner.Assign(s, item, Writer)
	s.owner.Assign(s, item, Bot)
	s.as(Reader).Comment(s, item, "Me too.")
	s.ok(s.client.PostComment(ctx, item, "On it.\n\n<!-- mark -->"))

	got := must(s.client.Issue(ctx, item))(s)
	want := forge.Issue{Item: item, Title: "It <crashes>", Body: "On ünïcode.", Author: Reader, Open: true, Labels: []string{"dispatch"}, Assignees: []string{Bot}}
	same(s, "the issue", got, want, "URL", "CreatedAt")
	if !strings.HasSuffix(got.URL, fmt.Sprint("/issues/", item.Number)) || got.CreatedAt.IsZero() {
		s.Errorf("the issue is at %q, from %v", got.URL, got.CreatedAt)
	}

	events := must(s.client.Events(ctx, item))(s)
	distinct(s, events, func(event forge.Event) string { return event.ID })
	same(s, "the events", events, []forge.Event{
		{Kind: forge.Labeled, Actor: Owner, Subject: "wrong"},
		{Kind: forge.Labeled, Actor: Writer, Subject: "dispatch"},
		{Kind: forge.Assigned, Actor: Owner, Subject: Writer},
		{Kind: forge.Assigned, Actor: Owner, Subject: Bot},
	}, "ID", "CreatedAt")

	comments := must(s.client.Comments(ctx, item))(s)
	distinct(s, comments, func(comment forge.Comment) string { return comment.ID })
	same(s, "the comments", comments, []forge.Comment{{Author: Reader, Body: "Me too."}, {Author: Bot, Body: "On it.\n\n<!-- mark -->"}}, "ID", "CreatedAt")

	s.owner.Close(s, item)
	same(s, "whether a closed issue is open", must(s.client.Issue(ctx, item))(s).Open, false)

	missing := forge.Item{Number: 999}
	_, issueErr := s.client.Issue(ctx, missing)
	_, eventsErr := s.client.Events(ctx, missing)
	_, commentsErr := s.client.Comments(ctx, missing)
	for _, err := range []error{issueErr, eventsErr, commentsErr, s.client.PostComment(ctx, missing, "Hello?")} {
		if forge.Refusal(err).Status != http.StatusNotFound {
			s.Errorf("an issue that does not exist: %v", err)
		}
	}
}

// counter counts the requests of a client.
type counter struct {
	next     http.RoundTripper
	requests atomic.Int64
}

func (c *counter) RoundTrip(request *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.next.RoundTrip(request)
}

// countedClient returns a client of Bot's, and its counter.
func (s *scene) countedClient() (forge.Client, *counter) {
	config := s.as(Bot).Config()
	config.HTTP = forge.NewHTTPClient()
	count := &counter{next: config.HTTP.Transport}
	config.HTTP.Transport = count
	return s.clientOf(config), count
}

func attachments(s *scene) {
	ctx := s.Context()
	item := forge.Item{Number: s.owner.OpenIssue(s, "It looks wrong", "See:")}
	image := []byte("\x89PNG\r\n\x1a\n\x00a picture")
	address := s.owner.AddImage(s, item.Number, "shot.png", image)
	got := must(s.client.Issue(ctx, item))(s)
	if !strings.Contains(got.Body, address) || len(got.Attachments) > 0 {
		s.Errorf("only the text should name %s: %+v", address, got)
	}
	same(s, "the image", must(s.client.Attachment(ctx, item, address))(s), image)

	large := s.owner.AddImage(s, item.Number, "large.png", append(image, bytes.Repeat([]byte{0}, forge.MaxAttachmentBytes)...))
	if _, err := s.client.Attachment(ctx, item, large); !errors.Is(err, forge.ErrTooLarge) {
		s.Errorf("an image past the limit: %v", err)
	}

	client, count := s.countedClient()
	base := s.owner.Config().BaseURL
	path := strings.TrimPrefix(address, base)
	for _, other := range []string{"", "file:///etc/passwd", "http://127.0.0.1:1" + path, "//127.0.0.1:1" + path, base + "/api/v1/user", base + path + "/../../../api/v1/user"} {
		if _, err := client.Attachment(ctx, item, other); !errors.Is(err, forge.ErrNotAttachment) {
			s.Errorf("the attachment %q: %v", other, err)
		}
	}
	same(s, "requests for what is no attachment", count.requests.Load(), 0)
}

func updates(s *scene) {
	ctx := s.Context()
	quiet := forge.Item{Number: s.owner.OpenIssue(s, "Nothing happens here", "")}
	pull := s.openPull()
	item := pullItem(pull)
	all := must(s.client.Updated(ctx, time.Time{}))(s)
	slices.SortStableFunc(all, func(a, b forge.Update) int { return strings.Compare(fmt.Sprint(a.IsPull), fmt.Sprint(b.IsPull)) })
	same(s, "all items", all, []forge.Update{{Item: quiet, Open: true}, {Item: item, Open: true}}, "UpdatedAt")

	last := all[len(all)-1]
	// settle returns when the forge's clock, which may count whole seconds, is past the last update.
	settle := func() {
		clock, hasClock := s.owner.(Clock)
		if hasClock {
			clock.Advance(2 * time.Minute)
		}
		found := must(s.client.Updated(ctx, last.UpdatedAt))(s)
		last = found[len(found)-1]
		if !hasClock {
			time.Sleep(time.Until(last.UpdatedAt.Add(time.Second)))
		}
	}
	for _, step := range []struct {
		name string
		do   func()
	}{
		{"a comment", func() { s.owner.Comment(s, item, "Hello.") }},
		{"a label", func() { s.owner.Label(s, item, "ready") }},
		{"an assignment", func() { s.owner.Assign(s, item, Bot) }},
		{"a review", func() {
			s.owner.Review(s, pull.Number, forge.Commented, "", forge.NewLineComment{Path: "app.txt", Line: 2, Body: "Why?"})
		}},
		{"a reply", func() {
			s.as(Writer).Reply(s, pull.Number, must(s.client.Reviews(ctx, pull.Number))(s)[0].Comments[0], "Indeed.")
		}},
		{"an approval", func() { s.owner.Review(s, pull.Number, forge.Approved, "") }},
		{"a push", func() { s.owner.Commit(s, "work", map[string]string{"more.txt": "more\n"}) }},
		{"the closing", func() { s.owner.Close(s, item) }},
	} {
		settle()
		since := last.UpdatedAt.Add(time.Second)
		step.do()
		var found []forge.Update
		s.eventually(step.name+" counts as an update", func() bool {
			found = must(s.client.Updated(ctx, since))(s)
			return len(found) > 0
		})
		same(s, "after "+step.name, found, []forge.Update{{Item: item, Open: step.name != "the closing"}}, "UpdatedAt")
		last = found[0]
	}

	settle()
	client, count := s.countedClient()
	same(s, "the updates at the very time", must(client.Updated(ctx, last.UpdatedAt))(s), []forge.Update{last})
	if requests := count.requests.Load(); requests > 2 {
		s.Errorf("a poll took %d requests", requests)
	}
}

// paging grows each list to exactly the largest page, reads it, and then adds to it. The first page's ETag stays the same.
func paging(s *scene) {
	const page = 100
	ctx := s.Context()
	commit := must(s.client.BranchHead(ctx, "main"))(s)
	var items []forge.Item
	var texts []string
	for _, size := range []int{page, page + 1} {
		for len(items) < size {
			text := fmt.Sprint("number ", len(items))
			texts = append(texts, text)
			items = append(items, forge.Item{Number: s.owner.OpenIssue(s, text, "")})
			s.owner.Comment(s, items[0], text)
			s.owner.SetStatus(s, commit, text, forge.CheckPassed, "")
		}
		var updated []forge.Item
		found := must(s.client.Updated(ctx, time.Time{}))(s)
		if !slices.IsSortedFunc(found, func(a, b forge.Update) int { return a.UpdatedAt.Compare(b.UpdatedAt) }) {
			s.Error("the updates are not oldest first")
		}
		for _, update := range found {
			updated = append(updated, update.Item)
		}
		slices.SortFunc(updated, func(a, b forge.Item) int { return a.Number - b.Number })
		same(s, "the updated items", updated, items)

		var bodies, names []string
		for _, comment := range must(s.client.Comments(ctx, items[0]))(s) {
			bodies = append(bodies, comment.Body)
		}
		same(s, "the comments", bodies, texts)
		for _, check := range must(s.client.Checks(ctx, commit))(s) {
			names = append(names, check.Name)
		}
		same(s, "the checks", names, texts)
	}
	// Some forges list events among the comments.
	s.owner.Assign(s, items[0], Bot)
	same(s, "the event after many comments", must(s.client.Events(ctx, items[0]))(s), []forge.Event{{Kind: forge.Assigned, Actor: Owner, Subject: Bot}}, "ID", "CreatedAt")
}
