package workflows

import (
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

func keyword(name, value string) temporal.SearchAttributeUpdate {
	return temporal.NewSearchAttributeKeyKeyword(name).ValueSet(value)
}

// publish makes the workflow findable by who and what it is for.
func (d *dispatch) publish(ctx workflow.Context) error {
	updates := []temporal.SearchAttributeUpdate{
		keyword(contract.AttributeRun, d.RunID), keyword(contract.AttributeAgent, d.Agent),
		keyword(contract.AttributeSpace, d.Space), keyword(contract.AttributeWakeReason, string(d.WakeReason)),
	}
	if d.PipelineRunID != "" {
		updates = append(updates, keyword(contract.AttributePipelineRun, d.PipelineRunID))
	}
	return workflow.UpsertTypedSearchAttributes(ctx, updates...)
}

// enter shows what the workflow is doing now.
func (d *dispatch) enter(ctx workflow.Context, phase string) {
	d.Phase = phase
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("%s\n\n**Now:** %s\n\nSpace %s, attempt %d. See `dispatch show %s`.",
		d.Summary(), contract.Markdown(phase), contract.Markdown(d.Space), d.Attempt, run.ShortID(d.RunID)))
}

// report returns the error, if any, by which Temporal shows how the chain ended.
func (d *dispatch) report(ctx workflow.Context, last run.Log) error {
	d.enter(ctx, last.Outcome()+". "+run.Headline(last.Summary, 300))
	if last.ErrorFamily != "" {
		if err := workflow.UpsertTypedSearchAttributes(ctx, keyword(contract.AttributeErrorFamily, string(last.ErrorFamily))); err != nil {
			return err
		}
	}
	switch {
	case last.Status != run.Errored:
		return nil
	case last.StoppedBy != "":
		return temporal.NewCanceledError(last)
	default:
		return temporal.NewNonRetryableApplicationError(last.Summary+"\n"+last.Remedy, string(last.ErrorFamily), nil, last)
	}
}
