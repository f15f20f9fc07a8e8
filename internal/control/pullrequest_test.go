package control

import (
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/control/pullrequests"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// pullRig is a rig with the service of pull requests.
type pullRig struct {
	rig
	pulls *pullrequests.Service
}

func newPullRig(t *testing.T) pullRig {
	r := newTeam(t)
	return pullRig{r, pullrequests.New(r.Service)}
}

// doneIn returns a run that has ended in a space.
func (r pullRig) doneIn(space string) run.Run {
	must(r.Send(r.t.Context(), run.Request{Space: space, Prompt: "Work"}, ada, false))
	return r.finish(r.open()[0].ID, nil)
}

func pullDraft(id string, number int) pull.Record {
	return pull.Record{UserID: run.Owner, Tree: "app", PullRequest: pull.PullRequest{ID: id, Number: number, Upstream: "https://forge.test/acme/app.git"}}
}

func TestAnAgentCannotGrantPushesToABranchThatItNamed(t *testing.T) {
	t.Parallel()
	r := newPullRig(t)
	work := r.doneIn("here")
	named := pullDraft("named", 7)
	named.Adopted = true
	must(r.pulls.Track(t.Context(), named, work, ada))

	again := pullDraft("again", 0)
	again.Granted = true
	again.AskedByAgent = true
	if p := must(r.pulls.Track(t.Context(), again, work, ada)); p.ID != named.ID || p.Granted {
		t.Errorf("the agent's second request gives %s, granted: %t", p.ID, p.Granted)
	}
	again.AskedByAgent = false
	if !must(r.pulls.Track(t.Context(), again, work, ada)).Granted {
		t.Error("a person's request grants nothing")
	}
}

func TestOneSpaceAtATimeLooksAfterAPullRequest(t *testing.T) {
	t.Parallel()
	r := newPullRig(t)
	first := must(r.pulls.Track(t.Context(), pullDraft("first", 7), r.doneIn("here"), ada))
	other := r.doneIn("there")
	_, err := r.pulls.Track(t.Context(), pullDraft("second", 7), other, ada)
	r.refused(err, "dispatch pr stop")

	must(r.pulls.Stop(t.Context(), first, "ada"))
	must(r.pulls.Track(t.Context(), pullDraft("second", 7), other, ada))
	_, err = r.pulls.Resume(t.Context(), first, pull.Terms{}, ada)
	r.refused(err, "dispatch pr stop")
}

func TestAMemberCannotRaiseWhatTheOwnerPaysForAPullRequest(t *testing.T) {
	t.Parallel()
	r := newPullRig(t)
	work := r.doneIn("here")
	work.ActingUserID = "bob"
	bob := runs.Caller{Name: "bob", UserID: "bob"}
	owner := ada
	owner.Keys = credential.Set{{Provider: run.Anthropic, Key: "the owner's"}}
	draft := pullDraft("paid", 7)
	draft.WatchID = "watch"
	p := must(r.pulls.Track(t.Context(), draft, work, owner))
	if must(r.DB.CallerKey(t.Context(), p.ID)) == "" {
		t.Fatal("the owner's keys were not kept")
	}

	draft.UserID = bob.UserID
	must(r.pulls.Track(t.Context(), draft, work, bob))
	if must(r.DB.CallerKey(t.Context(), p.ID)) != "" {
		t.Error("the rounds that a member asked for have the owner's keys")
	}
	draft.BudgetCents = 1_000_000
	_, err := r.pulls.Track(t.Context(), draft, work, bob)
	r.refused(err, "only the server's owner")
}

func TestAWatchsEventGoesToExactlyOneTask(t *testing.T) {
	t.Parallel()
	r := newPullRig(t)
	ctx := t.Context()
	watch := pull.Watch{ID: "watch", WorkspaceID: r.doneIn("here").WorkspaceID}
	_, _, err := r.pulls.PutWatch(ctx, watch, time.Now(), nil)
	r.check(err)
	// begins reports whether an event starts a task: a review of that pull request, or else work on the issue 1.
	begins := func(event string, reviewed int) bool {
		draft := pullDraft(event, reviewed)
		draft.WorkspaceID = watch.WorkspaceID
		draft.WatchID = watch.ID
		draft.Round = &pull.Round{}
		draft.Review = reviewed != 0
		if !draft.Review {
			draft.Issue = 1
		}
		r.check(r.pulls.Begin(ctx, pullrequests.Task{Draft: draft, Request: run.Request{Prompt: "Work"}, Caller: ada, Event: event}))
		_, err := store.PullRequests.Get(ctx, r.DB.Reader, event)
		return err == nil
	}

	begins("label", 0)
	stale := must(r.pulls.Get(ctx, "label"))
	if begins("mention", 0) || r.pulls.SetStatus(ctx, &stale, pull.Done, "") == nil {
		t.Error("a mention started a second task, or its own could end without reading it")
	}
	task := must(r.pulls.Get(ctx, "label"))
	r.check(r.pulls.Update(ctx, &task, func(p *pull.Record) { p.Handled = []string{"answered"} }))
	r.check(r.pulls.SetStatus(ctx, &task, pull.Done, ""))
	if begins("answered", 0) || !begins("later", 0) {
		t.Error("after its task has ended, only a comment which that has not answered may start another")
	}

	begins("review", 7)
	review := must(r.pulls.Get(ctx, "review"))
	r.check(r.pulls.SetStatus(ctx, &review, pull.Stuck, ""))
	if !begins("review again", 7) || begins("and again", 7) || must(r.pulls.Get(ctx, "review")).Status != pull.Stopped {
		t.Error("a request must replace a review that is stuck, and no other")
	}
}
