package forgetest

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/dispatch/dispatch/internal/forge"
)

func checks(s *scene) {
	ctx := s.Context()
	commit := must(s.client.BranchHead(ctx, "main"))(s)
	same(s, "the checks before there are any", must(s.client.Checks(ctx, commit))(s), nil)
	s.owner.SetStatus(s, commit, "build", forge.CheckPending, "Queued")
	s.owner.SetStatus(s, commit, "lint", forge.CheckFailed, "2 problems")
	failed := must(s.client.Checks(ctx, commit))(s)
	same(s, "the checks", failed, []forge.Check{{Name: "build", State: forge.CheckPending, Summary: "Queued"}, {Name: "lint", State: forge.CheckFailed, Summary: "2 problems"}}, "ID")

	s.owner.SetStatus(s, commit, "lint", forge.CheckPassed, "Clean")
	rerun := must(s.client.Checks(ctx, commit))(s)
	same(s, "the checks after a rerun", rerun, []forge.Check{failed[0], {Name: "lint", State: forge.CheckPassed, Summary: "Clean"}}, "ID")
	if s.Failed() {
		return
	}
	distinct(s, append(rerun, failed[1]), func(check forge.Check) string { return check.ID })

	// Whoever sets a status chooses its address.
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { s.Error("the client followed a check's address") }))
	defer elsewhere.Close()
	failed[1].URL = elsewhere.URL + "/" + s.path + "/actions/runs/1/jobs/0"
	same(s, "an outside service's log", must(s.client.CheckLog(ctx, failed[1]))(s), "")

	built := s.owner.FailJob(s, "work", "compiling\n--- FAIL: TestCount\n")
	jobs := must(s.client.Checks(ctx, built))(s)
	if len(jobs) != 1 || jobs[0].State != forge.CheckFailed || !strings.HasPrefix(jobs[0].URL, "http") {
		s.Fatalf("the failed job: %+v", jobs)
	}
	if log := must(s.client.CheckLog(ctx, jobs[0]))(s); !strings.Contains(log, "compiling\n") || !strings.HasSuffix(log, "--- FAIL: TestCount\n") {
		s.Errorf("the job's log: %q", log)
	}
}

func webhooks(s *scene) {
	const secret = "a secret"
	var mu sync.Mutex
	var deliveries []forge.Delivery
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		delivery, err := s.forge.ParseWebhook(r.Header, body, secret)
		if err != nil {
			s.Errorf("a webhook: %v", err)
		}
		for _, wrong := range []string{"", "another secret"} {
			if _, err := s.forge.ParseWebhook(r.Header, body, wrong); !errors.Is(err, forge.ErrBadSignature) {
				s.Errorf("a webhook with the secret %q: %v", wrong, err)
			}
		}
		if _, err := s.forge.ParseWebhook(http.Header{}, body, ""); !errors.Is(err, forge.ErrBadSignature) {
			s.Errorf("a webhook with no signature and no secret: %v", err)
		}
		mu.Lock()
		defer mu.Unlock()
		deliveries = append(deliveries, delivery)
	}))
	defer receiver.Close()
	s.owner.(WebhookAdder).AddWebhook(s, receiver.URL, secret)
	// delivered waits for a delivery, and takes it off the list.
	delivered := func(what string, want forge.Delivery) {
		s.Helper()
		want.Repo = s.path
		s.eventually("a webhook tells of "+what, func() bool {
			mu.Lock()
			defer mu.Unlock()
			i := slices.Index(deliveries, want)
			if i >= 0 {
				deliveries = slices.Delete(deliveries, i, i+1)
			}
			return i >= 0
		})
	}

	item := forge.Item{Number: s.owner.OpenIssue(s, "An issue", "")}
	delivered("an issue", forge.Delivery{Item: item})
	s.owner.Label(s, item, "dispatch")
	delivered("a label", forge.Delivery{Item: item})
	s.owner.Comment(s, item, "A comment.")
	delivered("a comment", forge.Delivery{Item: item})
	pull := s.openPull()
	delivered("a push", forge.Delivery{})
	delivered("a pull request", forge.Delivery{Item: pullItem(pull)})
	s.owner.Comment(s, pullItem(pull), "A comment.")
	delivered("a comment on it", forge.Delivery{Item: pullItem(pull)})
	s.owner.Review(s, pull.Number, forge.Approved, "")
	delivered("an approval", forge.Delivery{Item: pullItem(pull)})
	s.owner.SetStatus(s, pull.HeadCommit, "build", forge.CheckFailed, "")
	delivered("a status", forge.Delivery{Commit: pull.HeadCommit})
}
