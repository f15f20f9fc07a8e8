package workflows

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// attemptsTest runs Attempts over a stand-in for the database, and a Dispatch that takes as many hours as its run's id has letters.
type attemptsTest struct {
	*environment
	// candidates has the latest run of each candidate, by the id of its first.
	candidates   map[string]run.Log
	candidatesMu sync.Mutex
	// afterChild, if it is set, is called when a child has delivered. Its error fails the child.
	afterChild func(runID string) error
}

func pendingRun(id string) run.Log {
	return run.Log{ID: id, ChainID: id, Verdict: run.Verdict{Status: run.Pending}}
}

func newAttemptsTest(t *testing.T) *attemptsTest {
	a := &attemptsTest{environment: newEnvironment(t), candidates: map[string]run.Log{}}
	for _, id := range []string{"a", "bb", "ccc"} {
		a.candidates[id] = pendingRun(id)
	}
	stub(a.environment, contract.AdmitAttempts, func(contract.Admission) (attempts.Ranking, error) { return a.rank(), nil })
	stub(a.environment, contract.RankAttempts, func(contract.Ref) (attempts.Ranking, error) { return a.rank(), nil })
	answer(a.environment, contract.AwaitChain, run.Log{})
	answer(a.environment, contract.Control, contract.None{})
	a.RegisterWorkflowWithOptions(a.dispatch, workflow.RegisterOptions{Name: contract.Workflow})
	return a
}

func (a *attemptsTest) dispatch(ctx workflow.Context, request run.Request) (run.Log, error) {
	candidate := map[byte]string{'a': "a", 'b': "bb", 'c': "ccc"}[request.RunID[0]]
	if err := workflow.Sleep(ctx, time.Duration(len(request.RunID))*time.Hour); err != nil {
		a.store(candidate, run.Log{ID: request.RunID, StoppedBy: "ada", Verdict: run.Verdict{Status: run.Errored}})
		return run.Log{}, err
	}
	a.store(candidate, delivered(request.RunID))
	if a.afterChild != nil {
		return run.Log{}, a.afterChild(request.RunID)
	}
	return delivered(request.RunID), nil
}

func (a *attemptsTest) store(candidate string, latest run.Log) {
	a.candidatesMu.Lock()
	defer a.candidatesMu.Unlock()
	a.candidates[candidate] = latest
}

func (a *attemptsTest) rank() attempts.Ranking {
	a.candidatesMu.Lock()
	defer a.candidatesMu.Unlock()
	ids := slices.Sorted(maps.Keys(a.candidates))
	var entries []attempts.Entry
	for _, id := range ids {
		entries = append(entries, attempts.EntryOf([]run.Log{a.candidates[id]}, a.start))
	}
	ranking := attempts.Rank(entries, attempts.Cost)
	ranking.Set = &attempts.Set{ID: "set", RunIDs: ids}
	return ranking
}

func (a *attemptsTest) execute() { a.ExecuteWorkflow(Attempts, run.Request{RunID: "set"}) }

func outcomesOf(ranking attempts.Ranking) (outcomes []string) {
	for _, entry := range ranking.Entries {
		outcomes = append(outcomes, entry.Run.ID+" "+entry.Outcome)
	}
	return outcomes
}

func TestAttemptsRunSideBySide(t *testing.T) {
	a := newAttemptsTest(t)
	var status contract.AttemptsStatus
	a.RegisterDelayedCallback(func() { status = queryStatus[contract.AttemptsStatus](a.environment) }, 90*time.Minute)
	a.execute()

	expect(t, "the result", []string{"a delivered", "bb delivered", "ccc delivered"}, outcomesOf(resultOf[attempts.Ranking](a.environment)))
	expect(t, "the steps", []string{"AdmitAttempts", "RankAttempts"}, a.steps())
	expect(t, "when they were ranked", []time.Duration{3 * time.Hour}, a.timesOf("RankAttempts"))
	expect(t, "the status", contract.AttemptsStatus{SetID: "set", Open: []string{"bb", "ccc"}}, status)
}

func TestAFailedAttemptEndsNoOther(t *testing.T) {
	a := newAttemptsTest(t)
	a.afterChild = func(runID string) error {
		if runID != "a" {
			return nil
		}
		a.store("a", run.Log{ID: "a", Verdict: run.Verdict{Status: run.Errored, ErrorFamily: run.Unknown}})
		return errors.New("it failed")
	}
	a.execute()
	expect(t, "the result", []string{"bb delivered", "ccc delivered", "a failed"}, outcomesOf(resultOf[attempts.Ranking](a.environment)))
}

func TestAttemptsWaitForARetry(t *testing.T) {
	a := newAttemptsTest(t)
	a.RegisterDelayedCallback(func() { a.store("a", pendingRun("again")) }, 90*time.Minute)
	a.execute()
	expect(t, "the result", []string{"again delivered", "bb delivered", "ccc delivered"}, outcomesOf(resultOf[attempts.Ranking](a.environment)))
}

func TestCancelledAttemptsAreStoppedAndStillRanked(t *testing.T) {
	a := newAttemptsTest(t)
	stub(a.environment, contract.Control, func(request contract.ControlRequest) (contract.None, error) {
		a.store(request.RunID, run.Log{ID: request.RunID, StoppedBy: "ada", Verdict: run.Verdict{Status: run.Errored}})
		return contract.None{}, nil
	})
	a.RegisterDelayedCallback(a.CancelWorkflow, 90*time.Minute)
	a.execute()

	cancelled, ok := errors.AsType[*temporal.CanceledError](a.GetWorkflowError())
	var ranking attempts.Ranking
	if !ok || cancelled.Details(&ranking) != nil {
		t.Fatalf("the workflow ended with %v", a.GetWorkflowError())
	}
	expect(t, "the ranking", []string{"a delivered", "bb stopped", "ccc stopped"}, outcomesOf(ranking))
}

func TestAPipelinesRefusedAttemptsStartNothing(t *testing.T) {
	a := newAttemptsTest(t)
	stub(a.environment, contract.AdmitAttempts, func(contract.Admission) (attempts.Ranking, error) {
		return attempts.Ranking{}, temporal.NewNonRetryableApplicationError("too many", contract.InvalidRequest, nil)
	})
	a.ExecuteWorkflow(Attempts, run.Request{Prompt: "Work", Attempts: 99})

	cause, ok := errors.AsType[*temporal.ApplicationError](a.GetWorkflowError())
	if !ok || cause.Type() != contract.InvalidRequest || cause.Message() != "too many" {
		t.Errorf("the workflow ended with %v", a.GetWorkflowError())
	}
	expect(t, "the steps", []string{"AdmitAttempts on dispatch"}, a.steps())
}
