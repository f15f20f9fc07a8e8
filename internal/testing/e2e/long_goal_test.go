package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/activities"
	"github.com/dispatch/dispatch/internal/control"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"github.com/dispatch/dispatch/internal/temporal/engine"
	"github.com/dispatch/dispatch/internal/testing/testenv"
	"github.com/dispatch/dispatch/workflows"
)

// TestLongGoal runs the real Goal workflow on real Temporal, over a stand-in Dispatch that spends a cent and launches nothing.
// `make chaos` gives it 1,000 segments.
func TestLongGoal(t *testing.T) {
	t.Parallel()
	slog.SetLogLoggerLevel(slog.LevelWarn) // the segments are accepted and closed in this process, with a line for each
	segments := int(numberFromEnv(t, "DISPATCH_GOAL_SEGMENTS", 110))
	w, ctx, dir := &world{t: t}, t.Context(), t.TempDir()
	db, err := store.OpenSQLite(ctx, filepath.Join(dir, "db"))
	w.check(err)
	defer db.Close()
	keys, err := keyring.New(db, func(name string) string { return map[string]string{"ANTHROPIC_API_KEY": providerKey}[name] }, "secret")
	w.check(err)
	temporal, err := engine.Open(ctx, engine.Config{Program: testenv.Program(t, "dispatch-temporal"), Dir: filepath.Join(dir, "temporal"), Log: slog.New(slog.DiscardHandler)})
	w.check(err)
	defer temporal.Close()
	known, err := catalog.Load("", nil)
	w.check(err)
	services, c := control.Connect(&runs.Service{DB: db, Keys: keys, Catalog: known}), temporal.Client()

	spend := func(ctx context.Context, id string) (run.Log, error) {
		r, err := db.Run(ctx, id)
		if err == nil {
			err = ledger.New(ctx, db, r).Record(ctx, run.ModelCall{ID: "call", Finished: true, Usage: run.Usage{CostMicros: run.MicrosPerCent}})
		}
		if err == nil {
			r, err = services.Runs.Finalize(ctx, runs.Closure{RunID: id, Ending: run.Ending{Spoke: true}})
		}
		return r.Log, err
	}
	own := worker.New(c, contract.TaskQueue, worker.Options{})
	own.RegisterWorkflow(workflows.Goal)
	activities.Register(own, &activities.Activities{Runs: services.Runs, Automations: services.Automations})
	own.RegisterWorkflowWithOptions(func(ctx workflow.Context, request run.Request) (l run.Log, err error) {
		ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute})
		err = workflow.ExecuteLocalActivity(ctx, spend, request.RunID).Get(ctx, &l)
		return l, err
	}, workflow.RegisterOptions{Name: contract.Workflow})
	w.check(own.Start())
	defer own.Stop()

	receipt, err := services.Runs.Send(ctx, run.Request{Prompt: fmt.Sprintf("/goal go on --budget %.2f", float64(segments)/100)}, runs.Caller{Name: "ada"}, false)
	w.check(err)
	id := receipt.Goal.WorkflowID()
	handle, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: contract.TaskQueue}, workflows.Goal, contract.GoalState{GoalID: receipt.Goal.ID})
	w.check(err)
	next := handle.GetRunID()
	w.check(handle.Get(ctx, nil))
	g, err := store.Goals.Get(ctx, db.Reader, receipt.Goal.ID)
	if w.check(err); g.Status != automation.BudgetExhausted || g.Segments != segments || g.SpentMicros != int64(segments)*run.MicrosPerCent {
		t.Errorf("the goal ended as %+v", g.Goal)
	}

	histories, longest := 0, 0
	for ; next != ""; histories++ {
		length := 0
		for events := c.GetWorkflowHistory(ctx, id, next, false, 0); events.HasNext(); length++ {
			event, err := events.Next()
			w.check(err)
			next = event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
		}
		longest = max(longest, length)
	}
	if t.Logf("%d segments in %d histories of up to %d events", segments, histories, longest); histories < segments/50 || longest > 1000 {
		t.Error("the history is not bounded")
	}
}
