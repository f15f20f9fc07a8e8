package control

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// queueRig is a rig whose tests play the workflows of queued runs, and read the signals that are sent to them.
type queueRig struct{ rig }

func TestQueuedRunsAreWoken(t *testing.T) {
	postgres := testenv.Postgres(t)
	for name, test := range map[string]func(queueRig){
		"only the next run in the space":             queueRig.nextInSpace,
		"not while a recovery keeps the turn":        queueRig.recoveryKeepsTurn,
		"by a hand-back":                             queueRig.handBack,
		"when a subagent stops writing":              queueRig.nextWriter,
		"for room, in the order of acceptance":       queueRig.roomInOrder,
		"in place of one that no longer wants room":  queueRig.roomPassesOn,
		"past one that waits for another, full host": queueRig.pastAFullHost,
		"when a host is undrained":                   queueRig.undrain,
	} {
		t.Run(name+" on SQLite", func(t *testing.T) { test(queueRig{newRig(t, sqlite(t))}) })
		t.Run(name+" on PostgreSQL", func(t *testing.T) {
			test(queueRig{newRig(t, must(store.OpenPostgres(t.Context(), postgres.NewDatabase(t))))})
		})
	}
}

func (q queueRig) addHost(name string, capacity int) {
	host := run.Host{Name: name, Capacity: capacity, DueAt: time.Now().Add(time.Hour)}
	q.check(q.DB.Write(q.t.Context(), func(tx *store.Tx) error { return tx.PutHost(q.t.Context(), host) }))
}

// accept stores a run, whose workflow has taken no step yet.
func (q queueRig) accept(space, task string) run.Run {
	return must(q.Accept(q.t.Context(), run.Request{Space: space, Prompt: task}, ada))
}

// submit is accept, after which the run asks for a host once.
func (q queueRig) submit(space, task string) run.Run {
	r := q.accept(space, task)
	must(q.Clear(q.t.Context(), r.ID))
	return r
}

func (q queueRig) expectPlaced(r run.Run, host string) {
	q.t.Helper()
	if placement := must(q.Clear(q.t.Context(), r.ID)); placement.Host != host {
		q.t.Errorf("%q got %+v, want the host %s", r.Task, placement, host)
	}
}

func (q queueRig) expectWaiting(r run.Run, reason string) {
	q.t.Helper()
	placement := must(q.Clear(q.t.Context(), r.ID))
	if logged := q.run(r.ID).WaitingFor; !strings.Contains(placement.Reason, reason) || logged != placement.Reason {
		q.t.Errorf("%q got %+v and its log says %q, want a wait for %q", r.Task, placement, logged, reason)
	}
}

// expectWoken checks which runs have been sent the wake-up signal since the last call, and empties the outbox.
func (q queueRig) expectWoken(want ...string) {
	q.t.Helper()
	ctx := q.t.Context()
	tasks := map[string]string{}
	for _, r := range q.open() {
		tasks[r.WorkflowID] = r.Task
	}
	var got []string
	for _, message := range must(q.DB.OutboxMessages(ctx)) {
		if message.Name == contract.SignalWake {
			got = append(got, tasks[message.WorkflowID])
		}
		q.check(q.DB.Write(ctx, func(tx *store.Tx) error { return tx.DeleteOutboxMessage(ctx, message) }))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		q.t.Errorf("the woken runs (-want +got):\n%s", diff)
	}
}

func (q queueRig) nextInSpace() {
	q.addHost("a", 9)
	first, second, third, fourth := q.submit("s", "first"), q.submit("s", "second"), q.submit("s", "third"), q.submit("s", "fourth")
	q.expectWoken()

	q.finish(third.ID, nil)
	q.expectWoken("fourth")
	q.expectWaiting(fourth, "behind run "+run.ShortID(second.ID))

	q.finish(first.ID, nil)
	q.expectWoken("second")
	q.expectPlaced(second, "a")
}

func (q queueRig) recoveryKeepsTurn() {
	q.addHost("a", 1)
	first := q.submit("s", "first")
	q.submit("s", "second")
	q.submit("t", "elsewhere")

	recovery := q.finish(first.ID, run.Failf(run.ProcessLost, "It vanished."))
	q.expectWoken("elsewhere")

	q.finish(recovery.ID, nil)
	q.expectWoken("second")
}

func (q queueRig) handBack() {
	q.addHost("a", 1)
	first := q.submit("s", "first")
	q.finish(first.ID, nil)
	space := must(q.TakeOver(q.t.Context(), first.SpaceID, "ada"))
	held := q.accept("s", "held")
	q.expectWaiting(held, "a hand-back")

	q.check(q.HandBack(q.t.Context(), space.ID, *space.TakeOver, ""))

	q.expectWoken("held")
	q.expectPlaced(held, "a")
}

func (q queueRig) nextWriter() {
	q.addHost("a", 1)
	parent := q.submit("s", "parent")
	spawn := func(task string, write bool) run.Run { return must(q.Spawn(q.t.Context(), parent, task, task, write)) }
	writer, reader, next := spawn("writer", true), spawn("reader", false), spawn("next writer", true)
	q.expectWaiting(next, "its turn to write")

	q.finish(reader.ID, nil)
	q.expectWoken()

	q.finish(writer.ID, nil)
	q.expectWoken("next writer")
	q.expectPlaced(next, "a")
}

func (q queueRig) roomInOrder() {
	q.addHost("a", 1)
	first, second, third := q.submit("1", "first"), q.accept("2", "second"), q.accept("3", "third")
	q.expectWaiting(third, "room on the host a")
	q.expectWaiting(second, "room on the host a")

	q.finish(first.ID, nil)
	q.expectWoken("second")

	// The room is kept for the second run, however late it asks.
	newcomer := q.accept("4", "newcomer")
	q.expectWaiting(newcomer, "room on the host a")
	q.expectWaiting(third, "room on the host a")
	q.finish(newcomer.ID, nil)
	q.expectWoken()
	q.expectPlaced(second, "a")

	q.finish(second.ID, nil)
	q.expectWoken("third")
	q.expectPlaced(third, "a")
}

func (q queueRig) roomPassesOn() {
	q.addHost("a", 1)
	first, stopped, delayed, last := q.submit("1", "first"), q.submit("2", "stopped"), q.submit("3", "delayed"), q.submit("4", "last")
	q.finish(first.ID, nil)
	q.expectWoken("stopped")

	q.finish(stopped.ID, nil)
	q.expectWoken("delayed")

	q.check(q.DB.Write(q.t.Context(), func(tx *store.Tx) error {
		_, err := tx.UpdateRun(q.t.Context(), delayed.ID, func(r *run.Run) { r.NotBefore = time.Now().Add(time.Hour) })
		return err
	}))
	q.expectWaiting(delayed, "its retry time")
	q.expectWoken("last")
	q.expectPlaced(last, "a")
}

func (q queueRig) pastAFullHost() {
	q.addHost("a", 1)
	q.finish(q.submit("lives-on-a", "earlier").ID, nil)
	q.submit("1", "fills a")
	q.addHost("b", 1)
	fillsB := q.submit("2", "fills b")
	q.submit("lives-on-a", "needs a")
	anywhere := q.submit("3", "anywhere")

	q.finish(fillsB.ID, nil)

	q.expectWoken("anywhere")
	q.expectPlaced(anywhere, "b")
}

func (q queueRig) undrain() {
	q.addHost("a", 2)
	fleet := hosts.New(q.Service)
	must(fleet.Drain(q.t.Context(), "a", true))
	for _, task := range []string{"first", "second", "third"} {
		q.expectWaiting(q.accept(task, task), "all are draining or away")
	}

	must(fleet.Drain(q.t.Context(), "a", false))

	q.expectWoken("first", "second")
}
