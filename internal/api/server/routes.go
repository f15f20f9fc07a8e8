package server

import (
	"maps"
	"slices"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// ownerRoutes name the host, its secrets or its settings.
func (s *server) ownerRoutes() map[string]route {
	return map[string]route{
		"GET /v1/checks":    reply(s.checks).does("Check the machine, as `dispatch doctor` does", "keys"),
		"GET /v1/env":       reply(s.exports).does("Shell exports with which Temporal's own tools reach the cluster"),
		"POST /v1/shutdown": reply(s.shutdown).does("Stop the server, and say how many runs are open"),

		"GET /v1/disk":                   reply(s.disk).does("What uses this host's disk"),
		"GET /v1/hosts":                  reply(s.hosts).does("List the hosts"),
		"POST /v1/hosts/{name}/draining": replyTo(s.drain).does("Drain a host, or end that"),

		"GET /v1/team":   reply(s.export).does("Export the team"),
		"POST /v1/team":  replyTo(s.apply).does("Apply a team, and list the changes", "dryRun"),
		"POST /v1/rules": replyTo(s.changeRule).does("Set or remove a guardrail rule"),

		"GET /v1/triggers":           inScope(s, s.triggers).does("List the triggers"),
		"POST /v1/triggers":          inScopeWith(s, s.putTrigger).creates().does("Add or replace a trigger. A webhook's secret is returned"),
		"DELETE /v1/triggers/{name}": inScope(s, s.deleteTrigger).does("Remove a trigger"),

		"GET /v1/credentials":           reply(s.credentials).does("List the credentials, without their secrets"),
		"POST /v1/credentials":          replyTo(s.putCredential).does("Store a credential"),
		"DELETE /v1/credentials/{name}": reply(s.deleteCredential).does("Remove a credential, and say whether it existed"),
		"GET /v1/members":               reply(s.members).does("List the members"),
		"POST /v1/members":              replyTo(s.putMember).creates().does("Add or change a member, and return their token"),
		"DELETE /v1/members/{name}":     reply(s.deleteMember).does("Remove a member"),
	}
}

// memberRoutes are open to members too, each within their own workspaces.
func (s *server) memberRoutes() map[string]route {
	return map[string]route{
		"GET /v1/status":     reply(s.status).does("The server's version and state"),
		"GET /v1/viewer":     reply(s.viewer).does("Who asks, and their workspaces"),
		"POST /v1/links":     replyTo(s.link).does("Make a sign-in link that works once"),
		"DELETE /v1/session": reply(s.signOut).does("End the browser's session that makes this request, and say whether it was one"),
		"GET /v1/changes":    raw("text/event-stream", s.changes).does("Get an empty event whenever lists are worth reading again", "follow", "approver"),

		"POST /v1/messages":                replyTo(s.send).creates().does("Send a message, which may be a command, a goal, a steer, or for several agents"),
		"POST /v1/runs":                    replyTo(s.submit).creates().does("Start one run"),
		"GET /v1/runs":                     reply(s.list).does("List runs, newest first", "workspace", "agent", "space", "status", "family", "since", "limit"),
		"POST /v1/retries":                 replyTo(s.retryFailed).does("Retry the failed runs that a filter matches"),
		"GET /v1/runs/{run}":               onRun(s, s.show).does("A run's log"),
		"GET /v1/runs/{run}/result":        onRun(s, s.result).does("The log of the last attempt", "wait"),
		"GET /v1/runs/{run}/lineage":       onRun(s, s.lineage).does("The attempts, retries and subagents around a run"),
		"GET /v1/runs/{run}/prompt":        onRun(s, s.prompt).does("The prompt that the agent was given"),
		"GET /v1/runs/{run}/work":          onRun(s, s.work).does("The log of the run that holds this one's work, saved or so far"),
		"GET /v1/runs/{run}/events":        streamOf[run.Event](s.events).does("Follow a run's events", "approver"),
		"GET /v1/runs/{run}/diff":          raw("text/plain", s.diff).does("The saved work, as a patch. That of a live run is its work so far, and has the header Dispatch-So-Far", "stat", "edit"),
		"GET /v1/runs/{run}/bundle":        raw("application/octet-stream", s.bundle).does("The saved work of one repo, as a git bundle", "repo", "edit", "history"),
		"GET /v1/runs/{run}/left-out":      raw("application/octet-stream", s.leftOutFile).does("A file that the saved work names as left out, as the space has it now", "repo", "path", "edit"),
		"POST /v1/runs/{run}/stop":         s.change(s.stop).does("Stop a run"),
		"POST /v1/runs/{run}/pause":        s.change(s.pause).does("Pause a run"),
		"POST /v1/runs/{run}/resume":       s.change(s.resume).does("Resume a paused run"),
		"POST /v1/runs/{run}/steer":        s.change(s.steer).creates().does("Steer a run"),
		"POST /v1/runs/{run}/retry":        s.change(s.retry).creates().does("Retry a closed run"),
		"POST /v1/runs/{run}/approve-plan": s.change(s.approvePlan).creates().does("Approve a run's plan, which starts the work"),

		"GET /v1/spaces":                    inScope(s, s.spaces).does("List the spaces", "repo"),
		"POST /v1/spaces":                   replyTo(s.openSpace).creates().does("Open a space without a run"),
		"GET /v1/spaces/{space}":            reply(s.space).does("A space", "workspace"),
		"DELETE /v1/spaces/{space}":         reply(s.deleteSpace).does("Delete a space and its worktrees; with purge its saved work too, even if it was deleted earlier", "workspace", "force", "purge"),
		"GET /v1/spaces/{space}/messages":   reply(s.messages).does("The last 100 messages", "workspace", "before"),
		"POST /v1/spaces/{space}/share":     reply(s.shareSpace).does("Share a private space with the workspace's members", "workspace"),
		"POST /v1/spaces/{space}/refresh":   reply(s.refresh).does("Move a review space to the new head", "workspace", "force"),
		"POST /v1/spaces/{space}/take-over": reply(s.takeOver).does("Take a space over from its agent", "workspace"),
		"POST /v1/spaces/{space}/hand-back": replyTo(s.handBack).does("Hand a space back, with a note", "workspace"),
		"GET /v1/spaces/{space}/shell":      raw("", s.shell).does("A sandboxed shell in a space that was taken over", "workspace", "term", "name", "email"),

		"GET /v1/approvals":             reply(s.approvals).does("List the approvals and questions that wait"),
		"GET /v1/approvals/{approval}":  reply(s.approval).does("An approval or question"),
		"POST /v1/approvals/{approval}": replyTo(s.settle).creates().does("Grant, deny or answer"),
		"GET /v1/rules":                 reply(s.rules).does("The guardrail rules that apply", "workspace", "agent", "space"),
		"POST /v1/rules/explain":        replyTo(s.explain).does("What the policy would decide about an action"),

		"GET /v1/goals":                        inScope(s, s.goals).does("List the goals"),
		"GET /v1/goals/{id}":                   one(s, store.Goals, s.goal).does("A goal"),
		"POST /v1/goals/{id}/pause":            s.haltGoal(automation.Paused).does("Pause a goal"),
		"POST /v1/goals/{id}/cancel":           s.haltGoal(automation.Cancelled).does("Cancel a goal"),
		"POST /v1/goals/{id}/resume":           one(s, store.Goals, s.resumeGoal).creates().does("Resume a goal, with new limits if they are given"),
		"GET /v1/tickets":                      all(s, store.Tickets).does("List the tickets"),
		"POST /v1/tickets":                     replyTo(s.openTicket).creates().does("Open a ticket"),
		"GET /v1/tickets/{id}":                 one(s, store.Tickets, s.ticket).does("A ticket"),
		"POST /v1/tickets/{id}":                one(s, store.Tickets, s.changeTicket).creates().does("Change or assign a ticket"),
		"POST /v1/runs/{run}/approve-proposal": taking[api.Caller](onRun(s, s.approveProposal)).creates().does("Approve a run's proposal, which starts the orchestration"),
		"GET /v1/orchestrations":               all(s, store.Orchestrations).does("List the orchestrations"),
		"GET /v1/orchestrations/{id}":          one(s, store.Orchestrations, s.orchestration).does("An orchestration"),
		"POST /v1/orchestrations/{id}/cancel":  one(s, store.Orchestrations, s.cancelOrchestration).does("Cancel an orchestration"),
		"GET /v1/follow-ups":                   all(s, store.FollowUps).does("List the follow-ups"),
		"POST /v1/follow-ups":                  inScopeWith(s, s.addFollowUp).creates().does("Schedule a follow-up", "agent", "space"),
		"DELETE /v1/follow-ups/{id}":           one(s, store.FollowUps, s.cancelFollowUp).does("Cancel a follow-up"),
		"POST /v1/spaces/{space}/checker":      replyTo(s.setChecker).does("Name the agent that checks a space's runs", "workspace"),
		"GET /v1/costs":                        inScope(s, s.costs).does("Spend, this month unless since is given", "by", "since"),

		"GET /v1/repos":          inScope(s, s.repos).does("The names of the workspace's repos"),
		"GET /v1/agents":         inScope(s, s.agents).does("List the agents, with their presence"),
		"GET /v1/memory":         inScope(s, s.memories).does("List or search the memories", "query"),
		"POST /v1/memory":        inScopeWith(s, s.remember).creates().does("Add a memory"),
		"DELETE /v1/memory/{id}": inScope(s, s.forget).does("Forget a memory"),
		"GET /v1/feed":           streamOf[automation.DomainEvent](s.feed).does("Follow the workspace's domain events", "workspace"),
		"GET /v1/incidents":      inScope(s, s.incidents).does("List the latest incidents"),
	}
}

// Routes lists the patterns of the routes that only the owner may call, and of those that members may too.
func Routes() (owner, member []string) {
	var s server
	return slices.Sorted(maps.Keys(s.ownerRoutes())), slices.Sorted(maps.Keys(s.memberRoutes()))
}
