package gateway

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/providererr"
	"github.com/dispatch/dispatch/internal/core/run"
)

// maxResends is how many times the gateway sends a request to one target again after waiting out a rate limit or an overload.
const maxResends = 3

// progress is how far a request has come in its search for a target that serves it.
type progress struct {
	// candidates are the targets that may still be tried, the best first.
	candidates []*target
	// resends counts for each target how often it has named a time to try again.
	resends map[*target]int
	// best is the rejection that the agent gets if no target is left. It is one that may pass, if there has been any.
	best *rejection
}

// answer gets the response to a billable request. An error drops the agent's connection.
//
// It sends the request to the first target that is not rate-limited, and moves on to the next if that one cannot serve it.
// A target that names a time to try again stays a candidate, so if no other serves, the ledger waits until then.
// Every request starts from the top of the list, which is how calls return to a target that has recovered.
func (g *Gateway) answer(ctx context.Context, request modelRequest) (*http.Response, error) {
	p := progress{candidates: g.candidatesFor(request), resends: map[*target]int{}}
	for len(p.candidates) > 0 {
		// After an outage the agent's own retry comes sooner than the reset of a rate limit may, so that is not waited for.
		mayWait := p.best == nil || !p.best.transient()
		chosen, err := g.config.Ledger.Admit(ctx, limitIDs(p.candidates), mayWait)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			return g.notAdmitted(err)
		}
		if chosen == NoneFree {
			break
		}

		t := p.candidates[chosen]
		x := exchange{Gateway: g, target: t, lastTry: p.resends[t] == maxResends, othersLeft: len(p.candidates) > 1}
		if p.best != nil {
			x.earlier = p.best.failure
		}
		response, rejected, err := x.serve(ctx, request)
		if err != nil {
			return nil, err
		}
		if rejected == nil {
			return response, nil
		}
		if !x.blamesTarget(rejected) {
			return rejected.response, nil
		}
		if err := g.setAside(ctx, &p, x, rejected); err != nil {
			return nil, err
		}
	}
	return p.best.response, nil
}

// candidatesFor returns the targets that can take a request, in their order, with those that are cooling down last.
func (g *Gateway) candidatesFor(request modelRequest) []*target {
	var healthy, cooling []*target
	for _, t := range g.targets {
		switch {
		case t.Model.API() != g.api && !request.translatable():
		case t.coolingDown():
			cooling = append(cooling, t)
		default:
			healthy = append(healthy, t)
		}
	}
	return append(healthy, cooling...)
}

func limitIDs(targets []*target) []string {
	var ids []string
	for _, t := range targets {
		ids = append(ids, t.LimitID)
	}
	return ids
}

// blamesTarget reports whether another target, or a later try, might serve the request that was rejected.
// For the run's own model that takes a rate limit, an outage or an empty account: a wrong key or name is for the user to mend.
// A fallback with such a fault is skipped, so that it does not end a run whose other targets work.
func (x *exchange) blamesTarget(rejected *rejection) bool {
	if rejected.transient() || rejected.kind == providererr.NoCredit {
		return true
	}
	// Some providers report a wrong key or name as a bad parameter. By now the fallback has refused a translation too, which has no unusual one.
	agentCanMend := rejected.fault != providererr.NoFault && rejected.fault != providererr.BadParameter && rejected.kind != providererr.NotFound
	return x.target.position > 0 && !agentCanMend
}

// setAside records that a target could not serve a request, and drops it from the candidates unless it is worth waiting for.
func (g *Gateway) setAside(ctx context.Context, p *progress, x exchange, rejected *rejection) error {
	t := x.target
	hasResetTime := !rejected.resetAt.IsZero()
	t.noteFailure(rejected.failure, hasResetTime)
	if t.position > 0 && !rejected.transient() && t.noteBroken() {
		note := run.Debug(run.CodeModel, "the fallback %s (%s) is skipped: %s", t.Model, t.Source, rejected.failure.Message)
		if err := g.config.Ledger.Note(context.WithoutCancel(ctx), note); err != nil {
			return fmt.Errorf("note that a fallback is skipped: %w", err)
		}
	}
	if hasResetTime {
		if err := g.config.Ledger.Limited(context.WithoutCancel(ctx), t.LimitID, rejected.resetAt); err != nil {
			return fmt.Errorf("record a rate limit: %w", err)
		}
	}
	if hasResetTime && !x.lastTry {
		p.resends[t]++
		return nil
	}
	p.candidates = slices.DeleteFunc(p.candidates, func(candidate *target) bool { return candidate == t })
	if p.best == nil || rejected.transient() {
		p.best = rejected
	}
	return nil
}

// noteServing records a failover if a target has begun to answer, and the last to do so was another.
func (g *Gateway) noteServing(ctx context.Context, t *target) error {
	g.servingMu.Lock()
	defer g.servingMu.Unlock()
	if g.serving == t {
		return nil
	}
	reason := "it serves again"
	if t.position > g.serving.position {
		reason = g.serving.whyNotServing()
	}
	failover := run.Failover{Time: time.Now().UTC(), Position: t.position, Model: t.Model, Credential: t.Source, Reason: reason}
	if err := g.config.Ledger.FailedOver(context.WithoutCancel(ctx), failover); err != nil {
		return fmt.Errorf("record a failover: %w", err)
	}
	g.serving = t
	return nil
}
