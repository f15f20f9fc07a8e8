package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Limits that keep a run's result inside a Temporal payload.
const (
	maxSteps        = 200
	maxFindings     = 200
	maxFindingBytes = 4000
)

func (t toolbox) submitPlan(ctx context.Context, plan run.Plan) (string, error) {
	if err := checkGraph(plan.Goal, plan.Steps); err != nil {
		return "", err
	}
	return "The plan is recorded, and waits for a human's approval. You can stop now.",
		t.deliver(ctx, func(d *run.Deliverables) error { d.Plan = &plan; return nil })
}

func (t toolbox) propose(ctx context.Context, proposal run.Proposal) (string, error) {
	var steps []run.Step
	for _, ticket := range proposal.Tickets {
		if !slices.ContainsFunc(proposal.Roles, func(role run.Role) bool { return role.Name == ticket.Role }) {
			return "", fmt.Errorf("ticket %q is for the role %q, which is not among the roles", ticket.ID, ticket.Role)
		}
		steps = append(steps, ticket.Step)
	}
	if proposal.BudgetCents <= 0 || proposal.BudgetCents > 1e9 {
		return "", errors.New("budgetCents must be from 1 to 1000000000")
	}
	if err := checkGraph(proposal.Goal, steps); err != nil {
		return "", err
	}
	return "The proposal is recorded, and waits for a human's approval. You can stop now.",
		t.deliver(ctx, func(d *run.Deliverables) error { d.Proposal = &proposal; return nil })
}

// checkGraph accepts steps that can be carried out in some order.
func checkGraph(goal string, steps []run.Step) error {
	if strings.TrimSpace(goal) == "" || len(steps) == 0 || len(steps) > maxSteps {
		return fmt.Errorf("give a goal, and from 1 to %d steps", maxSteps)
	}
	return automation.CheckSteps(steps)
}

func (t toolbox) addFinding(ctx context.Context, finding run.Finding) (string, error) {
	finding.Severity = strings.ToLower(finding.Severity)
	switch {
	case !slices.Contains([]string{"critical", "major", "minor", "nit"}, finding.Severity):
		return "", errors.New("severity must be critical, major, minor or nit")
	case strings.TrimSpace(finding.Title) == "":
		return "", errors.New("the finding needs a title")
	case len(finding.Title)+len(finding.Detail)+len(finding.Path) > maxFindingBytes:
		return "", fmt.Errorf("a finding may hold %d bytes: shorten it", maxFindingBytes)
	}
	return "Recorded.", t.deliver(ctx, func(d *run.Deliverables) error {
		if slices.Contains(d.Findings, finding) {
			return nil
		}
		if len(d.Findings) == maxFindings {
			return fmt.Errorf("a review may hold %d findings: sum up the rest in your closing words", maxFindings)
		}
		d.Findings = append(d.Findings, finding)
		return nil
	})
}

type giveUpReason struct {
	Reason string `json:"reason" jsonschema:"what stands in the way, and what you tried"`
}

func (t toolbox) giveUp(ctx context.Context, in giveUpReason) (string, error) {
	reason := run.Headline(in.Reason, 1000)
	if reason == "" {
		return "", errors.New("give the reason")
	}
	return "That is recorded, and your work so far will be saved. You can stop now.",
		t.deliver(ctx, func(d *run.Deliverables) error { d.GaveUp = reason; return nil })
}
