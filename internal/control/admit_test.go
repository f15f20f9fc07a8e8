package control

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/core/run"
)

// metered accepts a run as its workflow would, and returns it with its ledger.
func (r rig) metered(request run.Request) (run.Run, *ledger.Ledger) {
	request.Prompt = "Work"
	id := must(r.Accept(r.t.Context(), request, ada)).ID
	r.check(r.ResolveCredential(r.t.Context(), id))
	return r.run(id), ledger.New(r.t.Context(), r.DB, r.run(id))
}

func (r rig) admit(l *ledger.Ledger, runID string) error {
	_, err := l.Admit(r.t.Context(), r.run(runID).LimitIDs(), true)
	return err
}

// heldBack starts a call of Admit, and returns once that waits for something with the given words.
func (r rig) heldBack(l *ledger.Ledger, id, words string) <-chan error {
	admitted := make(chan error, 1)
	go func() { admitted <- r.admit(l, id) }()
	for !strings.Contains(l.WaitingFor(), words) {
		select {
		case err := <-admitted:
			r.t.Fatalf("the call did not wait for %s: %v", words, err)
		case <-time.After(time.Millisecond):
		}
	}
	return admitted
}

func TestAModelCallWaitsForAResume(t *testing.T) {
	r := newRig(t, sqlite(t))
	paused, l := r.metered(run.Request{})
	must(r.Pause(t.Context(), paused, "ada"))
	admitted := r.heldBack(l, paused.ID, "a resume")
	must(r.Resume(t.Context(), paused))
	r.check(<-admitted)
	if reason := l.WaitingFor(); reason != "" {
		t.Errorf("the ledger still waits for %s", reason)
	}
}

func TestAStopRefusesAModelCallThatWaitsForARateLimit(t *testing.T) {
	r := newRig(t, sqlite(t))
	_, first := r.metered(run.Request{})
	other, second := r.metered(run.Request{})
	r.check(first.Limited(t.Context(), other.CredentialID, time.Now().Add(5*time.Minute)))
	admitted := r.heldBack(second, other.ID, "rate limit")
	must(r.Stop(t.Context(), other, "ada"))
	if err := <-admitted; err == nil || !strings.Contains(err.Error(), "stopped") {
		t.Errorf("got %v, want a refusal that names the stop", err)
	}
}

func TestALongRateLimitEndsTheAttempt(t *testing.T) {
	r := newRig(t, sqlite(t))
	limited, l := r.metered(run.Request{})
	reset := time.Now().Add(time.Hour)
	r.check(l.Limited(t.Context(), limited.CredentialID, reset))
	failure, refused := errors.AsType[*run.Failure](r.admit(l, limited.ID))
	if !refused || failure.RetryAt.Sub(reset).Abs() > time.Second {
		t.Fatalf("got %+v, want a failure to retry at %v", failure, reset)
	}
	if r.run(limited.ID).Cutoff == nil {
		t.Error("the run was not cut off")
	}
}

func TestASpentBudgetRefusesTheNextCall(t *testing.T) {
	r := newRig(t, sqlite(t))
	budgeted, l := r.metered(run.Request{BudgetCents: 1})
	r.book(budgeted, "below", run.MicrosPerCent-1, true)
	r.check(r.admit(l, budgeted.ID))
	r.book(budgeted, "reaching", 1, true)
	if failure, refused := errors.AsType[*run.Failure](r.admit(l, budgeted.ID)); !refused || failure.Family != run.BudgetExceeded {
		t.Errorf("got %+v, want budgetExceeded", failure)
	}
}
