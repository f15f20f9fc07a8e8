package workflows

import (
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// This file is what an operator sees of a Dispatch workflow in Temporal.

// status answers the status query.
func (d *dispatch) status() (contract.Status, error) {
	return contract.Status{RunInfo: d.run, Phase: d.phase}, nil
}

// setPhase shows what the workflow is doing now, in the status query and in the Temporal UI. It adds nothing to the history.
func (d *dispatch) setPhase(ctx workflow.Context, phase string) {
	d.phase = phase
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("%s\n\n**Now:** %s\n\nSpace %s, attempt %d. See `dispatch show %s`.",
		d.run.Summary(), contract.Markdown(phase), contract.Markdown(d.run.Space), d.run.Attempt, run.ShortID(d.run.RunID)))
}

// setSearchAttributes lets operators find the workflow by its run, agent, space, wake reason and pipeline run.
func (d *dispatch) setSearchAttributes(ctx workflow.Context) error {
	updates := []temporal.SearchAttributeUpdate{
		keyword(contract.AttributeRun, d.run.RunID),
		keyword(contract.AttributeAgent, d.run.Agent),
		keyword(contract.AttributeSpace, d.run.Space),
		keyword(contract.AttributeWakeReason, string(d.run.WakeReason)),
	}
	if d.run.PipelineRunID != "" {
		updates = append(updates, keyword(contract.AttributePipelineRun, d.run.PipelineRunID))
	}
	return workflow.UpsertTypedSearchAttributes(ctx, updates...)
}

// reportOutcome shows how the chain ended, and returns the error that gives the workflow the matching status:
// completed, cancelled or failed. The error carries the log as its detail, which starter.ResultOf reads.
func (d *dispatch) reportOutcome(ctx workflow.Context, last run.Log) error {
	d.setPhase(ctx, last.Outcome()+". "+run.Headline(last.Summary, 300))
	if last.ErrorFamily != "" {
		family := keyword(contract.AttributeErrorFamily, string(last.ErrorFamily))
		if err := workflow.UpsertTypedSearchAttributes(ctx, family); err != nil {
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

func keyword(name, value string) temporal.SearchAttributeUpdate {
	return temporal.NewSearchAttributeKeyKeyword(name).ValueSet(value)
}
