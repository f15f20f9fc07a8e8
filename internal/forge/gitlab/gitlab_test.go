package gitlab_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/forgetest"
	"github.com/dispatch/dispatch/internal/forge/forgetest/model"
	"github.com/dispatch/dispatch/internal/forge/gitlab"
	"github.com/dispatch/dispatch/internal/forge/gitlab/gitlabtest"
)

func TestScenarios(t *testing.T) {
	forgetest.Run(t, forgetest.Forge{
		NewClient:     gitlab.NewClient,
		SplitsReviews: true,
		NewRepo: func(t *testing.T, name string, files map[string]string) func(string) forgetest.Person {
			lab, path := gitlabtest.New(t), "group/subgroup/"+name
			lab.AddRepo(t, path)
			return lab.Host.Populate(t, path, files)
		},
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const path = "group/app"

// scene is a merge request of the bot's.
type scene struct {
	lab    *gitlabtest.Server
	client forge.Client
	owner  model.Person
	pull   forge.PullRequest
	item   forge.Item
}

func newScene(t *testing.T) scene {
	t.Parallel()
	s := scene{lab: gitlabtest.New(t), item: forge.Item{Number: 1, IsPull: true}}
	s.lab.AddRepo(t, path)
	as := s.lab.Host.Populate(t, path, map[string]string{"app.txt": "one\n"})
	s.owner = s.lab.Host.As(forgetest.Owner, path)
	s.client = must(gitlab.NewClient(as(forgetest.Bot).Config()))
	s.owner.Commit(t, "work", map[string]string{"app.txt": "zero\none\n"})
	s.pull = must(s.client.OpenPullRequest(t.Context(), forge.NewPullRequest{Head: forge.Branch{Name: "work"}, Base: "main", Title: "Count", Body: "/merge"}))
	return s
}

// The scripted GitLab fails the test if it meets a command.
func TestTextRunsNoQuickAction(t *testing.T) {
	s, ctx := newScene(t), t.Context()
	s.owner.Review(t, 1, forge.Commented, "", forge.NewLineComment{Path: "app.txt", Line: 1, Body: "Why?"})
	asked := must(s.client.Reviews(ctx, 1))[0].Comments[0]
	for text, want := range map[string]string{
		"/merge":                      `\/merge`,
		" \n\t/approve now":           `\/approve now`,
		"Done.\n/MERGE\n/close\nBye.": "Done.\n /MERGE\n /close\nBye.",
		"Done.\r\n\r/mer\rge\r\n":     "Done.\n /merge\n",
		"```\n/label ~a\n```":         "```\n /label ~a\n```",
		"Run\n/usr/bin/env a/merge":   "Run\n/usr/bin/env a/merge",
	} {
		review := forge.NewReview{Commit: s.pull.HeadCommit, Body: text, Comments: []forge.NewLineComment{{Path: "app.txt", Line: 2, Body: text}}}
		err := errors.Join(s.client.PostComment(ctx, s.item, text), s.client.SetDescription(ctx, 1, text), s.client.Reply(ctx, 1, asked, text), s.client.PostReview(ctx, 1, review))
		if got := must(s.client.PullRequest(ctx, 1)).Body; err != nil || got != want {
			t.Errorf("%q was posted as %q: %v", text, got, err)
		}
	}
}

func TestACommentSoonAfterAnUpdateIsNotMissed(t *testing.T) {
	s := newScene(t)
	poll := func(since time.Time) time.Time { return must(s.client.Updated(t.Context(), since))[0].UpdatedAt }
	first := poll(time.Time{})
	s.owner.Advance(30 * time.Second)
	s.owner.Comment(t, s.item, "GitLab does not count this as an update.")
	second := poll(first.Add(time.Second))
	s.owner.Advance(time.Hour)
	third := poll(second)
	s.owner.Advance(time.Hour)
	if idle := poll(third); !second.After(first) || !idle.Equal(third) {
		t.Errorf("the polls saw updates at %v, %v, %v and %v", first, second, third, idle)
	}
}

func TestAnApprovalIsNeverForALaterCommit(t *testing.T) {
	s := newScene(t)
	expect := func(when string, verdict forge.Verdict, commit string) {
		t.Helper()
		reviews := must(s.client.Reviews(t.Context(), 1))
		if last := reviews[len(reviews)-1]; last.Verdict != verdict || last.Commit != commit {
			t.Errorf("%s: %+v", when, last)
		}
		if slices.ContainsFunc(reviews[:len(reviews)-1], func(earlier forge.Review) bool { return earlier.Verdict == forge.Approved }) {
			t.Errorf("%s, an earlier approval still counts: %+v", when, reviews)
		}
	}
	s.owner.Review(t, 1, forge.Approved, "")
	second := s.owner.Commit(t, "work", map[string]string{"more.txt": "more\n"})
	expect("after a push", forge.Approved, s.pull.HeadCommit)

	s.owner.Advance(10 * time.Second)
	s.owner.Review(t, 1, forge.Approved, "")
	expect("after a second approval", forge.Approved, second)
	s.owner.Do(func(*model.Repo) { s.lab.HidesApprovalTimes = true })
	expect("when only the note's time is known, which is close to the push", forge.Approved, s.pull.HeadCommit)
	s.owner.Advance(2 * time.Minute)
	s.owner.Review(t, 1, forge.Approved, "")
	expect("when that is well after the push", forge.Approved, second)

	s.owner.Do(func(*model.Repo) { s.lab.Revoked[forgetest.Owner] = true })
	s.owner.Comment(t, s.item, "approved this merge request")
	expect("after it was revoked", forge.Commented, second)
}

func TestNotesThatWerePublishedTogetherAreOneReview(t *testing.T) {
	s := newScene(t)
	comment := forge.NewLineComment{Path: "app.txt", Line: 1, Body: "Why?"}
	s.owner.Review(t, 1, forge.Commented, "", comment, comment)
	s.owner.Advance(time.Minute)
	s.owner.Review(t, 1, forge.Commented, "", comment)
	s.lab.Host.As(forgetest.Writer, path).Review(t, 1, forge.Commented, "", comment)
	var got []string
	for _, review := range must(s.client.Reviews(t.Context(), 1)) {
		got = append(got, fmt.Sprint(review.Author, " ", len(review.Comments)))
	}
	if !slices.Equal(got, []string{"alice 2", "alice 1", "wendy 1"}) {
		t.Errorf("got %q", got)
	}
}

func TestAReviewIsPostedWholeOrNotAtAll(t *testing.T) {
	s, ctx := newScene(t), t.Context()
	review := forge.NewReview{Commit: s.pull.HeadCommit, Body: "Findings.", Comments: []forge.NewLineComment{{Path: "app.txt", Line: 9, Body: "A finding."}}}
	if err := s.client.PostReview(ctx, 1, review); err == nil || !strings.Contains(err.Error(), "not in the diff") {
		t.Errorf("a comment outside the diff: %v", err)
	}
	review.Comments[0].Line = 2
	s.lab.AddDraft(forgetest.Bot, path, 1, "A finding.") // as an interrupted try leaves it
	if err := s.client.PostReview(ctx, 1, review); err != nil {
		t.Fatal(err)
	}
	s.lab.AddDraft(forgetest.Bot, path, 1, "A person's own thought.")
	if err := s.client.PostReview(ctx, 1, review); err == nil || !strings.Contains(err.Error(), "pending review") {
		t.Errorf("a review beside a person's draft: %v", err)
	}
	if got := must(s.client.Reviews(ctx, 1)); len(got) != 1 || got[0].Body != "Findings." || len(got[0].Comments) != 1 {
		t.Errorf("the reviews: %+v", got)
	}
}

func TestPipelines(t *testing.T) {
	s, ctx := newScene(t), t.Context()
	expect := func(client forge.Client, commit string, want ...string) []forge.Check {
		t.Helper()
		checks := must(client.Checks(ctx, commit))
		var got []string
		for _, check := range checks {
			got = append(got, fmt.Sprint(check.Name, " ", check.State))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		return checks
	}
	head := s.pull.HeadCommit
	s.owner.AddCheck(model.Check{Commit: head, Name: "flaky", State: forge.CheckFailed, Workflow: gitlabtest.MayFail})
	expect(s.client, head, "flaky passed")
	s.owner.AddCheck(model.Check{Commit: head, State: forge.CheckFailed, Workflow: gitlabtest.Hidden})
	expect(s.client, head, "flaky passed", "pipeline failed")

	second, merge := s.owner.Commit(t, "work", map[string]string{"a": "2"}), strings.Repeat("a", 40)
	expect(s.client, second)
	s.owner.AddCheck(model.Check{Commit: merge, Name: "merged", State: forge.CheckPassed, Workflow: 1})
	s.owner.Do(func(*model.Repo) { s.lab.MergedResults[second] = merge })
	expect(s.client, second, "merged passed")
	expect(s.client, s.owner.Commit(t, "work", map[string]string{"a": "3"}))

	rita := s.lab.Host.As(forgetest.Reader, path)
	reader := must(gitlab.NewClient(rita.Config()))
	fork := must(reader.Fork(ctx))
	built := rita.InFork(fork.Path).FailJob(t, "theirs", "a fork's log")
	must(reader.OpenPullRequest(ctx, forge.NewPullRequest{Head: forge.Branch{Repo: fork.Path, Name: "theirs"}, Base: "main", Title: "From a fork"}))
	if log := must(reader.CheckLog(ctx, expect(reader, built, "test failed")[0])); log != "a fork's log" {
		t.Errorf("the log is %q", log)
	}
}

func TestRebaseNeedsAProjectThatFastForwards(t *testing.T) {
	s := newScene(t)
	if err := s.client.Merge(t.Context(), 1, s.pull.HeadCommit, forge.Rebase); err == nil || !strings.Contains(err.Error(), "fast-forward") {
		t.Error(err)
	}
}

func TestWebhooks(t *testing.T) {
	header := http.Header{"X-Gitlab-Token": {"secret"}}
	issue, pull := forge.Item{Number: 7}, forge.Item{Number: 7, IsPull: true}
	for fields, want := range map[string]forge.Delivery{
		`"object_kind": "issue", "object_attributes": {"id": 301, "iid": 7}`:                                   {Item: issue},
		`"object_kind": "merge_request", "object_attributes": {"id": 99, "iid": 7}`:                            {Item: pull},
		`"object_kind": "note", "object_attributes": {"id": 1}, "issue": {"iid": 7}`:                           {Item: issue},
		`"object_kind": "note", "object_attributes": {"id": 1}, "merge_request": {"iid": 7}`:                   {Item: pull},
		`"object_kind": "pipeline", "object_attributes": {"iid": 3, "sha": "abc"}, "merge_request": null`:      {Commit: "abc"},
		`"object_kind": "pipeline", "object_attributes": {"iid": 3, "sha": "abc"}, "merge_request": {"iid":7}`: {Item: pull, Commit: "abc"},
		`"object_kind": "build", "sha": "abc"`:                                                                 {Commit: "abc"},
		`"object_kind": "push", "after": "abc"`:                                                                {},
	} {
		want.Repo = "group/sub/app"
		got, err := gitlab.ParseWebhook(header, []byte(`{"project": {"path_with_namespace": "group/sub/app"}, `+fields+`}`), "secret")
		if got != want || err != nil {
			t.Errorf("%s: %+v, %v", fields, got, err)
		}
	}
	for secret, sent := range map[string]http.Header{"other": header, "secret": {}, "": {}} {
		if _, err := gitlab.ParseWebhook(sent, []byte("{}"), secret); !errors.Is(err, forge.ErrBadSignature) {
			t.Errorf("%v for the secret %q: %v", sent, secret, err)
		}
	}
}
