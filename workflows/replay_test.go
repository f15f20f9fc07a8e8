package workflows_test

import (
	"log/slog"
	"path/filepath"
	"testing"

	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/step"
	"github.com/dispatch/dispatch/workflows"
)

// register adds a workflow as it is, or with one step more.
func register[In, Out any](replayer worker.WorkflowReplayer, name string, changed bool, code func(workflow.Context, In) (Out, error)) {
	replayer.RegisterWorkflowWithOptions(func(ctx workflow.Context, in In) (Out, error) {
		if changed {
			workflow.NewTimer(ctx, 1)
		}
		return code(ctx, in)
	}, workflow.RegisterOptions{Name: name})
}

func replay(file string, changed bool) error {
	replayer := worker.NewWorkflowReplayer()
	register(replayer, step.Workflow, changed, workflows.Dispatch)
	register(replayer, step.GoalWorkflow, changed, workflows.Goal)
	register(replayer, step.OrchestrationWorkflow, changed, workflows.Orchestration)
	register(replayer, step.FollowUpWorkflow, changed, func(ctx workflow.Context, due step.Due) (*struct{}, error) {
		return nil, workflows.FollowUp(ctx, due)
	})
	register(replayer, step.ReactionWorkflow, changed, func(ctx workflow.Context, reaction step.Reaction) (*struct{}, error) {
		return nil, workflows.Reaction(ctx, reaction)
	})
	return replayer.ReplayWorkflowHistoryFromJSONFile(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), file)
}

// TestReplay proves that this code can take over the workflows that earlier releases started.
func TestReplay(t *testing.T) {
	files, err := filepath.Glob("testdata/*/*.json")
	if err != nil || len(files) == 0 {
		t.Fatalf("no histories: %v", err)
	}
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			if err := replay(file, false); err != nil {
				t.Errorf("an upgrade would strand such a workflow (see docs/contributing.md): %v", err)
			}
			if replay(file, true) == nil {
				t.Error("this history also fits a workflow with another step, so it guards nothing")
			}
		})
	}
}
