package driver_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/builtin"
	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/driver"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/store"
)

// limit is the silence limit of every run here.
const limit = 10 * time.Minute

// fakeShim stands in for the shim, whose sockets would keep the test's clock from moving.
type fakeShim struct {
	mu      sync.Mutex
	records []journal.Record
	read    int
	// commands are what the agent has been sent.
	commands []adapter.Command
	wake     chan struct{}
	// readTime is how long each record takes the driver.
	readTime time.Duration
}

func (s *fakeShim) add(r journal.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Key != "" && slices.ContainsFunc(s.records, func(old journal.Record) bool { return old.Key == r.Key }) {
		return
	}
	r.Time, r.End = time.Now(), int64(len(s.records)+1)
	s.records = append(s.records, r)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *fakeShim) Next() (journal.Record, bool, error) {
	time.Sleep(s.readTime)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.read == len(s.records) {
		return journal.Record{}, false, nil
	}
	s.read++
	return s.records[s.read-1], true, nil
}

func (s *fakeShim) Wake() <-chan struct{} { return s.wake }

func (s *fakeShim) Send(key string, note, line []byte) error {
	s.add(journal.Record{Kind: journal.KindInput, Key: key, Data: note})
	s.mu.Lock()
	defer s.mu.Unlock()
	var command adapter.Command
	if json.Unmarshal(line, &command) == nil && command != (adapter.Command{}) {
		s.commands = append(s.commands, command)
	}
	return nil
}

// CloseStdin does nothing: this agent never exits by itself.
func (*fakeShim) CloseStdin() error { return nil }

func (s *fakeShim) Stop(time.Duration) error {
	s.add(journal.Record{Kind: journal.KindExit, Exit: &journal.Exit{Code: 143, Signal: "SIGTERM"}})
	return nil
}

// rig is a driver with a real database, on the clock of testing/synctest. The test plays the agent.
type rig struct {
	*testing.T
	db   *store.Store
	run  run.Run
	shim *fakeShim
	// outputLimit is for the next driver.
	outputLimit run.Size
	// detach ends the driver, as the end of its server would.
	detach func()
}

func play(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r, ctx, id := &rig{T: t, shim: &fakeShim{wake: make(chan struct{}, 1)}}, t.Context(), uuid.NewString()
		var err error
		r.db, err = store.OpenSQLite(ctx, filepath.Join(t.TempDir(), "db"))
		r.must(err)
		defer r.db.Close()
		workspace, err := r.db.Workspace(ctx, "Default")
		r.must(err)
		r.run = run.Run{
			Log:   run.Log{ID: id, ChainID: id, MessageID: uuid.NewString(), SpaceID: uuid.NewString(), WorkspaceID: workspace.ID, Mode: run.Chat},
			Terms: run.Terms{Silence: run.Duration(limit), AwaitApprover: true},
		}
		r.run.Status = run.Pending
		r.write(func(tx *store.Tx) error {
			return tx.AddSpace(ctx, run.Space{ID: r.run.SpaceID, WorkspaceID: workspace.ID, Name: "main"})
		})
		r.write(func(tx *store.Tx) error { return tx.AddRun(ctx, r.run) })
		r.shim.add(journal.Record{Kind: journal.KindStart, PID: 42})
		r.attach(func() string { return "" })
		defer func() { r.detach() }()
		test(r)
	})
}

// attach starts a driver, which reads the journal from its start. It calls holding on each tick.
func (r *rig) attach(holding func() string) {
	ctx, cancel := context.WithCancel(r.Context())
	var driving sync.WaitGroup
	r.shim.read, r.detach = 0, func() { cancel(); driving.Wait() }
	driving.Go(func() {
		if err := driver.Drive(ctx, driver.Config{
			DB: r.db, RunID: r.run.ID, Conn: r.shim, Codec: builtin.Adapter{}.Codec(adapter.Launch{}),
			Opening: adapter.Message{ID: r.run.ID, Text: "Go."}, SteersMidTurn: true, OutputLimit: r.outputLimit,
			Guard: &approval.Guard{DB: r.db, Run: r.run}, GatewayWait: holding, OnProgress: func(driver.Progress) {},
		}); err != nil && ctx.Err() == nil {
			r.Error(err)
		}
	})
	synctest.Wait()
}

// restart leaves the agent without a driver for a while.
func (r *rig) restart(away time.Duration) {
	r.detach()
	time.Sleep(away)
	r.attach(func() string { return "" })
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(change func(*store.Tx) error) {
	r.Helper()
	r.must(r.db.Write(r.Context(), change))
	synctest.Wait()
}

// say has the agent write its signals, and lets the driver answer each.
func (r *rig) say(signals ...adapter.Signal) {
	for _, signal := range signals {
		line, err := json.Marshal(signal)
		r.must(err)
		r.shim.add(journal.Record{Kind: journal.KindStdout, Data: line})
		synctest.Wait()
	}
}

// begin has the agent get ready and take its task.
func (r *rig) begin() {
	r.say(adapter.Signal{Ready: &adapter.Ready{}}, adapter.Signal{Taken: r.run.ID})
}

// call has the agent ask to run a command.
func (r *rig) call(id, command string, timeout time.Duration) {
	arguments, err := json.Marshal(map[string]string{"command": command})
	r.must(err)
	r.say(
		adapter.Signal{Event: &run.Event{Type: run.EventToolCall, ID: id, Name: "bash", Arguments: arguments, TimeoutMillis: timeout.Milliseconds()}},
		adapter.Signal{Gate: &adapter.Gate{ID: id, CallID: id, Action: run.Action{Kind: run.ActionShell, Tool: "bash", Command: command}}})
}

func (r *rig) result(id string) {
	r.say(adapter.Signal{Event: &run.Event{Type: run.EventToolResult, ID: id}})
}

func (r *rig) rule(prefix string, effect policy.Effect) {
	r.write(func(tx *store.Tx) error {
		return tx.PutRule(r.Context(), r.run.WorkspaceID, policy.Rule{Scope: policy.ScopeWorkspace, Prefix: prefix, Effect: effect})
	})
}

// after lets time pass, and returns the run as it then stands.
func (r *rig) after(wait time.Duration) run.Run {
	r.Helper()
	time.Sleep(wait)
	synctest.Wait()
	now, err := r.db.Run(r.Context(), r.run.ID)
	r.must(err)
	return now
}

// lives checks that the run is still open after a wait, with the given liveness.
func (r *rig) lives(wait time.Duration, want run.Liveness) {
	r.Helper()
	if now := r.after(wait); now.Ending != nil || now.Liveness != want {
		r.Fatalf("the run is %s with the ending %+v, want it %s", now.Liveness, now.Ending, want)
	}
}

// fails checks that the agent has been ended after a wait, and why.
func (r *rig) fails(wait time.Duration, family run.Family, reason string) {
	r.Helper()
	ending := r.after(wait).Ending
	if ending == nil || ending.Failure == nil {
		r.Fatalf("the ending is %+v, want a failure", ending)
	}
	if f := ending.Failure; f.Family != family || !strings.Contains(f.Message, reason) {
		r.Fatalf("the run failed with %+v, want %s and %q", f, family, reason)
	}
}
