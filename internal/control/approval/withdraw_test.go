package approval

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// rig is one run with a human to answer. Its guard is that of the current server.
type rig struct {
	*testing.T
	db    *store.Store
	run   run.Run
	guard *Guard
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t}
	var err error
	r.db, err = store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db"))
	r.check(err)
	t.Cleanup(func() {
		r.guard.Close()
		r.check(r.db.Close())
	})
	r.run.ID, r.run.ChainID, r.run.WorkspaceID, r.run.SpaceID = "run", "run", "w", "s"
	r.run.Status, r.run.Terms.AwaitApprover = run.Running, true
	r.guard = &Guard{DB: r.db, Run: r.run}
	r.check(r.db.Write(t.Context(), func(tx *store.Tx) error {
		return errors.Join(
			tx.PutWorkspace(t.Context(), team.Workspace{ID: "w", Name: "w"}),
			tx.AddSpace(t.Context(), run.Space{ID: "s", WorkspaceID: "w", Name: "s"}),
			tx.PutRule(t.Context(), "s", policy.Rule{Scope: policy.ScopeSpace, Class: policy.NetworkEgress, Effect: policy.Prompt}),
			tx.AddRun(t.Context(), r.run),
		)
	}))
	return r
}

func (r *rig) restart() {
	r.guard.Close()
	r.guard = &Guard{DB: r.db, Run: r.run}
	r.check(r.guard.Resume(r.Context()))
}

// send starts a request, and returns its pending approval, a way to cut it, and its result.
func (r *rig) send(request func(context.Context, *Guard) error) (a run.Approval, cut func(), result <-chan error) {
	ctx, cancel := context.WithCancel(r.Context())
	r.Cleanup(cancel)
	done := make(chan error, 1)
	guard := r.guard
	go func() { done <- request(ctx, guard) }()
	r.check(r.db.Await(ctx, func() (bool, error) {
		pending, err := r.db.PendingApprovals(ctx, r.run.ID)
		if len(pending) > 0 {
			a = pending[0]
		}
		return len(pending) > 0, err
	}, store.ControlTopic(r.run.ChainID)))
	cut = func() {
		cancel()
		r.Logf("the request was cut: %v", <-done)
	}
	return a, cut, done
}

func (r *rig) approve(a run.Approval) error {
	_, err := Settle(r.Context(), r.db, a.ID, "Ann", run.Decision{Grant: true, Answer: "yes"})
	return err
}

// end returns the reasons of the denied actions that the run closes with.
func (r *rig) end() (reasons string) {
	r.check(r.db.Write(r.Context(), func(tx *store.Tx) error {
		closing, err := tx.LockRun(r.Context(), r.run.ID)
		if err != nil {
			return err
		}
		err = WithdrawUnfinished(r.Context(), tx, &closing)
		for _, denied := range closing.DeniedActions {
			reasons += denied.Reason
		}
		return err
	}))
	return reasons
}

func carryOut(request Request) func(context.Context, *Guard) error {
	return func(ctx context.Context, g *Guard) error {
		err := g.Permit(ctx, request)
		if err == nil {
			g.Done(ctx, request)
		}
		return err
	}
}

var requests = map[string]func(context.Context, *Guard) error{
	"push":         carryOut(Request{Key: "push", Class: policy.GitPush, Action: run.Action{Tool: PushTool}}),
	"pull request": carryOut(Request{Key: "tool", Action: run.Action{Kind: run.ActionServer, Tool: "create_pull_request"}}),
	"host": func(ctx context.Context, g *Guard) error {
		return g.Permit(ctx, Request{Key: "host", Final: true, Class: policy.NetworkEgress, Action: run.Action{Tool: "the network"}})
	},
	"question": func(ctx context.Context, g *Guard) error {
		_, err := g.Question(ctx, "Which?", nil)
		return err
	},
}

func forEachRequest(t *testing.T, test func(r *rig, request func(context.Context, *Guard) error)) {
	for name, request := range requests {
		t.Run(name, func(t *testing.T) { test(newRig(t), request) })
	}
}

func TestARequestThatIsServedLeavesNoReport(t *testing.T) {
	forEachRequest(t, func(r *rig, request func(context.Context, *Guard) error) {
		a, _, result := r.send(request)
		r.check(r.guard.withdrawAbandoned(r.Context()))
		r.check(r.approve(a))
		r.check(<-result)
		if reasons := r.end(); reasons != "" {
			r.Errorf("the run reports %q", reasons)
		}
	})
}

func TestALostRequestIsWithdrawnAndCanBeAskedAgain(t *testing.T) {
	forEachRequest(t, func(r *rig, request func(context.Context, *Guard) error) {
		lost, cut, _ := r.send(request)
		cut()
		r.restart()
		r.check(r.guard.withdrawAbandoned(r.Context()))
		if err := r.approve(lost); err == nil || !strings.Contains(err.Error(), "withdrawn") || !strings.Contains(err.Error(), "restart") {
			r.Errorf("approving it gave %v", err)
		}
		again, _, result := r.send(request)
		r.check(r.approve(again))
		r.check(<-result)
		if reasons := r.end(); strings.Count(reasons, "withdrawn") != 1 || strings.Contains(reasons, "Ann") {
			r.Errorf("the run reports %q", reasons)
		}
	})
}

func TestAnApprovalThatNothingUsedIsWithdrawnAtTheEnd(t *testing.T) {
	forEachRequest(t, func(r *rig, request func(context.Context, *Guard) error) {
		a, cut, _ := r.send(request)
		cut()
		r.check(r.approve(a))
		r.restart()
		if reasons := r.end(); !strings.Contains(reasons, "Ann") || !strings.Contains(reasons, "cut off") {
			r.Errorf("the run reports %q", reasons)
		}
		a, err := r.db.Approval(r.Context(), a.ID)
		r.check(err)
		if a.State != run.ApprovalWithdrawn {
			r.Errorf("the approval is %s", a.State)
		}
	})
}

func TestAnApprovalCoversItsRequestWhenThatIsSentAgain(t *testing.T) {
	forEachRequest(t, func(r *rig, request func(context.Context, *Guard) error) {
		a, cut, _ := r.send(request)
		cut()
		r.check(r.approve(a))
		r.restart()
		r.check(request(r.Context(), r.guard))
		if reasons := r.end(); reasons != "" {
			r.Errorf("the run reports %q", reasons)
		}
	})
}
