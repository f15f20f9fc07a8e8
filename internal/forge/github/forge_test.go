package github_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest"
	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/forge/github/githubtest"
)

func TestScenarios(t *testing.T) {
	forgetest.Run(t, forgetest.Forge{
		NewClient: github.NewClient,
		NewRepo: func(t *testing.T, name string, files map[string]string) func(string) forgetest.Person {
			hub, path := githubtest.New(t), forgetest.Owner+"/"+name
			hub.AddRepo(t, path, "")
			return hub.Host().Populate(t, path, files)
		},
	})
}

// appClient returns a client that acts as the App, with a new token.
func appClient(t *testing.T, broker *github.Broker, access github.Access) forge.Client {
	token := must(broker.Mint(t.Context(), []github.Repo{app}, access))
	return must(github.NewClient(forge.Config{BaseURL: broker.BaseURL(), Repo: app.String(), Token: token.Value, Login: must(broker.AppLogin(t.Context()))}))
}

func TestAnAppHasWhatItNeedsAndWasGranted(t *testing.T) {
	hub, broker := newHub(t)
	ctx := t.Context()
	hub.Grant("administration", "write")
	hub.Grant("actions", "write")
	hub.Grant("workflows", "write")
	expect := func(access github.Access, canPush bool, want map[string]string) forge.Client {
		t.Helper()
		client := appClient(t, broker, access)
		if got := hub.Tokens()[len(hub.Tokens())-1].Permissions; !maps.Equal(got, want) {
			t.Errorf("the token has %v, want %v", got, want)
		}
		if repo := must(client.Repo(ctx)); repo.CanPush != canPush {
			t.Errorf("with %v the repo is %+v", want, repo)
		}
		return client
	}
	reading := map[string]string{"metadata": "read", "contents": "read", "issues": "read", "pull_requests": "read", "checks": "read", "statuses": "read", "actions": "read"}
	managing := maps.Clone(reading)
	maps.Copy(managing, map[string]string{"contents": "write", "issues": "write", "pull_requests": "write", "workflows": "write"})
	reader, manager := expect(github.ReadItems, false, reading), expect(github.Manage, true, managing)

	item := forge.Item{Number: hub.Host().As("alice", app.String()).OpenIssue(t, "An issue", "")}
	if err := reader.PostComment(ctx, item, "Hello."); forge.Refusal(err).Status != http.StatusForbidden {
		t.Errorf("a comment with a token for reading: %v", err)
	}
	if err := manager.PostComment(ctx, item, "Hello."); err != nil {
		t.Fatal(err)
	}
	if self, comments := must(manager.Self(ctx)), must(reader.Comments(ctx, item)); self != githubtest.AppLogin || comments[0].Author != self {
		t.Errorf("%q wrote %+v", self, comments)
	}
	_, err := manager.Fork(ctx)
	wantError(t, err, "no account to fork")

	for _, permission := range []string{"issues", "checks", "statuses", "actions", "workflows"} {
		hub.Grant(permission, "")
	}
	hub.Grant("contents", "read")
	expect(github.Manage, false, map[string]string{"metadata": "read", "contents": "read", "pull_requests": "write"})
}

func TestCheckRuns(t *testing.T) {
	hub, broker := newHub(t)
	ci := hub.Host().As("alice", app.String())
	commit := ci.Commit(t, "main", map[string]string{"a": "a"})
	long := strings.Repeat("0123456789abcde\n", 3*forge.MaxLogBytes/16) + "the end\n"
	for _, check := range []model.Check{
		{Name: "test", Workflow: 1, Run: 1, State: forge.CheckFailed, Summary: "replaced by the next run"},
		{Name: "test", Workflow: 2, Run: 2, State: forge.CheckFailed, Summary: "of another workflow", Log: long},
		{Name: "test", Workflow: 1, Run: 3, State: forge.CheckPending},
		{Name: "scan", Workflow: githubtest.OtherApp, Run: 4, State: forge.CheckPassed, Log: "All clean."},
		{Name: "deploy", State: forge.CheckPassed},
	} {
		check.Commit = commit
		ci.AddCheck(check)
	}
	client := appClient(t, broker, github.ReadItems)
	checks := must(client.Checks(t.Context(), commit))
	var got []string
	for _, check := range checks {
		got = append(got, fmt.Sprintf("%s %s %s", check.Name, check.State, check.Summary))
	}
	if want := []string{"test failed of another workflow", "test pending ", "scan passed ", "deploy passed "}; !slices.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
	if log := must(client.CheckLog(t.Context(), checks[0])); log != long[len(long)-forge.MaxLogBytes:] {
		t.Errorf("the job's log has %d bytes", len(log))
	}
	if text := must(client.CheckLog(t.Context(), checks[2])); text != "All clean." {
		t.Errorf("the other App's text is %q", text)
	}
}

func TestAnIdlePollIsConditional(t *testing.T) {
	hub, _ := newHub(t)
	person := hub.Host().As("acme", app.String())
	item := forge.Item{Number: person.OpenIssue(t, "An issue", "")}
	client := must(github.NewClient(person.Config()))
	since := time.Now().Add(-time.Hour)
	poll := func() int {
		before := hub.Host().FullAnswers()
		if updates := must(client.Updated(t.Context(), since)); len(updates) != 1 {
			t.Errorf("the updates: %+v", updates)
		}
		return hub.Host().FullAnswers() - before
	}
	first, idle := poll(), poll()
	person.Comment(t, item, "Something new.")
	if busy := poll(); first != 1 || idle != 0 || busy != 1 {
		t.Errorf("the polls cost %d, %d and %d against the rate limit", first, idle, busy)
	}
}

func signed(body []byte, secret string) http.Header {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return http.Header{"X-Hub-Signature-256": {"sha256=" + hex.EncodeToString(mac.Sum(nil))}}
}

func TestGitHubsOwnWebhookExamples(t *testing.T) {
	// These say where each event that we subscribe to has its subject. All others are about no more than a repo.
	items := map[string]string{
		"issues": "issue", "issue_comment": "issue", "pull_request": "pull_request",
		"pull_request_review": "pull_request", "pull_request_review_comment": "pull_request", "pull_request_review_thread": "pull_request",
	}
	commits := map[string]string{
		"status": "commit.sha", "check_run": "check_run.head_sha", "check_suite": "check_suite.head_sha",
		"workflow_job": "workflow_job.head_sha", "workflow_run": "workflow_run.head_sha",
	}
	tried := 0
	for _, event := range gjson.ParseBytes(must(os.ReadFile(githubtest.Published(t, "webhooks.json")))).Array() {
		name := event.Get("name").Str
		for i, example := range event.Get("examples").Array() {
			got, err := github.ParseWebhook(signed([]byte(example.Raw), "secret"), []byte(example.Raw), "secret")
			want := forge.Delivery{Repo: example.Get("repository.full_name").Str}
			if field, ok := items[name]; ok {
				want.Item = forge.Item{Number: int(example.Get(field + ".number").Int()), IsPull: field == "pull_request" || example.Get("issue.pull_request").Exists()}
			}
			if field, ok := commits[name]; ok {
				want.Commit = example.Get(field).Str
			}
			if strings.HasPrefix(name, "deployment") {
				// Some of these also carry a run, whose commit does no harm.
				got.Commit = ""
			}
			if err != nil || got != want {
				t.Errorf("%s %d: got %+v, %v; want %+v", name, i, got, err, want)
			}
			tried++
		}
	}
	if tried < 300 {
		t.Errorf("there were only %d examples", tried)
	}
}

func TestWebhookSignatures(t *testing.T) {
	form := []byte("payload=" + url.QueryEscape(`{"repository": {"full_name": "acme/app"}}`))
	header := signed(form, "secret")
	header.Set("Content-Type", "application/x-www-form-urlencoded")
	if got, err := github.ParseWebhook(header, form, "secret"); err != nil || got.Repo != "acme/app" {
		t.Errorf("a form: %+v, %v", got, err)
	}
	body := []byte("{}")
	for name, test := range map[string]struct {
		header http.Header
		secret string
	}{
		"another secret": {signed(body, "other"), "secret"},
		"another body":   {signed([]byte("{ }"), "secret"), "secret"},
		"no signature":   {http.Header{}, "secret"},
		"no secret":      {signed(body, ""), ""},
	} {
		if _, err := github.ParseWebhook(test.header, body, test.secret); !errors.Is(err, forge.ErrBadSignature) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
