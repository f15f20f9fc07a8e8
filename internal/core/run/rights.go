package run

import "slices"

// Owner is the acting user id of the installation's owner.
const Owner = "owner"

// MaxDepth is how deep subagents may nest.
const MaxDepth = 2

// The tools that the gateway serves.
const (
	ToolGetMessages          = "get_messages"
	ToolAskUser              = "ask_user"
	ToolSubmitPlan           = "submit_plan"
	ToolAddReviewFinding     = "add_review_finding"
	ToolProposeOrchestration = "propose_orchestration"
	ToolSubmitOutput         = "submit_output"
	ToolRemember             = "remember"
	ToolSearchMemory         = "search_memory"
	ToolGetSkill             = "get_skill"
	ToolCreatePullRequest    = "create_pull_request"
	ToolCompleteGoal         = "complete_goal"
	ToolGetTickets           = "get_tickets"
	ToolCreateTicket         = "create_ticket"
	ToolUpdateTicket         = "update_ticket"
	ToolScheduleFollowUp     = "schedule_follow_up"
	ToolTask                 = "task"
)

// Subagent reports whether another run spawned this one.
func (r Run) Subagent() bool { return len(r.Terms.Ancestors) > 0 }

// Aside reports whether the run is no part of the conversation: a subagent, or one that summarises it.
func (r Run) Aside() bool { return r.Subagent() || r.Compaction }

// ReadOnly reports whether the run may not change the worktrees.
func (r Run) ReadOnly() bool { return r.Mode.Profile().ReadOnly || r.Terms.ReadOnly }

// Occupant owns the run's home folder and session in its space: the agent, or the chain of a run that is aside.
func (r Run) Occupant() string {
	if r.Aside() {
		return r.ChainID
	}
	return r.AgentID
}

// ServerTools names the gateway's tools that the run has.
func (r Run) ServerTools() []string {
	if r.Compaction {
		return []string{ToolGetMessages}
	}
	tools := []string{ToolGetMessages, ToolSearchMemory}
	offer := func(on bool, names ...string) {
		if on {
			tools = append(tools, names...)
		}
	}
	offer(len(r.Terms.Skills) > 0, ToolGetSkill)
	offer(!r.Subagent(), ToolAskUser, ToolRemember)
	offer(len(r.Terms.Ancestors) < MaxDepth, ToolTask)
	offer(!r.ReadOnly() && !r.Subagent() && slices.ContainsFunc(r.Remotes, func(remote Remote) bool { return remote.PullRequests }), ToolCreatePullRequest)
	offer(!r.Subagent(), ToolGetTickets)
	offer(!r.Subagent() && !r.ReadOnly(), ToolCreateTicket, ToolUpdateTicket, ToolScheduleFollowUp)
	offer(r.GoalID != "", ToolCompleteGoal)
	offer(r.Mode.Profile().Tool != "", r.Mode.Profile().Tool)
	offer(r.Terms.Pipeline || len(r.Terms.OutputSchema) > 0, ToolSubmitOutput)
	return tools
}

// Has reports whether the run has one of the gateway's tools.
func (r Run) Has(tool string) bool { return slices.Contains(r.ServerTools(), tool) }

// RequiredTools names the tools that the run must call to deliver.
func (r Run) RequiredTools() []string {
	var tools []string
	if profile := r.Mode.Profile(); profile.Required {
		tools = append(tools, profile.Tool)
	}
	if len(r.Terms.OutputSchema) > 0 {
		tools = append(tools, ToolSubmitOutput)
	}
	return tools
}

// MissingTools names the required tools whose result has not been accepted yet.
func (r Run) MissingTools() []string {
	var missing []string
	for _, tool := range r.RequiredTools() {
		if !r.has(tool) {
			missing = append(missing, tool)
		}
	}
	return missing
}
