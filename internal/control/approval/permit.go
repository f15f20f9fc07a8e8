package approval

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Request is an action that has reached the gateway, and waits there for permission.
type Request struct {
	// Key is the same each time the agent sends the same action, so that a person is not asked about it twice.
	Key string
	// Final makes a person's denial hold for the rest of the run. Otherwise the next try asks again.
	Final  bool
	Action run.Action
	// Class, if it is set, is judged in place of the action. Action then only describes the request to people.
	Class policy.Class
	// Drastic is set for an action that the approval of its command line does not cover, such as a push that turns
	// out to be forced.
	Drastic bool
}

// Permit decides on a request for the gateway, and waits for a person's answer if one is needed. It returns nil if
// the action may happen. Otherwise it returns the reason as an error for the agent, and adds it to the run's log.
//
// Unless the request is Final, call Done once the action has happened.
func (g *Guard) Permit(ctx context.Context, request Request) error {
	place, err := g.policyContext(ctx, request.Action)
	if err != nil {
		return err
	}
	// The agent of a run that has moved to another host may still be alive on this one.
	r, err := g.DB.Run(ctx, g.Run.ID)
	if err != nil {
		return err
	}
	if !r.May(run.OpActOnHost) {
		return errors.New("the run has ended")
	}

	decision := policy.Decide(place, request.Action)
	if request.Class != "" {
		decision = policy.DecideClass(place, request.Class)
	}
	switch g.asRecorded(decision, request.Action).Effect {
	case policy.Allow:
		return nil
	case policy.Prompt:
		return g.askToPermit(ctx, request, decision.Reason())
	default:
		return g.refuse(ctx, request.Action, decision.Reason())
	}
}

// askToPermit asks a person about a request, unless they have just approved the tool call that made it.
func (g *Guard) askToPermit(ctx context.Context, request Request, reason string) error {
	alreadyApproved := g.useApprovedClass(request.Class)
	if alreadyApproved && !request.Drastic {
		return nil
	}
	a, err := g.awaitAnswer(ctx, request, run.Approval{Action: &request.Action, Text: reason})
	if err != nil {
		return err
	}
	if a.State != run.ApprovalGranted {
		return g.refuse(ctx, request.Action, a.Refusal())
	}
	return nil
}

// refuse adds a denied action to the run's log, and returns the error for the agent.
func (g *Guard) refuse(ctx context.Context, action run.Action, reason string) error {
	denied := run.Denied(action, reason)
	logErr := g.DB.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, g.Run.ID)
		if err != nil {
			return err
		}
		if r.Closed() {
			return nil
		}
		if added := addRefusal(&r, denied); !added {
			return nil
		}
		if err := tx.PutRun(ctx, r); err != nil {
			return err
		}
		return tx.Append(ctx, r.ID, denied.Event())
	})
	return errors.Join(errors.New(reason), logErr)
}

// addRefusal lists a denied action in a run, and reports whether it did. It skips one that is listed already,
// because a package manager may ask a thousand times for what was refused once.
func addRefusal(r *run.Run, denied run.DeniedAction) bool {
	if len(r.Refusals) >= run.MaxDenied || slices.Contains(r.Refusals, denied) {
		return false
	}
	r.Refusals = append(r.Refusals, denied)
	r.DeniedActions = append(r.DeniedActions, denied)
	return true
}

// Question puts the agent's question to a person, and returns once it has been answered, declined or has expired.
func (g *Guard) Question(ctx context.Context, text string, options []string) (run.Approval, error) {
	return g.awaitAnswer(ctx, Request{Key: "question " + text, Final: true}, run.Approval{Text: text, Options: options})
}

// awaitAnswer opens an approval for a request, unless the request has one already, and waits until it is decided.
func (g *Guard) awaitAnswer(ctx context.Context, request Request, question run.Approval) (run.Approval, error) {
	key, err := g.currentKey(ctx, request)
	if err != nil {
		return run.Approval{}, err
	}
	stopWaiting := g.countAsWaiting(idOf(g.Run.ID, key))
	defer stopWaiting()

	var a run.Approval
	decided := func() (bool, error) {
		a, err = open(ctx, g.DB, g.Run.ID, key, question, true)
		if err != nil {
			return false, err
		}
		return a.State != run.ApprovalPending, nil
	}
	if err := g.DB.Await(ctx, decided, store.ControlTopic(g.Run.ChainID)); err != nil {
		// The request is lost. Its approval stays open for a while, in case the agent sends the request again.
		g.scheduleWithdrawal()
		return a, err
	}
	if a.State == run.ApprovalGranted && !request.Final {
		// The approval stays unfinished until the caller reports, with Done, that the action has happened.
		return a, nil
	}
	return a, g.markFinished(ctx, a.ID)
}

// currentKey returns the key of the approval that belongs to a request now. A request whose approval was withdrawn
// is asked about again, and so is one that was denied, unless it is Final. Each new key is derived from the approval
// before it, so that any server arrives at the same one.
func (g *Guard) currentKey(ctx context.Context, request Request) (string, error) {
	key := request.Key
	for {
		earlier, err := g.DB.Approval(ctx, idOf(g.Run.ID, key))
		if errors.Is(err, store.ErrNotFound) {
			return key, nil
		}
		if err != nil {
			return "", fmt.Errorf("look for an earlier approval: %w", err)
		}
		askAgain := earlier.State == run.ApprovalWithdrawn || (earlier.State == run.ApprovalDenied && !request.Final)
		if !askAgain {
			return key, nil
		}
		key = "after " + earlier.ID
	}
}

// Done records that a permitted request has been carried out.
func (g *Guard) Done(ctx context.Context, request Request) {
	// The agent may hang up as soon as it has its answer, which must not cancel this write.
	if err := g.markRequestFinished(context.WithoutCancel(ctx), request); err != nil {
		slog.Warn("an approved action was carried out, but the run's log may say that it was not", "run", g.Run.ID, "error", err)
	}
}

func (g *Guard) markRequestFinished(ctx context.Context, request Request) error {
	r, err := g.DB.Run(ctx, g.Run.ID)
	if err != nil {
		return err
	}
	// Most requests are allowed without asking anybody.
	if len(r.Unfinished) == 0 {
		return nil
	}
	key, err := g.currentKey(ctx, request)
	if err != nil {
		return err
	}
	return g.markFinished(ctx, idOf(r.ID, key))
}
