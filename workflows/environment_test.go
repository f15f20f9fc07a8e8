package workflows

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// skippingTime returns Temporal's test environment, whose clock jumps ahead whenever the workflow only waits for a timer.
func skippingTime() *testsuite.TestWorkflowEnvironment {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	env.SetTestTimeout(time.Minute)
	env.SetWorkerOptions(worker.Options{Interceptors: Interceptors(), DeadlockDetectionTimeout: time.Minute})
	return env
}

// environment is skippingTime with a record of the activities that the workflow has called.
type environment struct {
	*testsuite.TestWorkflowEnvironment
	t     *testing.T
	start time.Time

	mu    sync.Mutex
	calls []call
}

// call is one call of an activity.
type call struct {
	name string
	// queue is empty for a local activity.
	queue string
	// after is the time since the start of the test.
	after time.Duration
}

func newEnvironment(t *testing.T) *environment {
	env := skippingTime()
	return &environment{TestWorkflowEnvironment: env, t: t, start: env.Now()}
}

// stub gives an activity an implementation, in place of any that it had.
func stub[In, Out any](e *environment, name contract.Activity[In, Out], implementation func(In) (Out, error)) {
	e.RegisterActivityWithOptions(func(ctx context.Context, input In) (Out, error) {
		made := call{name: name.Name(), after: e.elapsed()}
		if info := activity.GetInfo(ctx); !info.IsLocalActivity {
			made.queue = info.TaskQueue
		}
		e.mu.Lock()
		e.calls = append(e.calls, made)
		e.mu.Unlock()
		return implementation(input)
	}, activity.RegisterOptions{Name: name.Name(), DisableAlreadyRegisteredCheck: true})
}

// answer has an activity return the results in turn, and the last one from then on.
func answer[In, Out any](e *environment, name contract.Activity[In, Out], results ...Out) {
	stub(e, name, func(In) (Out, error) {
		calls := len(e.callsOf(name.Name()))
		return results[min(calls, len(results))-1], nil
	})
}

func (e *environment) elapsed() time.Duration { return e.Now().Sub(e.start) }

// callsOf lists the calls of the named activities so far, or with no name, of all.
func (e *environment) callsOf(names ...string) []call {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.calls), func(c call) bool { return len(names) > 0 && !slices.Contains(names, c.name) })
}

// steps lists the names of all the calls in order, each with its task queue unless it was local.
func (e *environment) steps() []string {
	var steps []string
	for _, c := range e.callsOf() {
		if c.queue == "" {
			steps = append(steps, c.name)
		} else {
			steps = append(steps, c.name+" on "+c.queue)
		}
	}
	return steps
}

// timesOf lists when an activity was called, to the second.
func (e *environment) timesOf(name string) []time.Duration {
	var times []time.Duration
	for _, c := range e.callsOf(name) {
		times = append(times, c.after.Round(time.Second))
	}
	return times
}

// queryStatus returns the workflow's answer to the status query.
func queryStatus[Status any](e *environment) Status {
	var status Status
	encoded, err := e.QueryWorkflow(contract.QueryStatus)
	if err == nil {
		err = encoded.Get(&status)
	}
	if err != nil {
		e.t.Errorf("query the status: %v", err)
	}
	return status
}

// resultOf returns the result of a workflow that must have completed.
func resultOf[Result any](e *environment) Result {
	e.t.Helper()
	var result Result
	if err := e.GetWorkflowResult(&result); err != nil {
		e.t.Fatalf("the workflow failed after %v: %v", e.steps(), err)
	}
	return result
}

func expect[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
