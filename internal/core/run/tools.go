package run

import "slices"

// MaxDepth is how deep subagents may nest.
const MaxDepth = 2

// The names of the tools that the gateway serves to agents.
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
	ToolReadIssue            = "read_issue"
	ToolReadChecks           = "read_checks"
	ToolReplyToReview        = "reply_to_review"
	ToolCompleteGoal         = "complete_goal"
	ToolGetTickets           = "get_tickets"
	ToolCreateTicket         = "create_ticket"
	ToolUpdateTicket         = "update_ticket"
	ToolScheduleFollowUp     = "schedule_follow_up"
	ToolGiveUp               = "give_up"
	ToolTask                 = "task"
)

// ServerTools names the gateway's tools that the run has, in the order in which the prompt lists them.
func (r Run) ServerTools() []string {
	if r.Compaction {
		return []string{ToolGetMessages}
	}
	if r.Terms.Playback != nil {
		return r.Terms.Playback.Tools
	}
	topLevel := !r.Subagent()
	mayChange := topLevel && !r.ReadOnly()

	tools := []string{ToolGetMessages, ToolSearchMemory}
	if len(r.Terms.Skills) > 0 || r.HasRepoSkills {
		tools = append(tools, ToolGetSkill)
	}
	if topLevel {
		tools = append(tools, ToolAskUser, ToolRemember)
	}
	if len(r.Terms.Ancestors) < MaxDepth {
		tools = append(tools, ToolTask)
	}
	if r.reachesPullRequests() {
		tools = append(tools, ToolReadIssue, ToolReadChecks)
	}
	if mayChange && r.reachesPullRequests() && r.Terms.PullRequestID == "" {
		tools = append(tools, ToolCreatePullRequest)
	}
	if topLevel && r.Terms.AnswersReview {
		tools = append(tools, ToolReplyToReview)
	}
	if topLevel {
		tools = append(tools, ToolGetTickets)
	}
	if mayChange {
		tools = append(tools, ToolCreateTicket, ToolUpdateTicket, ToolScheduleFollowUp)
	}
	if r.GoalID != "" {
		tools = append(tools, ToolCompleteGoal)
	} else if mayChange {
		tools = append(tools, ToolGiveUp)
	}
	if tool := r.Mode.Profile().Tool; tool != "" {
		tools = append(tools, tool)
	}
	if r.Terms.Pipeline || len(r.Terms.OutputSchema) > 0 {
		tools = append(tools, ToolSubmitOutput)
	}
	return tools
}

// reachesPullRequests reports whether the run has a credential that can open a pull request on any of its upstreams.
func (r Run) reachesPullRequests() bool {
	return slices.ContainsFunc(r.Remotes, func(remote Remote) bool { return remote.PullRequests })
}

// Has reports whether the run has one of the gateway's tools.
func (r Run) Has(tool string) bool { return slices.Contains(r.ServerTools(), tool) }

// RequiredTools names the tools that the agent must call for the run to count as delivered.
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

// MissingTools names the required tools that the agent has not yet called successfully.
func (r Run) MissingTools() []string {
	var missing []string
	for _, tool := range r.RequiredTools() {
		if !r.hasResultOf(tool) {
			missing = append(missing, tool)
		}
	}
	return missing
}
