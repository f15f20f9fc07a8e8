package workflows

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.temporal.io/api/sdk/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

const dollar = 100 * run.MicrosPerCent

// goalTest runs Goal over a stand-in for the database, and a Dispatch whose every segment takes an hour and spends all that it may.
type goalTest struct {
	*environment
	limits      automation.Limits
	spentMicros int64
	// outcome gives the log of the nth segment, counted from 1.
	outcome func(n int) run.Log
	// rulings lists what the workflow gave RuleGoal.
	rulings []contract.GoalRuling
}

func newGoalTest(t *testing.T, limits automation.Limits) *goalTest {
	g := &goalTest{environment: newEnvironment(t), limits: limits, outcome: func(int) run.Log { return delivered("segment") }}
	stub(g.environment, contract.ReadGoal, func(contract.GoalState) (contract.GoalReading, error) {
		return contract.GoalReading{Current: true, Limits: g.limits, SpentMicros: g.spentMicros}, nil
	})
	stub(g.environment, contract.RuleGoal, func(ruling contract.GoalRuling) (contract.RunInfo, error) {
		g.rulings = append(g.rulings, ruling)
		if ruling.Status != automation.Active {
			return contract.RunInfo{}, nil
		}
		g.spentMicros += ruling.AllowanceMicros
		return contract.RunInfo{RunID: fmt.Sprintf("segment%d", ruling.Segments+1)}, nil
	})
	g.RegisterWorkflowWithOptions(func(ctx workflow.Context, _ run.Request) (run.Log, error) {
		if err := workflow.Sleep(ctx, time.Hour); err != nil {
			return run.Log{}, err
		}
		return g.outcome(len(g.rulings)), nil
	}, workflow.RegisterOptions{Name: contract.Workflow})
	return g
}

func (g *goalTest) execute() { g.ExecuteWorkflow(Goal, contract.GoalState{GoalID: "goal"}) }

// expectEnd checks the workflow's result, and that RuleGoal was given it after the expected number of segments.
func (g *goalTest) expectEnd(status automation.Status, segments int) automation.Ruling {
	g.t.Helper()
	ruling := resultOf[automation.Ruling](g.environment)
	expect(g.t, "the status", status, ruling.Status)
	last := g.rulings[len(g.rulings)-1]
	expect(g.t, "the stored ruling", ruling, last.Ruling)
	expect(g.t, "the number of segments", segments, last.Segments)
	return ruling
}

func TestAGoalGoesOnUntilTheAgentCompletesIt(t *testing.T) {
	g := newGoalTest(t, automation.Limits{BudgetCents: 5000})
	g.outcome = func(n int) run.Log {
		segment := delivered("segment")
		if n == 3 {
			segment.GoalResult = "All tests pass."
		}
		return segment
	}

	g.execute()

	expect(t, "the reason", "All tests pass.", g.expectEnd(automation.Completed, 3).Reason)
}

func TestAGoalsLastSegmentGetsOnlyWhatIsLeft(t *testing.T) {
	g := newGoalTest(t, automation.Limits{BudgetCents: 1200})

	g.execute()

	expect(t, "the limit", automation.BudgetLimit, g.expectEnd(automation.BudgetExhausted, 3).LimitReached)
	var allowances []int64
	for _, ruling := range g.rulings {
		allowances = append(allowances, ruling.AllowanceMicros)
	}
	expect(t, "the allowances", []int64{5 * dollar, 5 * dollar, 2 * dollar, 0}, allowances)
}

func TestAGoalStartsNoSegmentAfterItsDeadline(t *testing.T) {
	g := newGoalTest(t, automation.Limits{BudgetCents: 5000})
	g.limits.Deadline = g.Now().Add(150 * time.Minute)

	g.execute()

	expect(t, "the limit", automation.DaysLimit, g.expectEnd(automation.BudgetExhausted, 3).LimitReached)
}

func TestAGoalFailsAfterThreeBadSegmentsInARow(t *testing.T) {
	g := newGoalTest(t, automation.Limits{BudgetCents: 5000})
	g.outcome = func(n int) run.Log {
		if n == 3 {
			return delivered("segment")
		}
		return run.Log{Verdict: run.Verdict{Status: run.Errored, ErrorFamily: run.Unknown}}
	}

	g.execute()

	g.expectEnd(automation.Failed, 6)
}

func TestCancellingAGoalsWorkflowStopsItsSegmentAndPausesIt(t *testing.T) {
	g := newGoalTest(t, automation.Limits{BudgetCents: 5000})
	var requests []contract.ControlRequest
	stub(g.environment, contract.Control, func(request contract.ControlRequest) (contract.None, error) {
		requests = append(requests, request)
		return contract.None{}, nil
	})
	answer(g.environment, contract.AwaitChain, run.Log{Verdict: run.Verdict{Status: run.Errored}, StoppedBy: contract.TemporalUser})
	g.RegisterDelayedCallback(g.CancelWorkflow, 90*time.Minute)

	g.execute()

	g.expectEnd(automation.Paused, 2)
	expect(t, "the requests", []contract.ControlRequest{{RunID: "segment2", Action: contract.ActionStop}}, requests)
}

func TestAGoalThatAnotherWorkflowHasTakenUpStartsNothing(t *testing.T) {
	g := newGoalTest(t, automation.Limits{})
	answer(g.environment, contract.ReadGoal, contract.GoalReading{Current: false, Limits: automation.Limits{BudgetCents: 5000}})

	g.execute()

	g.expectEnd(automation.Paused, 0)
}

func TestALongGoalContinuesAsNewWithItsTally(t *testing.T) {
	g := newGoalTest(t, automation.Limits{BudgetCents: 100_000})

	g.execute()

	continued, ok := errors.AsType[*workflow.ContinueAsNewError](g.GetWorkflowError())
	if !ok {
		t.Fatalf("the workflow ended with %v", g.GetWorkflowError())
	}
	var carried contract.GoalState
	if err := converter.GetDefaultDataConverter().FromPayloads(continued.Input, &carried); err != nil {
		t.Fatal(err)
	}
	want := contract.GoalState{GoalID: "goal", Tally: automation.Tally{Segments: roundsPerHistory, SpentMicros: roundsPerHistory * 5 * dollar}}
	expect(t, "the state", want, carried)
}

func TestAGoalShowsItsBudgetAndSpend(t *testing.T) {
	g := newGoalTest(t, automation.Limits{BudgetCents: 1200})
	var during contract.GoalStatus
	var page sdk.WorkflowMetadata
	g.RegisterDelayedCallback(func() {
		during = queryStatus[contract.GoalStatus](g.environment)
		// This is the query with which the Temporal UI fills a workflow's page.
		encoded, err := g.QueryWorkflow("__temporal_workflow_metadata")
		if err == nil {
			err = encoded.Get(&page)
		}
		if err != nil {
			t.Error(err)
		}
	}, 90*time.Minute)

	g.execute()

	want := contract.GoalStatus{
		GoalState: contract.GoalState{GoalID: "goal", Tally: automation.Tally{Segments: 1, SpentMicros: 5 * dollar}},
		Limits:    g.limits,
		Status:    automation.Active,
		RunID:     "segment2",
	}
	expect(t, "the status during the second segment", want, during)
	for _, text := range []string{"**Budget:** $12.00", "**Spent:** $5.00", "segment 2 is run segment2"} {
		if !strings.Contains(page.GetCurrentDetails(), text) {
			t.Errorf("the workflow's page lacks %q:\n%s", text, page.GetCurrentDetails())
		}
	}

	want.Tally = automation.Tally{Segments: 3, SpentMicros: 12 * dollar}
	want.Status, want.Reason, want.RunID = automation.BudgetExhausted, "It has spent its $12.00.", ""
	expect(t, "the status at the end", want, queryStatus[contract.GoalStatus](g.environment))
}
