//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/gitea/giteatest"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

// labTB lets a row use a kit that was written for tests. The methods that it lacks are not called.
type labTB struct {
	testing.TB
	lab *lab
}

func (labTB) Helper()                           {}
func (labTB) Failed() bool                      { return false }
func (labTB) Fatal(args ...any)                 { check(errors.New(fmt.Sprint(args...))) }
func (labTB) Fatalf(format string, args ...any) { check(fmt.Errorf(format, args...)) }
func (t labTB) Skip(args ...any)                { t.Fatal(args...) }
func (t labTB) Cleanup(cleanup func())          { t.lab.onClose(cleanup) }
func (t labTB) Context() context.Context        { return t.lab.ctx }

// watchedRepo is a repo on a real Gitea that a server watches, through a proxy that counts its requests.
type watchedRepo struct {
	*server
	t    labTB
	repo giteatest.Repo
	// asked gets the time of each run's first model request.
	asked chan time.Time
	// polls and looks count the rounds of the poller and the looks of workflows. The other two count their requests.
	polls, looks, pollRequests, lookRequests atomic.Int64
}

var (
	// pollPath matches the requests of a poll, which reads the base branch once. lookPath is read once in each look.
	pollPath = regexp.MustCompile(`/(issues|pulls|branches/main)$`)
	lookPath = regexp.MustCompile(`/pulls/\d+$`)
)

func newWatchedRepo(l *lab, pollInterval string) *watchedRepo {
	w := &watchedRepo{t: labTB{lab: l}, asked: make(chan time.Time, 1000)}
	gitea := giteatest.New(w.t)
	alice, bot := gitea.AddUser(w.t, "alice"), gitea.AddUser(w.t, "bot")
	w.repo = alice.CreateRepo(w.t, "app", giteatest.Private, nil)
	w.repo.AddCollaborator(w.t, bot, giteatest.Write)

	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(gitea.URL)))
	counting := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.HasSuffix(path, "/branches/main"):
			w.polls.Add(1)
		case lookPath.MatchString(path):
			w.looks.Add(1)
		}
		if pollPath.MatchString(r.URL.Path) {
			w.pollRequests.Add(1)
		} else {
			w.lookRequests.Add(1)
		}
		proxy.ServeHTTP(out, r)
	}))
	l.onClose(counting.Close)

	model := says(scripted.Step{Shell: "echo work > $DISPATCH_RUN_ID"})
	w.server = l.serve(l.bin, l.dir, http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.asked <- time.Now()
		model.ServeHTTP(out, r)
	}))
	w.stop()
	w.env = append(w.env, "DISPATCH_FORGE_POLL="+pollInterval)
	w.start()
	for _, stored := range []credential.Credential{
		{Name: "gitea", Provider: credential.Gitea, Key: bot.Token, BaseURL: counting.URL},
		{Name: "model", Provider: run.Anthropic, Key: modelKey, BaseURL: w.modelURL},
	} {
		must(client.Post[credential.Credential](l.ctx, w.api, "credentials", stored))
	}
	watch := must(client.Post[api.NewWatch](l.ctx, w.api, "watches", pull.WatchSettings{Repo: counting.URL + "/" + w.repo.Path}))
	announced, _ := w.api.Home.Server()
	w.repo.AddWebhook(w.t, announced.URL+watch.WebhookPath, watch.WebhookSecret)
	return w
}

// awaitPulls waits until there are that many pull requests, each with one of the statuses, and returns them.
// One that CI has not reported on is checking at first, and ready after a while.
func (w *watchedRepo) awaitPulls(count int, statuses ...pull.Status) []pull.PullRequest {
	for {
		all := must(client.Get[[]pull.PullRequest](w.ctx, w.api, "pull-requests"))
		if len(all) == count && !slices.ContainsFunc(all, func(p pull.PullRequest) bool { return !slices.Contains(statuses, p.Status) }) {
			return all
		}
		w.sleep(200 * time.Millisecond)
	}
}

// labelToAgent measures the time from a label on an issue to the agent's first model request, with a webhook.
// The baseline is Gitea's own time to take a label and deliver its webhook.
func labelToAgent(l *lab) []result {
	w := newWatchedRepo(l, "30s")
	delivered := make(chan time.Time, 1000)
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { delivered <- time.Now() }))
	l.onClose(receiver.Close)
	w.repo.AddWebhook(w.t, receiver.URL, "secret")
	var ours, baseline []time.Duration
	for round := range 8 {
		issue := w.repo.OpenIssue(w.t, "A task", task)
		l.sleep(2 * time.Second)
		for len(w.asked) > 0 {
			<-w.asked
		}
		for len(delivered) > 0 {
			<-delivered
		}
		began := time.Now()
		w.repo.Label(w.t, issue, pull.DefaultLabel)
		w.awaitPulls(round+1, pull.Checking, pull.Ready)
		if round > 0 { // The first makes the repo's mirror.
			ours = append(ours, (<-w.asked).Sub(began))
			baseline = append(baseline, (<-delivered).Sub(began))
		}
	}
	measured := compare("a label on Gitea to the first model request, against its webhook alone", ours, baseline, 0)
	measured.target = ""
	measured.verdict = ""
	return []result{measured}
}

// idlePullRequests counts the requests to the forge for 100 pull requests that wait for a review. An hour has 120 polls,
// and a sixth of the workflows' own looks. So it counts the requests of some polls and looks, and works the hour out from those.
func idlePullRequests(l *lab) []result {
	const pulls, pollsAnHour, hoursBetweenLooks = 100, 120, 6
	w := newWatchedRepo(l, "1s")
	for range pulls {
		w.repo.Label(w.t, w.repo.OpenIssue(w.t, "A task", task), pull.DefaultLabel)
	}
	for _, p := range w.awaitPulls(pulls, pull.Checking, pull.Ready) {
		w.repo.SetStatus(w.t, p.Head, "test", forge.CheckPassed, "")
	}
	w.awaitPulls(pulls, pull.Ready)
	l.sleep(10 * time.Second)

	for _, count := range []*atomic.Int64{&w.polls, &w.looks, &w.pollRequests, &w.lookRequests} {
		count.Store(0)
	}
	modelCalls := len(w.asked)
	l.sleep(40 * time.Second)
	perPoll := float64(w.pollRequests.Load()) / float64(w.polls.Load())
	perLook := float64(w.lookRequests.Load()) / float64(w.looks.Load())
	return []result{{
		measure: "forge requests in an idle hour, 100 pull requests",
		ours: fmt.Sprintf("%.0f (%.1f a poll, %.1f a look), and %d model calls",
			pollsAnHour*perPoll+pulls*perLook/hoursBetweenLooks, perPoll, perLook, len(w.asked)-modelCalls),
	}}
}
