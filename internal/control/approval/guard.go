package approval

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Guard is one run's policy, for both layers that see an action: the driver, which reads a tool call,
// and the gateway, which sees what that call really does. It has one action ask once.
type Guard struct {
	DB  *store.Store
	Run run.Run
	// Place is the run's, without the rules, which are read anew for each decision.
	Place policy.Context
	// Enforced are the classes that can only happen through the gateway.
	Enforced []policy.Class

	mu sync.Mutex
	// covered are the classes of the tool call under way, if a human approved it.
	covered []policy.Class
	// waiting counts the requests that wait for each approval, and withdrawal is the timer for those that have none.
	waiting    map[string]int
	withdrawal *time.Timer
	closed     bool
}

func (g *Guard) context(ctx context.Context, action run.Action) (place policy.Context, err error) {
	if place = g.Place; action.Kind == run.ActionServer && slices.Contains(g.Run.RequiredTools(), action.Tool) {
		place.Required = action.Tool
	}
	place.Rules, err = g.DB.Rules(ctx, g.Run.WorkspaceID, g.Run.AgentID, g.Run.SpaceID)
	return place, err
}

// Judge settles a tool call, with the reason for a denial. Prompt means that a human has been asked: call again
// with the same key. Once a human has been asked, their answer decides, whatever has become of the rules.
func (g *Guard) Judge(ctx context.Context, key string, action run.Action) (effect policy.Effect, reason string, err error) {
	decision, err := g.decide(ctx, action)
	if err != nil {
		return "", "", err
	}
	a, err := g.DB.Approval(ctx, idOf(g.Run.ID, key))
	if errors.Is(err, store.ErrNotFound) {
		if decision.Effect != policy.Prompt {
			g.cover(nil)
			return decision.Effect, decision.Reason(), nil
		}
		a, err = Ask(ctx, g.DB, g.Run.ID, key, run.Approval{Action: &action, Text: decision.Reason()})
	}
	switch {
	case err != nil || a.State == run.ApprovalPending:
		return policy.Prompt, "", err
	case a.State == run.ApprovalGranted:
		g.cover(decision.Classes)
		return policy.Allow, "", nil
	default:
		g.cover(nil)
		return policy.Deny, a.Refusal(), nil
	}
}

// decide applies the rules. What the gateway will ask about anyway, knowing more, is let through to there.
func (g *Guard) decide(ctx context.Context, action run.Action) (policy.Decision, error) {
	place, err := g.context(ctx, action)
	decision := policy.Decide(place, action)
	if err != nil || decision.Effect != policy.Prompt {
		return decision, err
	}
	if present, err := answerable(ctx, g.DB.Reader, g.Run); err != nil || !present {
		return decision, err
	}
	if action.Kind == run.ActionServer {
		return policy.Decision{Effect: policy.Allow}, nil
	}
	place.Rules = slices.DeleteFunc(place.Rules, func(rule policy.Rule) bool { return slices.Contains(g.Enforced, rule.Class) })
	for _, class := range g.Enforced {
		place.Rules = append(place.Rules, policy.Rule{Scope: policy.ScopeWorkspace, Class: class, Effect: policy.Allow})
	}
	if policy.Decide(place, action).Effect == policy.Allow {
		decision.Effect = policy.Allow
	}
	return decision, nil
}

// cover notes the classes of a tool call that a human has just approved, or with none, that another call has begun.
func (g *Guard) cover(classes []policy.Class) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.covered = slices.Clone(classes)
}

// uncover reports whether a class was covered. One approval covers one action.
func (g *Guard) uncover(class policy.Class) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	covered := slices.Contains(g.covered, class)
	g.covered = slices.DeleteFunc(g.covered, func(c policy.Class) bool { return c == class })
	return covered
}

// Request is an action that has reached the gateway.
type Request struct {
	// Key is the same when the action is tried again, so that it is not asked about twice.
	Key string
	// Final makes a human's no hold for the rest of the run. Otherwise the next try asks again.
	Final  bool
	Action run.Action
	// Class, if set, is what is judged, in place of the action.
	Class policy.Class
	// Drastic is set for what an approved command line does not speak for, such as a push that turns out to be forced.
	Drastic bool
}

// Permit returns nil once the action may happen, or else why it may not. That goes into the run's log.
// Unless the request is Final, call Done once the action has happened.
func (g *Guard) Permit(ctx context.Context, request Request) error {
	place, err := g.context(ctx, request.Action)
	if err != nil {
		return err
	}
	// The agent of a run that has moved to another host may still be alive on this one.
	if r, err := g.DB.Run(ctx, g.Run.ID); err != nil || r.Closed() || r.HostLost {
		return cmp.Or(err, errors.New("the run has ended"))
	}
	decision := policy.Decide(place, request.Action)
	if request.Class != "" {
		decision = policy.DecideClass(place, request.Class)
	}
	if decision.Effect == policy.Allow || (decision.Effect == policy.Prompt && g.uncover(request.Class) && !request.Drastic) {
		return nil
	}
	reason := decision.Reason()
	if decision.Effect == policy.Prompt {
		a, err := g.await(ctx, request, run.Approval{Action: &request.Action, Text: reason})
		if err != nil || a.State == run.ApprovalGranted {
			return err
		}
		reason = a.Refusal()
	}
	return errors.Join(errors.New(reason), g.logRefusal(ctx, run.Denied(request.Action, reason)))
}

func (g *Guard) logRefusal(ctx context.Context, denied run.DeniedAction) error {
	return g.DB.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, g.Run.ID)
		if err != nil {
			return err
		}
		if r.Closed() || !addRefusal(&r, denied) {
			return nil
		}
		if err := tx.PutRun(ctx, r); err != nil {
			return err
		}
		return tx.Append(ctx, r.ID, denied.Event())
	})
}

// addRefusal lists a denied action, and reports whether it is new. A package manager may ask a thousand times for what was refused once.
func addRefusal(r *run.Run, denied run.DeniedAction) bool {
	if len(r.Refusals) >= run.MaxDenied || slices.Contains(r.Refusals, denied) {
		return false
	}
	r.Refusals, r.DeniedActions = append(r.Refusals, denied), append(r.DeniedActions, denied)
	return true
}

// Question asks a human, and returns once that is settled.
func (g *Guard) Question(ctx context.Context, text string, options []string) (run.Approval, error) {
	return g.await(ctx, Request{Key: "question " + text, Final: true}, run.Approval{Text: text, Options: options})
}

// await opens a request's approval unless it has one, and returns once that is settled.
func (g *Guard) await(ctx context.Context, request Request, question run.Approval) (a run.Approval, err error) {
	key, err := g.currentKey(ctx, request)
	if err != nil {
		return a, err
	}
	leave := g.wait(idOf(g.Run.ID, key))
	defer leave()
	err = g.DB.Await(ctx, func() (settled bool, err error) {
		a, err = open(ctx, g.DB, g.Run.ID, key, question, true)
		return a.State != run.ApprovalPending, err
	}, store.ControlTopic(g.Run.ChainID))
	if err != nil {
		g.scheduleWithdrawal()
		return a, err
	}
	if a.State == run.ApprovalGranted && !request.Final {
		return a, nil // It is unfinished until Done.
	}
	return a, g.finish(ctx, a.ID)
}
