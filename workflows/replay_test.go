package workflows_test

import (
	"log/slog"
	"path/filepath"
	"testing"

	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/step"
	"github.com/dispatch/dispatch/workflows"
)

func replay(file string, code func(workflow.Context, run.Request) (run.Log, error)) error {
	replayer := worker.NewWorkflowReplayer()
	replayer.RegisterWorkflowWithOptions(code, workflow.RegisterOptions{Name: step.Workflow})
	return replayer.ReplayWorkflowHistoryFromJSONFile(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), file)
}

// TestReplay proves that this code can take over the workflows that earlier releases started.
func TestReplay(t *testing.T) {
	files, err := filepath.Glob("testdata/*/*.json")
	if err != nil || len(files) == 0 {
		t.Fatalf("no histories: %v", err)
	}
	oneStepMore := func(ctx workflow.Context, request run.Request) (run.Log, error) {
		workflow.NewTimer(ctx, 1)
		return workflows.Dispatch(ctx, request)
	}
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			if err := replay(file, workflows.Dispatch); err != nil {
				t.Errorf("an upgrade would strand such a workflow (see docs/contributing.md): %v", err)
			}
			if replay(file, oneStepMore) == nil {
				t.Error("this history also fits a workflow with another step, so it guards nothing")
			}
		})
	}
}
