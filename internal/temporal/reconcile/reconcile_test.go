package reconcile

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/dispatch/dispatch/internal/control"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

const (
	running    = enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
	terminated = enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED
	timedOut   = enumspb.WORKFLOW_EXECUTION_STATUS_TIMED_OUT
)

var ada = runs.Caller{Name: "ada", UserID: run.Owner}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// fixture is the reconciler of the host "here", on a real database and a fake Temporal. It is also that host's Runner.
type fixture struct {
	*Reconciler
	t        *testing.T
	db       *store.Store
	temporal *fakeTemporal
	// agentsEnded lists the runs that Close was called for.
	agentsEnded []string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, temporal: &fakeTemporal{workflows: map[string]fakeWorkflow{}}}
	f.db = must(store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db")))
	t.Cleanup(func() { f.check(f.db.Close()) })
	getenv := func(name string) string { return map[string]string{"ANTHROPIC_API_KEY": "key"}[name] }
	services := control.Connect(&runs.Service{DB: f.db, Catalog: must(catalog.Load("", nil)), Keys: must(keyring.New(f.db, getenv, "secret")), Host: "here"})
	f.Reconciler = New(Config{
		Runs:         services.Runs,
		Automations:  services.Automations,
		Runner:       f,
		RevokeTokens: func(context.Context) error { return nil },
		Temporal:     f.temporal,
		Identity:     "here/now",
	})
	return f
}

func (f *fixture) Close(_ context.Context, runID string, _ run.Ending, _ func(string)) error {
	f.agentsEnded = append(f.agentsEnded, runID)
	return nil
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) write(change func(*store.Tx) error) { f.check(f.db.Write(f.t.Context(), change)) }

// emptyOutbox does what the relay does once Temporal has taken every message.
func (f *fixture) emptyOutbox() {
	for _, message := range must(f.db.OutboxMessages(f.t.Context())) {
		f.write(func(tx *store.Tx) error { return tx.DeleteOutboxMessage(f.t.Context(), message) })
	}
}

// accept stores a run, whose start is then in the outbox.
func (f *fixture) accept(change func(*run.Run)) run.Run {
	r := must(f.config.Runs.Accept(f.t.Context(), run.Request{Prompt: "Work"}, ada))
	f.write(func(tx *store.Tx) error {
		_, err := tx.UpdateRun(f.t.Context(), r.ID, change)
		return err
	})
	return r
}

// on returns the change by which a run has been admitted, and provisioned on a host.
func on(host string) func(*run.Run) {
	return func(r *run.Run) {
		r.Execution = run.Execution{First: "first", Current: "first"}
		r.Place(host)
		r.Provision(run.Provisioning{Host: host})
	}
}

func (f *fixture) followUp() automation.FollowUp {
	space := must(f.config.Runs.OpenSpace(f.t.Context(), run.Request{}))
	followUp := automation.FollowUp{ID: uuid.NewString(), SpaceID: space.ID, Schedule: automation.Schedule{Text: "Look again", In: "1h"}}
	return must(f.config.Automations.FollowUp(f.t.Context(), followUp, automations.AuthorOf(ada)))
}

func (f *fixture) goal() automation.Goal {
	return *must(f.config.Runs.Send(f.t.Context(), run.Request{Prompt: "/goal Finish"}, ada, false)).Goal
}

func (f *fixture) goalStatus(id string) automation.Status {
	return must(store.Goals.Get(f.t.Context(), f.db.Reader, id)).Status
}

func TestWhichRunsAreClosed(t *testing.T) {
	queued := func(*run.Run) {}
	child := func(r *run.Run) { r.Starter = "parent" }
	lost := func(r *run.Run) {
		on("there")(r)
		r.LoseHost("there")
	}
	for name, c := range map[string]struct {
		state func(*run.Run)
		// A zero status stands for a workflow that Temporal does not know.
		workflow, parent enumspb.WorkflowExecutionStatus
		inOutbox         bool

		wantOutcome    string
		wantAgentEnded bool
	}{
		"its workflow is running":             {state: on("here"), workflow: running, wantOutcome: "pending"},
		"its workflow was terminated":         {state: on("here"), workflow: terminated, wantOutcome: "stopped", wantAgentEnded: true},
		"its workflow timed out":              {state: on("here"), workflow: timedOut, wantOutcome: "failed", wantAgentEnded: true},
		"Temporal has lost its workflow":      {state: on("here"), wantOutcome: "failed", wantAgentEnded: true},
		"it is another host's":                {state: on("there"), workflow: terminated, wantOutcome: "pending"},
		"its host is lost":                    {state: lost, workflow: timedOut, wantOutcome: "processLost"},
		"it was terminated in the queue":      {state: queued, workflow: terminated, wantOutcome: "stopped"},
		"the relay has yet to start it":       {state: queued, inOutbox: true, wantOutcome: "pending"},
		"nobody will start it":                {state: queued, wantOutcome: "failed"},
		"its parent has yet to start it":      {state: child, parent: running, wantOutcome: "pending"},
		"its parent was terminated before it": {state: child, parent: terminated, wantOutcome: "stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			r := f.accept(c.state)
			if !c.inOutbox {
				f.emptyOutbox()
			}
			for id, status := range map[string]enumspb.WorkflowExecutionStatus{r.WorkflowID: c.workflow, "parent": c.parent} {
				if status != enumspb.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED {
					f.temporal.workflows[id] = fakeWorkflow{status: status}
				}
			}

			f.check(f.sweepRuns(t.Context()))
			f.tasks.Wait()

			after := must(f.db.Run(t.Context(), r.ID))
			expect(t, "the outcome", c.wantOutcome, after.Outcome())
			expect(t, "whether the agent was ended", c.wantAgentEnded, len(f.agentsEnded) == 1)
			expect(t, "the recovery", "", after.NextRunID)
		})
	}
}

func TestAnOutageOfTemporalEndsNothing(t *testing.T) {
	f := newFixture(t)
	r := f.accept(on("here"))
	goal := f.goal()
	f.emptyOutbox()
	f.temporal.outage = errors.New("connection refused")

	for _, sweep := range []func(context.Context) error{f.sweepRuns, f.sweepAutomations} {
		if err := sweep(t.Context()); !errors.Is(err, f.temporal.outage) {
			t.Errorf("the sweep gave %v", err)
		}
	}
	f.tasks.Wait()

	expect(t, "the run", run.Pending, must(f.db.Run(t.Context(), r.ID)).Status)
	expect(t, "the goal", automation.Active, f.goalStatus(goal.ID))
}

func TestOnlyActivitiesThatACrashCutOffAreRetried(t *testing.T) {
	f := newFixture(t)
	restart := time.Now()
	activity := func(id, worker string, state enumspb.PendingActivityState, sinceRestart time.Duration) *workflowpb.PendingActivityInfo {
		return &workflowpb.PendingActivityInfo{ActivityId: id, LastWorkerIdentity: worker, State: state, LastStartedTime: timestamppb.New(restart.Add(sinceRestart))}
	}
	const started = enumspb.PENDING_ACTIVITY_STATE_STARTED
	f.temporal.workflows[f.accept(on("here")).WorkflowID] = fakeWorkflow{status: running, activities: []*workflowpb.PendingActivityInfo{
		activity("of an earlier server", "here/before", started, time.Second),
		activity("from before Temporal's restart", "here/now", started, -time.Second),
		activity("healthy", "here/now", started, time.Second),
		activity("of another host", "here-2/before", started, -time.Second),
		activity("waiting for its retry", "here/before", enumspb.PENDING_ACTIVITY_STATE_SCHEDULED, -time.Second),
	}}
	f.noteTemporalRestart(restart)

	f.check(f.sweepRuns(t.Context()))

	expect(t, "the retries", []string{"of an earlier server", "from before Temporal's restart"}, f.temporal.retried)
}

func TestRunClosesWhatItFindsAndStopsWithItsContext(t *testing.T) {
	f := newFixture(t)
	r := f.accept(on("here"))
	f.temporal.workflows[r.WorkflowID] = fakeWorkflow{status: terminated}
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		f.Run(ctx)
	}()

	last := must(f.config.Runs.AwaitChain(ctx, r))
	cancel()
	<-stopped

	expect(t, "who stopped the run", contract.TemporalUser, last.StoppedBy)
}

func TestAutomationsThatAreListedAsRunningAreNotDescribed(t *testing.T) {
	f := newFixture(t)
	for range 5 {
		f.temporal.workflows[f.followUp().WorkflowID()] = fakeWorkflow{status: running}
	}
	justStarted := f.goal()
	f.temporal.workflows[justStarted.WorkflowID()] = fakeWorkflow{status: running, unlisted: true}
	f.emptyOutbox()
	notStarted := f.goal()

	f.check(f.sweepAutomations(t.Context()))

	expect(t, "the pages listed", 3, f.temporal.pages)
	expect(t, "the workflows described", []string{justStarted.WorkflowID()}, f.temporal.described)
	expect(t, "the goal that is not listed yet", automation.Active, f.goalStatus(justStarted.ID))
	expect(t, "the goal that is still in the outbox", automation.Active, f.goalStatus(notStarted.ID))
}

func TestWithNoAutomationsTemporalIsNotAsked(t *testing.T) {
	f := newFixture(t)

	f.check(f.sweepAutomations(t.Context()))

	expect(t, "the pages listed", 0, f.temporal.pages)
}

func TestOnlyTheFirstHostThatIsUpSettlesAGoal(t *testing.T) {
	f := newFixture(t)
	goal := f.goal()
	f.emptyOutbox()
	f.temporal.workflows[goal.WorkflowID()] = fakeWorkflow{status: terminated}
	heartbeat := func(host string, validFor time.Duration) {
		f.write(func(tx *store.Tx) error {
			return tx.PutHost(t.Context(), run.Host{Name: host, DueAt: time.Now().Add(validFor)})
		})
	}
	for _, host := range []string{"before", "here", "later"} {
		heartbeat(host, time.Hour)
	}

	f.check(f.sweepAutomations(t.Context()))
	expect(t, "the goal while another host sweeps", automation.Active, f.goalStatus(goal.ID))

	heartbeat("before", 0)
	f.check(f.sweepAutomations(t.Context()))
	expect(t, "the goal once that host is away", automation.Paused, f.goalStatus(goal.ID))
}

func TestAFollowUpEndsOnlyIfAPersonEndedItsWorkflow(t *testing.T) {
	for name, c := range map[string]struct {
		workflow    *fakeWorkflow
		wantRestart bool
	}{
		"terminated by a person": {workflow: &fakeWorkflow{status: terminated, terminatedBy: "ada@laptop"}},
		"terminated by Temporal": {workflow: &fakeWorkflow{status: terminated, terminatedBy: historyService}, wantRestart: true},
		"unknown to Temporal":    {wantRestart: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			workflowID := f.followUp().WorkflowID()
			f.emptyOutbox()
			if c.workflow != nil {
				f.temporal.workflows[workflowID] = *c.workflow
			}

			f.check(f.sweepAutomations(t.Context()))

			kept := len(must(store.FollowUps.Active(t.Context(), f.db.Reader))) == 1
			expect(t, "whether the follow-up is kept", c.wantRestart, kept)
			restarted := must(f.db.InOutbox(t.Context(), store.OutboxMessage{Kind: store.StartWorkflow, WorkflowID: workflowID}))
			expect(t, "whether it gets a new workflow", c.wantRestart, restarted)
		})
	}
}
