package server

import (
	"net/http"
	"slices"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (s *server) addOwnerRoutes(g routeGroup) {
	handle(g, "GET /v1/checks", s.runChecks, "Check the machine, as `dispatch doctor` does")
	handle(g, "POST /v1/replays", s.replayFile, "Replay a recording from another installation", creates, takesRecording)
	handle(g, "GET /v1/env", s.getTemporalEnv, "Shell exports with which Temporal's own tools reach the cluster")
	handle(g, "POST /v1/shutdown", s.shutdown, "Stop the server, and say how many runs are open")

	handle(g, "GET /v1/disk", s.getDiskUsage, "What uses this host's disk")
	handle(g, "GET /v1/hosts", s.listHosts, "List the hosts")
	handle(g, "POST /v1/hosts/{name}/draining", s.drainHost, "Drain a host, or end that")

	handle(g, "GET /v1/team", s.exportTeam, "Export the team")
	handle(g, "POST /v1/team", s.applyTeam, "Apply a team, and list the changes")
	handle(g, "POST /v1/rules", s.changeRule, "Set or remove a guardrail rule")

	handle(g, "GET /v1/triggers", s.listTriggers, "List the triggers")
	handle(g, "POST /v1/triggers", s.putTrigger, "Add or replace a trigger. A webhook's secret is returned", creates)
	handle(g, "DELETE /v1/triggers/{name}", s.deleteTrigger, "Remove a trigger")

	handle(g, "POST /v1/watches", s.putWatch, "Watch a repo, or change how. Its webhook's secret is returned")
	handle(g, "DELETE /v1/watches/{name}", s.deleteWatch, "Stop watching a repo")
	handle(g, "GET /v1/credentials", s.listCredentials, "List the credentials, without their secrets")
	handle(g, "POST /v1/credentials", s.putCredential, "Store a credential")
	handle(g, "DELETE /v1/credentials/{name}", s.deleteCredential, "Remove a credential, and say whether it existed")

	handle(g, "GET /v1/members", s.listMembers, "List the members")
	handle(g, "POST /v1/members", s.putMember, "Add or change a member, and return their token", creates)
	handle(g, "DELETE /v1/members/{name}", s.deleteMember, "Remove a member")
}

func (s *server) addMemberRoutes(g routeGroup) {
	handle(g, "GET /v1/status", s.getStatus, "The server's version and state")
	handle(g, "GET /v1/viewer", s.getViewer, "Who asks, and their workspaces")
	handle(g, "POST /v1/links", s.createLink, "Make a sign-in link that works once")
	handle(g, "DELETE /v1/session", s.signOut, "End the browser's session that makes this request, and say whether it was one")
	handleRaw(g, "GET /v1/changes", s.streamChanges, eventsOf[struct{}](), "Get an empty event whenever lists are worth reading again")

	handle(g, "POST /v1/messages", s.sendMessage, "Send a message, which may be a command, a goal, a steer, or for several agents", creates)
	handle(g, "POST /v1/runs", s.submitRun, "Start one run", creates)
	handle(g, "GET /v1/runs", s.listRuns, "List runs, newest first")
	handle(g, "GET /v1/runs/{run}", s.getRun, "A run's log")
	handle(g, "GET /v1/runs/{run}/result", s.getResult, "The log of the last attempt")
	handle(g, "GET /v1/runs/{run}/lineage", s.getLineage, "The attempts, retries, subagents and forks around a run")
	handle(g, "GET /v1/runs/{run}/prompt", s.getPrompt, "The prompt that the agent was given")
	handleRaw(g, "GET /v1/runs/{run}/events", s.streamRunEvents, eventsOf[run.Event](), "Follow a run's events")

	handle(g, "POST /v1/runs/{run}/stop", s.stopRun, "Stop a run")
	handle(g, "POST /v1/runs/{run}/pause", s.pauseRun, "Pause a run")
	handle(g, "POST /v1/runs/{run}/resume", s.resumeRun, "Resume a paused run")
	handle(g, "POST /v1/runs/{run}/steer", s.steerRun, "Steer a run", creates)
	handle(g, "POST /v1/runs/{run}/retry", s.retryRun, "Retry a closed run", creates)
	handle(g, "POST /v1/runs/{run}/approve-plan", s.approvePlan, "Approve a run's plan, which starts the work", creates)
	handle(g, "POST /v1/runs/{run}/discard-plan", s.discardPlan, "Turn a run's plan or proposal down, which returns its space to chat mode")
	handle(g, "POST /v1/retries", s.retryFailedRuns, "Retry the failed runs that a filter matches")

	handle(g, "GET /v1/runs/{run}/work", s.getWork, "The log of the run that holds this one's work, saved or so far")
	handleRaw(g, "GET /v1/runs/{run}/diff", s.downloadDiff, downloadOf("text/plain"), "The saved work, as a patch. That of a live run is its work so far, and has the header Dispatch-So-Far")
	handleRaw(g, "GET /v1/runs/{run}/bundle", s.downloadBundle, downloadOf(binaryMedia), "The saved work of one repo, as a git bundle")
	handleRaw(g, "GET /v1/runs/{run}/left-out", s.downloadLeftOut, downloadOf(binaryMedia), "A file that the saved work names as left out, as the space has it now")

	handle(g, "POST /v1/runs/{run}/landings", s.recordLanding, "Note that the work on one repo has been landed")
	handle(g, "GET /v1/runs/{run}/land", s.listLandTargets, "The checkouts and branches in which the server would land the work. Only for the owner")
	handle(g, "POST /v1/runs/{run}/land", s.land, "Land the work in those, and say how that ended. Only for the owner")
	handleRaw(g, "GET /v1/runs/{run}/file", s.downloadSavedFile, downloadOf(binaryMedia), "One file of the saved work, changed or not")
	handle(g, "GET /v1/runs/{run}/steps", s.listSteps, "A run's tool calls, with what each changed and cost")
	handle(g, "POST /v1/runs/{run}/replays", s.replayRun, "Run the agent again against its recorded replies", creates)
	handle(g, "GET /v1/runs/{run}/comparison", s.getComparison, "Whether a replay that has ended reproduces its original")
	handleRaw(g, "GET /v1/runs/{run}/recording", s.downloadRecording, downloadOf("application/gzip"), "The file with which another installation can replay the run")
	handle(g, "POST /v1/runs/{run}/bisections", s.startBisection, "Start to look for the step that broke a check")
	handle(g, "GET /v1/runs/{run}/bisections/{bisection}", s.getBisection, "How far that has come, and what it found")
	handle(g, "POST /v1/attempts", s.submitAttempts, "Start an attempt set: one task in several spaces, under one budget", creates)
	handle(g, "GET /v1/attempts", s.listAttempts, "List the attempt sets, newest first, each with its ranking")
	handle(g, "GET /v1/attempts/{set}", s.getAttempts, "The ranking of an attempt set")
	handle(g, "POST /v1/attempts/{set}/stop", s.stopAttempts, "Stop all the runs of an attempt set")
	handle(g, "GET /v1/runs/{run}/ranking", s.getRanking, "Rank a run with any others, or with the rest of its attempt set")
	handleRaw(g, "GET /v1/runs/{run}/diff-to/{other}", s.downloadDiffTo, downloadOf("text/plain"), "The patch from one run's saved work to another's")

	handle(g, "PUT /v1/attachments", s.upload, "Upload a file, whose id a message can then name", takesFile)
	handleRaw(g, "GET /v1/runs/{run}/services/{service}/log", s.downloadServiceLog, downloadOf("text/plain"), "The end of a service's output")
	handle(g, "POST /v1/runs/{run}/previews", s.openPreview, "Make a port of a run's sandbox reachable, during the run or after it")
	handleRaw(g, "GET /v1/runs/{run}/ports/{port}", s.openTunnel, webSocket, "One connection to a port of a run's sandbox")

	handle(g, "GET /v1/trust", s.listTrust, "List what is accepted for each repo. Only for the owner")
	handle(g, "POST /v1/trust/review", s.reviewTrust, "What a repo's settings ask for that widens the sandbox. Only for the owner")
	handle(g, "POST /v1/trust", s.acceptTrust, "Accept some of that. Only for the owner")
	handle(g, "DELETE /v1/trust", s.revokeTrust, "Take back all that is accepted for a repo, and say whether anything was. Only for the owner")

	handle(g, "GET /v1/spaces", s.listSpaces, "List the spaces")
	handle(g, "POST /v1/spaces", s.openSpace, "Open a space without a run", creates)
	handle(g, "GET /v1/spaces/{space}", s.findSpace, "A space")
	handle(g, "DELETE /v1/spaces/{space}", s.deleteSpace, "Delete a space and its worktrees; with purge its saved work too, even if it was deleted earlier")
	handle(g, "GET /v1/spaces/{space}/messages", s.listMessages, "The last 100 messages")
	handle(g, "POST /v1/spaces/{space}/share", s.shareSpace, "Share a private space with the workspace's members")
	handle(g, "GET /v1/spaces/{space}/bases", s.listBases, "The commits that a space's repos are based on, if this host has the space")
	handle(g, "POST /v1/spaces/{space}/sync", s.syncSpace, "Rebase a space's work on newer commits. Conflicts start a run that resolves them")
	handle(g, "POST /v1/spaces/{space}/refresh", s.refreshSpace, "Move a review space to the new head")
	handle(g, "POST /v1/spaces/{space}/unpark", s.unparkSpace, "Bring back an idle space's worktrees, and get their folder")
	handle(g, "POST /v1/spaces/{space}/mode", s.setMode, "Set the mode of a space's next runs")
	handle(g, "POST /v1/spaces/{space}/checker", s.setChecker, "Name the agent that checks a space's runs")
	handle(g, "POST /v1/spaces/{space}/take-over", s.takeOver, "Take a space over from its agent")
	handle(g, "POST /v1/spaces/{space}/hand-back", s.handBack, "Hand a space back, with a note")
	handleRaw(g, "GET /v1/spaces/{space}/shell", s.openShell, webSocket, "A sandboxed shell in a space that was taken over")

	handle(g, "GET /v1/approvals", s.listApprovals, "List the approvals and questions that wait")
	handle(g, "GET /v1/approvals/{approval}", s.findApproval, "An approval or question")
	handle(g, "POST /v1/approvals/{approval}", s.settleApproval, "Grant, deny or answer", creates)
	handle(g, "GET /v1/rules", s.listRules, "The guardrail rules that apply")
	handle(g, "POST /v1/rules/explain", s.explainRule, "What the policy would decide about an action")

	handle(g, "GET /v1/goals", s.listGoals, "List the goals")
	handle(g, "GET /v1/goals/{id}", s.getGoal, "A goal")
	handle(g, "POST /v1/goals/{id}/pause", s.pauseGoal, "Pause a goal")
	handle(g, "POST /v1/goals/{id}/cancel", s.cancelGoal, "Cancel a goal")
	handle(g, "POST /v1/goals/{id}/resume", s.resumeGoal, "Resume a goal, with new limits if they are given", creates)

	handle(g, "POST /v1/pull-requests", s.openPullRequest, "Push a run's work, open its pull request and look after it; or post a review's findings")
	handle(g, "GET /v1/pull-requests", s.listPullRequests, "List the pull requests, with their state, rounds and spend")
	handle(g, "GET /v1/pull-requests/{id}", s.getPullRequest, "A pull request, by its id, its number or its space's name")
	handle(g, "POST /v1/pull-requests/{id}/resume", s.resumePullRequest, "Have a pull request go on, with new terms if they are given", creates)
	handle(g, "POST /v1/pull-requests/{id}/stop", s.stopPullRequest, "Stop looking after a pull request, which stays open")
	handle(g, "GET /v1/watches", s.listWatches, "List the watched repos")

	handle(g, "GET /v1/tickets", s.listTickets, "List the tickets")
	handle(g, "POST /v1/tickets", s.openTicket, "Open a ticket", creates)
	handle(g, "GET /v1/tickets/{id}", s.getTicket, "A ticket")
	handle(g, "POST /v1/tickets/{id}", s.changeTicket, "Change or assign a ticket", creates)

	handle(g, "POST /v1/runs/{run}/approve-proposal", s.approveProposal, "Approve a run's proposal, which starts the orchestration", creates)
	handle(g, "GET /v1/orchestrations", s.listOrchestrations, "List the orchestrations")
	handle(g, "GET /v1/orchestrations/{id}", s.getOrchestration, "An orchestration")
	handle(g, "POST /v1/orchestrations/{id}/cancel", s.cancelOrchestration, "Cancel an orchestration")

	handle(g, "GET /v1/follow-ups", s.listFollowUps, "List the follow-ups")
	handle(g, "POST /v1/follow-ups", s.addFollowUp, "Schedule a follow-up", creates)
	handle(g, "DELETE /v1/follow-ups/{id}", s.cancelFollowUp, "Cancel a follow-up")

	handle(g, "GET /v1/memory", s.listMemories, "List or search the memories")
	handle(g, "POST /v1/memory", s.addMemory, "Add a memory", creates)
	handle(g, "DELETE /v1/memory/{id}", s.deleteMemory, "Forget a memory")

	handle(g, "GET /v1/repos", s.listRepos, "The names of the workspace's repos")
	handle(g, "GET /v1/agents", s.listAgents, "List the agents, with their presence")
	handle(g, "GET /v1/costs", s.getCosts, "Spend, this month unless since is given")
	handle(g, "GET /v1/budget", s.getBudget, "What the workspace has spent this month, and its ceiling")
	handle(g, "GET /v1/models", s.listModels, "List the models that the server's credentials reach")
	handle(g, "POST /v1/models", s.listModelsWithKeys, "List the models that the caller's keys and the server's credentials reach")
	handle(g, "GET /v1/incidents", s.listIncidents, "List the latest incidents")
	handleRaw(g, "GET /v1/feed", s.streamFeed, eventsOf[automation.DomainEvent](), "Follow the workspace's domain events")
}

// Routes lists the patterns of the routes that only the owner may call, and of those that members may call too.
func Routes() (owner, member []string) {
	for _, registered := range newRouter(&server{}, http.NewServeMux()).routes {
		if registered.audience == ownerOnly {
			owner = append(owner, registered.pattern)
		} else {
			member = append(member, registered.pattern)
		}
	}
	slices.Sort(owner)
	slices.Sort(member)
	return owner, member
}
