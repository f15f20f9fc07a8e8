package driver_test

import (
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
)

// answers returns the verdicts that the agent has been sent.
func (r *rig) answers() (answers []adapter.Answer) {
	r.after(0)
	for _, command := range r.shim.commands {
		if command.Answer != nil {
			answers = append(answers, *command.Answer)
		}
	}
	return answers
}

// denied checks that the agent's one call was refused, and why.
func (r *rig) denied(reason string) {
	r.Helper()
	if got := r.answers(); len(got) != 1 || got[0].Allow || !strings.Contains(got[0].Reason, reason) {
		r.Errorf("the answers are %+v, want one denial with %q", got, reason)
	}
	if listed := r.after(0).DeniedActions; len(listed) != 1 {
		r.Errorf("the log's denied actions are %+v", listed)
	}
}

func TestAnApprovalIsDeniedAfterAnHour(t *testing.T) {
	play(t, func(r *rig) {
		r.rule("touch", policy.Prompt)
		r.begin()
		r.call("a", "touch x", 0)
		r.after(time.Hour / 2)
		r.restart(time.Minute)
		r.lives(time.Hour/2-time.Minute-slack, run.Blocked)
		r.lives(2*slack, run.Alive)
		r.denied("nobody answered within an hour")
	})
}

func TestAHumanWhoWasAskedDecidesThoughTheRuleChanges(t *testing.T) {
	play(t, func(r *rig) {
		r.rule("touch", policy.Prompt)
		r.begin()
		r.call("a", "touch x", 0)
		r.rule("touch", policy.Allow)
		pending, err := r.db.PendingApprovals(r.Context(), r.run.ID)
		r.must(err)
		_, err = approval.Settle(r.Context(), r.db, pending[0].ID, "ada", run.Decision{Answer: "not this one"})
		r.must(err)
		r.denied("not this one")
	})
}

func TestEachLoopIsSteeredOnceAcrossRestarts(t *testing.T) {
	play(t, func(r *rig) {
		r.begin()
		for i, command := range strings.Fields("ls ls pwd ls ls ls ls ls pwd pwd pwd") {
			id := strings.Repeat("a", i+1)
			r.call(id, command, 0)
			r.restart(time.Second)
			r.result(id)
		}
		r.lives(0, run.Looping)
		// Besides the answers, the agent got its task and two steers.
		if answers, all := len(r.answers()), len(r.shim.commands); answers != 11 || all != answers+3 {
			r.Errorf("the agent got %d answers among %d commands", answers, all)
		}
	})
}
