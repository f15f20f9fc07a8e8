package run

import (
	"encoding/json"
	"strings"
)

// Deliverables are the structured results that an agent hands over through server tools.
type Deliverables struct {
	Output   json.RawMessage `json:"output,omitempty"`
	Plan     *Plan           `json:"plan,omitempty"`
	Proposal *Proposal       `json:"proposal,omitempty"`
	Findings []Finding       `json:"findings,omitempty"`
	// GoalResult is what the agent said when it completed its goal.
	GoalResult string `json:"goalResult,omitempty"`
	// PullRequests are the URLs of those that the run opened.
	PullRequests []string `json:"pullRequests,omitempty"`
	// ApprovedAs is the run that carries out the plan, or the orchestration of the proposal, once a human has approved it.
	ApprovedAs string `json:"approvedAs,omitempty"`
}

func (d Deliverables) has(tool string) bool {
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

// Role is one seat in a Proposal.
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
