package e2e

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
	"github.com/dispatch/dispatch/workflows"
)

var record = flag.String("record", "", "keep the workflow histories of these tests in workflows/testdata/`NAME`")

func (w *world) history(workflowID string) *historypb.History {
	w.t.Helper()
	history := &historypb.History{}
	for events := w.temporalClient().GetWorkflowHistory(w.context(), workflowID, "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		w.check(err)
		history.Events = append(history.Events, event)
	}
	return history
}

// workflowEnd waits for the end of a run's workflow, and says how it ended.
func (w *world) workflowEnd(l run.Log) (status enumspb.WorkflowExecutionStatus) {
	w.t.Helper()
	temporal := w.temporalClient()
	w.eventually("the workflow to end", func() bool {
		described, err := temporal.DescribeWorkflowExecution(context.Background(), l.WorkflowID, "")
		w.check(err)
		status = described.GetWorkflowExecutionInfo().GetStatus()
		return status != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
	})
	return status
}

// replay checks that a run's history replays once its workflow has ended. With -record it keeps the history under a name.
func (w *world) replay(name string, l run.Log) {
	w.t.Helper()
	w.replayWorkflow(name, l.WorkflowID)
}

// replayWorkflow is replay for a workflow of any type.
func (w *world) replayWorkflow(name, workflowID string) {
	w.t.Helper()
	w.workflowEnd(run.Log{WorkflowID: workflowID})
	history := w.history(workflowID)
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{Interceptors: workflows.Interceptors(), DisableDeadlockDetection: true})
	w.check(err)
	for _, code := range workflows.All() {
		replayer.RegisterWorkflow(code)
	}
	w.check(replayer.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history))
	if *record == "" {
		return
	}
	machine, err := os.Hostname()
	w.check(err)
	me, err := user.Current()
	w.check(err)
	anonymous := strings.NewReplacer(w.dir, "/home/ada", w.status().Host, "host-1", me.Username+"@"+machine, "ada@host",
		`"`+machine+":", `"host:`, "@"+machine+"@", "@host@", `"`+me.Username+": ", `"ada: `)
	w.check(proxy.VisitPayloads(w.context(), history, proxy.VisitPayloadsOptions{
		Visitor: func(_ *proxy.VisitPayloadsContext, payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
			for _, payload := range payloads {
				payload.Data = []byte(anonymous.Replace(string(payload.GetData())))
			}
			return payloads, nil
		},
	}))
	data, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(history)
	w.check(err)
	dir := filepath.Join(testenv.Root(), "workflows", "testdata", *record)
	w.check(os.MkdirAll(dir, 0o755))
	w.check(os.WriteFile(filepath.Join(dir, name+".json"), []byte(anonymous.Replace(string(data))+"\n"), 0o644))
}
