package server

import (
	"maps"
	"slices"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

// ownerRoutes name the host, its secrets or its settings.
func (s *server) ownerRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/checks":    reply(s.checks),
		"GET /v1/env":       reply(s.exports),
		"POST /v1/links":    reply(s.link),
		"POST /v1/shutdown": reply(s.shutdown),

		"GET /v1/disk":                   reply(s.disk),
		"GET /v1/hosts":                  reply(s.hosts),
		"POST /v1/hosts/{name}/draining": reply(withBody(s.drain)),

		"GET /v1/team":   reply(s.export),
		"POST /v1/team":  reply(withBody(s.apply)),
		"POST /v1/rules": reply(withBody(s.changeRule)),

		"GET /v1/triggers":           inScope(s, s.triggers),
		"POST /v1/triggers":          inScopeWith(s, s.putTrigger),
		"DELETE /v1/triggers/{name}": inScope(s, s.deleteTrigger),

		"GET /v1/credentials":           reply(s.credentials),
		"POST /v1/credentials":          reply(withBody(s.putCredential)),
		"DELETE /v1/credentials/{name}": reply(s.deleteCredential),
		"GET /v1/members":               reply(s.members),
		"POST /v1/members":              reply(withBody(s.putMember)),
		"DELETE /v1/members/{name}":     reply(s.deleteMember),
	}
}

// memberRoutes are open to members too, each within their own workspaces.
func (s *server) memberRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/status": reply(s.status),

		"POST /v1/messages":                reply(withBody(s.send)),
		"POST /v1/runs":                    reply(withBody(s.submit)),
		"GET /v1/runs":                     reply(s.list),
		"POST /v1/retries":                 reply(withBody(s.retryFailed)),
		"GET /v1/runs/{run}":               onRun(s, s.show),
		"GET /v1/runs/{run}/result":        onRun(s, s.result),
		"GET /v1/runs/{run}/lineage":       onRun(s, s.lineage),
		"GET /v1/runs/{run}/prompt":        onRun(s, s.prompt),
		"GET /v1/runs/{run}/work":          onRun(s, s.work),
		"GET /v1/runs/{run}/events":        s.events,
		"GET /v1/runs/{run}/diff":          s.diff,
		"GET /v1/runs/{run}/bundle":        s.bundle,
		"POST /v1/runs/{run}/stop":         s.change(s.stop),
		"POST /v1/runs/{run}/pause":        s.change(s.pause),
		"POST /v1/runs/{run}/resume":       s.change(s.resume),
		"POST /v1/runs/{run}/steer":        s.change(s.steer),
		"POST /v1/runs/{run}/retry":        s.change(s.retry),
		"POST /v1/runs/{run}/approve-plan": s.change(s.approvePlan),

		"GET /v1/spaces":                    inScope(s, s.spaces),
		"POST /v1/spaces":                   reply(withBody(s.openSpace)),
		"GET /v1/spaces/{space}":            reply(s.space),
		"DELETE /v1/spaces/{space}":         reply(s.deleteSpace),
		"GET /v1/spaces/{space}/messages":   reply(s.messages),
		"POST /v1/spaces/{space}/refresh":   reply(s.refresh),
		"POST /v1/spaces/{space}/take-over": reply(s.takeOver),
		"POST /v1/spaces/{space}/hand-back": reply(withBody(s.handBack)),
		"GET /v1/spaces/{space}/shell":      s.shell,

		"GET /v1/approvals":             reply(s.approvals),
		"GET /v1/approvals/{approval}":  reply(s.approval),
		"POST /v1/approvals/{approval}": reply(withBody(s.settle)),
		"GET /v1/rules":                 reply(s.rules),
		"POST /v1/rules/explain":        reply(withBody(s.explain)),

		"GET /v1/goals":                        inScope(s, s.goals),
		"GET /v1/goals/{id}":                   one(s, store.Goals, s.goal),
		"POST /v1/goals/{id}/pause":            s.haltGoal(run.OnHold),
		"POST /v1/goals/{id}/cancel":           s.haltGoal(run.Cancelled),
		"POST /v1/goals/{id}/resume":           one(s, store.Goals, s.resumeGoal),
		"GET /v1/tickets":                      all(s, store.Tickets),
		"POST /v1/tickets":                     reply(withBody(s.openTicket)),
		"GET /v1/tickets/{id}":                 one(s, store.Tickets, s.ticket),
		"POST /v1/tickets/{id}":                one(s, store.Tickets, s.changeTicket),
		"POST /v1/runs/{run}/approve-proposal": onRun(s, s.approveProposal),
		"GET /v1/orchestrations":               all(s, store.Orchestrations),
		"GET /v1/orchestrations/{id}":          one(s, store.Orchestrations, s.orchestration),
		"POST /v1/orchestrations/{id}/cancel":  one(s, store.Orchestrations, s.cancelOrchestration),
		"GET /v1/follow-ups":                   all(s, store.FollowUps),
		"POST /v1/follow-ups":                  inScopeWith(s, s.addFollowUp),
		"DELETE /v1/follow-ups/{id}":           one(s, store.FollowUps, s.cancelFollowUp),
		"POST /v1/spaces/{space}/checker":      reply(withBody(s.setChecker)),
		"GET /v1/costs":                        inScope(s, s.costs),

		"GET /v1/repos":          inScope(s, s.repos),
		"GET /v1/agents":         inScope(s, s.agents),
		"GET /v1/memory":         inScope(s, s.memories),
		"POST /v1/memory":        inScopeWith(s, s.remember),
		"DELETE /v1/memory/{id}": inScope(s, s.forget),
		"GET /v1/feed":           s.feed,
		"GET /v1/incidents":      inScope(s, s.incidents),
	}
}

// Routes lists the patterns of the routes that only the owner may call, and of those that members may too.
func Routes() (owner, member []string) {
	var s server
	return slices.Sorted(maps.Keys(s.ownerRoutes())), slices.Sorted(maps.Keys(s.memberRoutes()))
}
