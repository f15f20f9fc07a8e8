package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Guard applies one run's policy. It is safe for concurrent use.
//
// An action can be seen twice. The driver sees the agent's tool call, such as a command line with "git push" in it,
// and calls Judge. The gateway sees what that call really does, such as the refs that are pushed, and calls Permit.
// Both use the same Guard, so that a person is asked about one action only once.
type Guard struct {
	DB  *store.Store
	Run run.Run
	// Place describes the run's worktrees and mode to the policy. Its Rules are left empty, because they are read
	// from the database for each decision.
	Place policy.Context
	// Enforced are the classes of action that the sandbox makes impossible except through the gateway.
	Enforced []policy.Class
	// Recorded, if it is set, answers in place of a person while it reports known. A replay uses it.
	Recorded func(run.Action) (granted, known bool)

	mu sync.Mutex
	// approvedClasses are the classes of the current tool call, if a person has approved it.
	approvedClasses []policy.Class
	// waiting counts, by approval id, the gateway's requests that are waiting for an answer.
	waiting map[string]int
	// withdrawal is the timer that withdraws the approvals for which no request is waiting.
	withdrawal *time.Timer
	closed     bool
}

// policyContext returns all that the policy needs to judge an action, with the rules as they are now.
func (g *Guard) policyContext(ctx context.Context, action run.Action) (policy.Context, error) {
	place := g.Place
	if action.Kind == run.ActionServer && slices.Contains(g.Run.RequiredTools(), action.Tool) {
		place.Required = action.Tool
	}
	rules, err := g.DB.Rules(ctx, g.Run.WorkspaceID, g.Run.AgentID, g.Run.SpaceID)
	if err != nil {
		return place, fmt.Errorf("read the policy's rules: %w", err)
	}
	place.Rules = rules
	return place, nil
}

// Judge decides on a tool call for the driver, and does not wait. For a denial it also returns the reason.
//
// The effect policy.Prompt means that a person has been asked: call Judge again later with the same key. Once a
// person has been asked, their answer decides, even if the rules have changed since.
func (g *Guard) Judge(ctx context.Context, key string, action run.Action) (effect policy.Effect, reason string, err error) {
	decision, err := g.decideToolCall(ctx, action)
	if err != nil {
		return "", "", err
	}

	a, err := g.DB.Approval(ctx, idOf(g.Run.ID, key))
	if errors.Is(err, store.ErrNotFound) {
		if decision.Effect != policy.Prompt {
			g.setApprovedClasses(nil)
			return decision.Effect, decision.Reason(), nil
		}
		a, err = Ask(ctx, g.DB, g.Run.ID, key, run.Approval{Action: &action, Text: decision.Reason()})
	}
	if err != nil {
		return "", "", err
	}

	switch a.State {
	case run.ApprovalPending:
		return policy.Prompt, "", nil
	case run.ApprovalGranted:
		g.setApprovedClasses(decision.Classes)
		return policy.Allow, "", nil
	default:
		g.setApprovedClasses(nil)
		return policy.Deny, a.Refusal(), nil
	}
}

// decideToolCall applies the rules to a tool call. If the call needs approval only for something that must pass
// through the gateway anyway, it is allowed here. The gateway asks instead, and can show the person more.
func (g *Guard) decideToolCall(ctx context.Context, action run.Action) (policy.Decision, error) {
	place, err := g.policyContext(ctx, action)
	if err != nil {
		return policy.Decision{}, err
	}
	decision := policy.Decide(place, action)
	if decision.Effect != policy.Prompt {
		return decision, nil
	}

	if decision = g.asRecorded(decision, action); decision.Effect != policy.Prompt {
		return decision, nil
	}
	answerable, err := canBeAnswered(ctx, g.DB.Reader, g.Run, run.Approval{Action: &action})
	if err != nil {
		return policy.Decision{}, err
	}
	if !answerable {
		// The gateway would refuse it too, so the call is refused now, before any part of it runs.
		return decision, nil
	}

	// The gateway serves every MCP tool, and judges each call to them itself.
	if action.Kind == run.ActionServer || action.Kind == run.ActionMCP {
		return policy.Decision{Effect: policy.Allow}, nil
	}
	place.Rules = g.allowingEnforced(place.Rules)
	if policy.Decide(place, action).Effect == policy.Allow {
		decision.Effect = policy.Allow
	}
	return decision, nil
}

// allowingEnforced changes a list of rules so that it allows every class that the gateway enforces.
func (g *Guard) allowingEnforced(rules []policy.Rule) []policy.Rule {
	rules = slices.DeleteFunc(rules, func(rule policy.Rule) bool { return slices.Contains(g.Enforced, rule.Class) })
	for _, class := range g.Enforced {
		rules = append(rules, policy.Rule{Scope: policy.ScopeWorkspace, Class: class, Effect: policy.Allow})
	}
	return rules
}

// setApprovedClasses notes the classes of a tool call that a person has just approved. Every other decision on a
// tool call clears them, so that an approval does not outlast its call.
func (g *Guard) setApprovedClasses(classes []policy.Class) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.approvedClasses = slices.Clone(classes)
}

// useApprovedClass reports whether the current tool call was approved for a class, and uses that approval up.
// An approved command line thus covers one push, and not a second.
func (g *Guard) useApprovedClass(class policy.Class) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	approved := slices.Contains(g.approvedClasses, class)
	g.approvedClasses = slices.DeleteFunc(g.approvedClasses, func(other policy.Class) bool { return other == class })
	return approved
}

// asRecorded settles a decision that asks a person, if the answer is known from a recording.
func (g *Guard) asRecorded(decision policy.Decision, action run.Action) policy.Decision {
	if g.Recorded == nil || decision.Effect != policy.Prompt {
		return decision
	}
	switch granted, known := g.Recorded(action); {
	case known && granted:
		decision.Effect = policy.Allow
	case known:
		decision.Effect = policy.Deny
	}
	return decision
}
