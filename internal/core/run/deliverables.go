package run

import (
	"encoding/json"
	"strings"
)

// Deliverables are the structured results that an agent hands over through server tools.
type Deliverables struct {
	// Output is the result for a pipeline, or the one that matches the request's output schema.
	Output   json.RawMessage `json:"output,omitempty"`
	Plan     *Plan           `json:"plan,omitempty"`
	Proposal *Proposal       `json:"proposal,omitempty"`
	Findings []Finding       `json:"findings,omitempty"`
	// GoalResult is what the agent said when it completed its goal.
	GoalResult string `json:"goalResult,omitempty"`
	// GaveUp is the agent's reason, if it has said that it cannot do the task.
	GaveUp string `json:"gaveUp,omitempty"`
	// PullRequests has the URLs of the pull requests that the run opened.
	PullRequests []string `json:"pullRequests,omitempty"`
	// Replies answer the line comments that a pull request's agent was woken for.
	Replies []Reply `json:"replies,omitempty"`
	// ApprovedAs is set once a person has approved the plan or the proposal. It is the id of the run that carries out
	// the plan, or of the orchestration that carries out the proposal.
	ApprovedAs string `json:"approvedAs,omitempty"`
	// DiscardedBy is the person who has turned the plan or the proposal down.
	DiscardedBy string `json:"discardedBy,omitempty"`
}

// hasResultOf reports whether the agent has handed over what one of the required tools takes.
func (d Deliverables) hasResultOf(tool string) bool {
	switch tool {
	case ToolSubmitPlan:
		return d.Plan != nil
	case ToolProposeOrchestration:
		return d.Proposal != nil
	default:
		return len(d.Output) > 0
	}
}

// Plan is a goal and a dependency graph of steps.
type Plan struct {
	Goal  string `json:"goal" jsonschema:"what is true once the plan has been carried out"`
	Steps []Step `json:"steps"`
}

// String returns the goal, followed by the steps as a Markdown list.
func (p Plan) String() string {
	lines := []string{p.Goal}
	for _, step := range p.Steps {
		lines = append(lines, step.String())
	}
	return strings.Join(lines, "\n")
}

// Step is one node of a Plan.
type Step struct {
	ID        string   `json:"id" jsonschema:"short and unique in this graph"`
	Title     string   `json:"title"`
	Detail    string   `json:"detail,omitempty" jsonschema:"what to change, where, and how to check it"`
	DependsOn []string `json:"dependsOn,omitempty" jsonschema:"ids that must be done first"`
}

// String returns the step as an item of a Markdown list.
func (s Step) String() string {
	text := "- [" + s.ID + "] " + s.Title
	if len(s.DependsOn) > 0 {
		text += " (after " + strings.Join(s.DependsOn, ", ") + ")"
	}
	if s.Detail != "" {
		text += "\n  " + strings.ReplaceAll(s.Detail, "\n", "\n  ")
	}
	return text
}

// Proposal divides a task among a team.
type Proposal struct {
	Goal        string           `json:"goal"`
	Roles       []Role           `json:"roles"`
	Tickets     []ProposedTicket `json:"tickets"`
	BudgetCents int64            `json:"budgetCents" jsonschema:"the most that all tickets together may cost"`
}

// Role is one member of the team in a Proposal.
type Role struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

// ProposedTicket is a Step for one Role.
type ProposedTicket struct {
	Step
	Role string `json:"role" jsonschema:"the name of one of the roles"`
}

// Finding is one remark of a review.
type Finding struct {
	Severity string `json:"severity" jsonschema:"critical, major, minor or nit"`
	Title    string `json:"title"`
	Detail   string `json:"detail,omitempty" jsonschema:"why it is wrong, and how to put it right"`
	Path     string `json:"path,omitempty"`
	Line     int    `json:"line,omitempty"`
}

// Reply is an agent's answer to a comment on a line of a pull request.
type Reply struct {
	Comment string `json:"comment" jsonschema:"the comment's id, as you were given it"`
	Text    string `json:"text" jsonschema:"what you changed, or why you did not"`
}
