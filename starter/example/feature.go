package main

import (
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/starter"
)

const (
	planSchema = `{"type": "object", "required": ["parts"], "properties": {
		"parts": {"type": "array", "minItems": 2, "maxItems": 2, "items": {"type": "string"}}}}`
	verdictSchema = `{"type": "object", "required": ["approved", "reason"], "properties": {
		"approved": {"type": "boolean"}, "reason": {"type": "string"}}}`
)

// Report is the pipeline's result.
type Report struct {
	Parts      []Part `json:"parts"`
	CostMicros int64  `json:"costMicros"`
}

// Part is one piece of the feature. `dispatch fetch RunID` brings its work.
type Part struct {
	Task     string `json:"task"`
	RunID    string `json:"runId"`
	Approved bool   `json:"approved"`
	Reason   string `json:"reason"`
}

// Feature plans a feature in two parts, implements them in two spaces at once, and reviews each.
func Feature(ctx workflow.Context, repo, feature string) (Report, error) {
	var report Report
	repos := []starter.Repo{{Location: repo}}

	planned, err := report.runAgent(ctx, starter.Request{
		Repos:        repos,
		Mode:         "review",
		OutputSchema: json.RawMessage(planSchema),
		Prompt:       "Split this feature into two parts that touch different files, and describe each in full: " + feature,
	})
	if err != nil {
		return report, err
	}
	var plan struct{ Parts []string }
	if err := json.Unmarshal(planned.Output, &plan); err != nil {
		return report, fmt.Errorf("read the plan: %w", err)
	}

	report.Parts = make([]Part, len(plan.Parts))
	parts := workflow.NewWaitGroup(ctx)
	for i, task := range plan.Parts {
		part := &report.Parts[i]
		part.Task = task
		parts.Add(1)
		workflow.Go(ctx, func(ctx workflow.Context) {
			defer parts.Done()
			// A part that fails is reported as not approved, and the other goes on.
			if err := report.implementAndReview(ctx, repos, part); err != nil {
				part.Reason = err.Error()
			}
		})
	}
	parts.Wait(ctx)
	return report, nil
}

// implementAndReview has one agent implement a part in a new space, and another review it there. It fills in the part.
func (r *Report) implementAndReview(ctx workflow.Context, repos []starter.Repo, part *Part) error {
	work, err := r.runAgent(ctx, starter.Request{Repos: repos, Prompt: "Implement, test and commit this: " + part.Task})
	part.RunID = work.ID // The work of a run that failed is saved too.
	if err != nil {
		return err
	}
	review, err := r.runAgent(ctx, starter.Request{
		Space:        work.SpaceID,
		Mode:         "review",
		OutputSchema: json.RawMessage(verdictSchema),
		Prompt:       "Review what was just done here, and give your verdict.",
	})
	if err != nil {
		return err
	}
	return json.Unmarshal(review.Output, part)
}

// runAgent runs one step of the pipeline, and keeps the report's cost up to date. It fails unless the run has delivered.
func (r *Report) runAgent(ctx workflow.Context, request starter.Request) (starter.Result, error) {
	request.PipelineRunID = workflow.GetInfo(ctx).WorkflowExecution.ID
	request.BudgetCents = 500

	var result starter.Result
	err := starter.Child(ctx, request).Get(ctx, &result)
	if err != nil {
		result, _ = starter.ResultOf(err)
	}
	// Each result has the total of the whole pipeline run so far, and results can arrive out of order.
	r.CostMicros = max(r.CostMicros, result.PipelineCostMicros)
	if err != nil {
		return result, err
	}
	// A run can complete without doing its job.
	if !result.Delivered {
		return result, fmt.Errorf("run %s did not deliver: %s", result.ID, result.Summary)
	}
	return result, nil
}
