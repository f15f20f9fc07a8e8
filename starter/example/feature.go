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
func Feature(ctx workflow.Context, repo, feature string) (report Report, err error) {
	repos := []starter.Repo{{Location: repo}}
	var plan struct{ Parts []string }
	if _, err := report.step(ctx, &plan, starter.Request{
		Repos: repos, Mode: "review", OutputSchema: json.RawMessage(planSchema),
		Prompt: "Split this feature into two parts that touch different files, and describe each in full: " + feature,
	}); err != nil {
		return report, err
	}

	report.Parts = make([]Part, len(plan.Parts))
	group := workflow.NewWaitGroup(ctx)
	for i, task := range plan.Parts {
		part := &report.Parts[i]
		part.Task = task
		group.Add(1)
		workflow.Go(ctx, func(ctx workflow.Context) {
			defer group.Done()
			work, err := report.step(ctx, nil, starter.Request{Repos: repos, Prompt: "Implement, test and commit this: " + task})
			if part.RunID = work.ID; err == nil {
				_, err = report.step(ctx, part, starter.Request{
					Space: work.SpaceID, Mode: "review", OutputSchema: json.RawMessage(verdictSchema),
					Prompt: "Review what was just done here, and give your verdict.",
				})
			}
			if err != nil {
				part.Reason = err.Error()
			}
		})
	}
	group.Wait(ctx)
	return report, nil
}

// step runs one agent, and decodes its output if there is a place for it.
func (r *Report) step(ctx workflow.Context, output any, request starter.Request) (result starter.Result, err error) {
	request.PipelineRunID, request.BudgetCents = workflow.GetInfo(ctx).WorkflowExecution.ID, 500
	if err = starter.Child(ctx, request).Get(ctx, &result); err != nil {
		result, _ = starter.ResultOf(err)
	}
	r.CostMicros = max(r.CostMicros, result.PipelineCostMicros)
	switch {
	case err != nil:
		return result, err
	case !result.Delivered: // a run can complete without doing its job
		return result, fmt.Errorf("run %s did not deliver: %s", result.ID, result.Summary)
	case output == nil:
		return result, nil
	}
	return result, json.Unmarshal(result.Output, output)
}
