package workflows_test

import (
	"log/slog"
	"path/filepath"
	"testing"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/workflows"
)

// extraStep has every workflow start a timer first.
type extraStep struct {
	interceptor.WorkerInterceptorBase
	interceptor.WorkflowInboundInterceptorBase
}

func (s *extraStep) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	s.Next = next
	return s
}

func (s *extraStep) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	workflow.NewTimer(ctx, 1)
	return s.Next.ExecuteWorkflow(ctx, in)
}

func replay(file string, changes ...interceptor.WorkerInterceptor) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{Interceptors: append(workflows.Interceptors(), changes...), DisableDeadlockDetection: true})
	if err != nil {
		return err
	}
	for _, code := range workflows.All() {
		replayer.RegisterWorkflow(code)
	}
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
			if err := replay(file); err != nil {
				t.Errorf("an upgrade would strand such a workflow (see docs/contributing.md): %v", err)
			}
			if replay(file, &extraStep{}) == nil {
				t.Error("this history also fits a workflow with another step, so it guards nothing")
			}
		})
	}
}
