package approval

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

var (
	pushCall    = run.Action{Kind: run.ActionShell, Tool: "bash", Command: "git push origin main"}
	pushRequest = Request{Key: "push", Class: policy.GitPush, Action: run.Action{Tool: PushTool}}
)

func (r *rig) write(change func(*store.Tx) error) {
	r.Helper()
	r.check(r.db.Write(r.Context(), change))
}

// update changes the stored run, and the guard's copy of it.
func (r *rig) update(change func(*run.Run)) {
	r.Helper()
	updated, err := r.db.UpdateRun(r.Context(), r.run.ID, change)
	r.check(err)
	r.run = updated
	r.guard.Run = updated
}

// unattend makes the run one that waits for approvals only while somebody is connected.
func (r *rig) unattend() {
	r.update(func(stored *run.Run) {
		stored.Terms.AwaitApprover = false
		stored.ActingUserID = "bob"
	})
}

func (r *rig) rule(class policy.Class, effect policy.Effect) {
	r.write(func(tx *store.Tx) error {
		return tx.PutRule(r.Context(), r.run.SpaceID, policy.Rule{Scope: policy.ScopeSpace, Class: class, Effect: effect})
	})
}

func (r *rig) ask(runID string) run.Approval {
	r.Helper()
	a, err := Ask(r.Context(), r.db, runID, "key", run.Approval{Action: &pushCall, Text: "May it?"})
	r.check(err)
	return a
}

func (r *rig) deny(a run.Approval) {
	r.Helper()
	_, err := Settle(r.Context(), r.db, a.ID, "Ann", run.Decision{Answer: "not today"})
	r.check(err)
}

func (r *rig) pending() []run.Approval {
	r.Helper()
	pending, err := r.db.PendingApprovals(r.Context(), r.run.ID)
	r.check(err)
	return pending
}

func (r *rig) wantJudged(key string, want policy.Effect) {
	r.Helper()
	got, _, err := r.guard.Judge(r.Context(), key, pushCall)
	r.check(err)
	if got != want {
		r.Fatalf("the call %s is judged %q, want %q", key, got, want)
	}
}

func (r *rig) wantError(err error, text string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		r.Errorf("got the error %v, want one with %q", err, text)
	}
}

func (r *rig) wantEventCodes(runID string, want ...string) {
	r.Helper()
	var got []string
	r.check(r.db.EachEvent(r.Context(), runID, func(e run.Event) { got = append(got, e.Code) }))
	if diff := cmp.Diff(want, got); diff != "" {
		r.Errorf("the events of %s (-want +got):\n%s", runID, diff)
	}
}

func TestAnApprovalIsOnlyOpenedIfSomebodyCanAnswer(t *testing.T) {
	for name, test := range map[string]struct {
		lease string
		lasts time.Duration
		want  run.ApprovalState
	}{
		"the chain's follower":     {"run", time.Minute, run.ApprovalPending},
		"the owner":                {RunsOf(run.Owner), time.Minute, run.ApprovalPending},
		"the acting user":          {RunsOf("bob"), time.Minute, run.ApprovalPending},
		"another member":           {RunsOf("eve"), time.Minute, run.ApprovalDenied},
		"another chain's follower": {"other", time.Minute, run.ApprovalDenied},
		"a follower who has gone":  {"run", -time.Minute, run.ApprovalDenied},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.unattend()
			r.write(func(tx *store.Tx) error {
				return tx.LeaseApprover(t.Context(), "lease", test.lease, time.Now().Add(test.lasts))
			})
			if got := r.ask(r.run.ID).State; got != test.want {
				t.Errorf("the approval is %s, want %s", got, test.want)
			}
		})
	}
}

func TestTheFirstDecisionStands(t *testing.T) {
	r := newRig(t)
	a := r.ask(r.run.ID)
	if again := r.ask(r.run.ID); again.ID != a.ID {
		t.Errorf("asking again opened %s beside %s", again.ID, a.ID)
	}
	r.deny(a)
	r.wantError(r.approve(a), "already denied by Ann")
	if got := r.ask(r.run.ID).State; got != run.ApprovalDenied {
		t.Errorf("the approval is %s, want denied", got)
	}
	r.wantEventCodes(r.run.ID, run.CodeApprovalAsked, run.CodeApprovalSettled)
}

func TestAQuestionNeedsAnAnswer(t *testing.T) {
	r := newRig(t)
	var answered run.Approval
	a, _, result := r.send(func(ctx context.Context, g *Guard) (err error) {
		answered, err = g.Question(ctx, "Which?", nil)
		return err
	})
	_, err := Settle(t.Context(), r.db, a.ID, "Ann", run.Decision{Grant: true})
	r.wantError(err, "that is a question")
	r.check(r.approve(a))
	r.check(<-result)
	if answered.Answer != "yes" {
		t.Errorf("the agent got the answer %q, want yes", answered.Answer)
	}
}

func TestAnApprovalExpiresAsADenial(t *testing.T) {
	r := newRig(t)
	a := r.ask(r.run.ID)
	for _, test := range []struct {
		due  time.Time
		want run.ApprovalState
	}{
		{a.ExpiresAt.Add(-time.Second), run.ApprovalPending},
		{a.ExpiresAt, run.ApprovalDenied},
	} {
		r.write(func(tx *store.Tx) error { return Expire(t.Context(), tx, r.run, test.due, "too late") })
		if got := r.ask(r.run.ID).State; got != test.want {
			t.Errorf("%s before it is due, the approval is %s, want %s", a.ExpiresAt.Sub(test.due), got, test.want)
		}
	}
}

func TestASubagentAsksThoseWhoFollowTheTopRun(t *testing.T) {
	r := newRig(t)
	r.unattend()
	subagent := r.run
	subagent.ID = "subagent"
	subagent.ChainID = "subagent"
	subagent.Terms.Ancestors = []string{r.run.ID}
	r.write(func(tx *store.Tx) error {
		return errors.Join(tx.AddRun(t.Context(), subagent), tx.LeaseApprover(t.Context(), "lease", r.run.ChainID, time.Now().Add(time.Minute)))
	})
	r.ask(subagent.ID)
	r.wantEventCodes(subagent.ID, run.CodeApprovalAsked)
	r.wantEventCodes(r.run.ID, run.CodeApprovalAsked)
}

func TestAPersonsAnswerOutranksALaterRule(t *testing.T) {
	r := newRig(t)
	r.wantJudged("first", policy.Prompt)
	r.rule(policy.GitPush, policy.Allow)
	r.wantJudged("first", policy.Prompt)
	r.deny(r.pending()[0])
	r.wantJudged("first", policy.Deny)
	r.wantJudged("second", policy.Allow)
}

func TestTheDriverLeavesAnEnforcedClassToTheGateway(t *testing.T) {
	r := newRig(t)
	r.guard.Enforced = []policy.Class{policy.NetworkEgress, policy.GitPush}
	r.wantJudged("attended", policy.Allow)
	r.unattend()
	r.wantJudged("unattended", policy.Deny)
}

func TestAnApprovedCommandCoversOneOrdinaryPush(t *testing.T) {
	forced := pushRequest
	forced.Drastic = true
	for name, test := range map[string]struct {
		requests []Request
		want     []bool
	}{
		"two pushes":    {[]Request{pushRequest, pushRequest}, []bool{true, false}},
		"a forced push": {[]Request{forced}, []bool{false}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.wantJudged("call", policy.Prompt)
			r.check(r.approve(r.pending()[0]))
			r.wantJudged("call", policy.Allow)

			// With nobody left to ask, a request that needs an approval of its own is refused at once.
			r.unattend()
			var permitted []bool
			for _, request := range test.requests {
				permitted = append(permitted, r.guard.Permit(t.Context(), request) == nil)
			}
			if diff := cmp.Diff(test.want, permitted); diff != "" {
				t.Errorf("permitted (-want +got):\n%s", diff)
			}
		})
	}
}

func TestADeniedRequestIsAskedAgainUnlessItIsFinal(t *testing.T) {
	r := newRig(t)
	first, _, result := r.send(requests["host"])
	r.deny(first)
	r.wantError(<-result, "not today")
	r.wantError(requests["host"](t.Context(), r.guard), "not today")

	first, _, result = r.send(requests["push"])
	r.deny(first)
	r.wantError(<-result, "not today")
	second, _, result := r.send(requests["push"])
	r.check(r.approve(second))
	r.check(<-result)
}

func TestARepeatedRefusalIsLoggedOnce(t *testing.T) {
	r := newRig(t)
	r.rule(policy.GitPush, policy.Deny)
	for range 3 {
		if err := r.guard.Permit(t.Context(), pushRequest); err == nil {
			t.Fatal("a denied push was permitted")
		}
	}
	r.wantEventCodes(r.run.ID, run.CodeGuard)
}

func TestNothingIsPermittedOnALostHost(t *testing.T) {
	r := newRig(t)
	r.rule(policy.GitPush, policy.Allow)
	r.check(r.guard.Permit(t.Context(), pushRequest))
	r.update(func(stored *run.Run) { stored.LoseHost("a") })
	r.wantError(r.guard.Permit(t.Context(), pushRequest), "the run has ended")
}

func TestTheTranscriptShowsWhatWasDecided(t *testing.T) {
	for want, a := range map[string]run.Approval{
		"answered by Ann: Blue":            {State: run.ApprovalGranted, Answer: "Blue"},
		"declined by Ann: Ask Bob":         {State: run.ApprovalDenied, Answer: "Ask Bob"},
		"declined by Ann: no reason given": {State: run.ApprovalDenied},
	} {
		a.Text = "Which colour?"
		a.DecidedBy = "Ann"
		if got := describeDecision(a); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
