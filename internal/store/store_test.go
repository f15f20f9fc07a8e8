package store

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a fresh database with one space.
type fixture struct {
	*Store
	t      *testing.T
	ctx    context.Context
	reopen func() (*Store, error)
	space  run.Space
}

var suite = map[string]func(fixture){
	"events count from one with no gap":    eventsHaveNoGap,
	"a part of the journal is stored once": journalIsStoredOnce,
	"any bytes can be stored":              anyBytes,
	"a void reply is marked":               voidReply,
	"a failed transaction leaves nothing":  rollback,
	"runs are found by prefix and filter":  findRuns,
	"the conversation follows the turns":   conversationOrder,
	"a deleted space frees its name":       spaceNames,
	"a rate limit only grows":              rateLimits,
	"reopening keeps all, and refuses new": reopening,
	"watchers are woken by a commit":       watchers,
}

func TestStore(t *testing.T) {
	postgres := testenv.Postgres(t)
	for name, check := range suite {
		for _, database := range []string{"sqlite", "postgres"} {
			t.Run(database+"/"+name, func(t *testing.T) {
				f := fixture{t: t, ctx: t.Context()}
				path := filepath.Join(t.TempDir(), "odd name?#%.db")
				f.reopen = func() (*Store, error) { return OpenSQLite(f.ctx, path) }
				if database == "postgres" {
					url := postgres.NewDatabase(t)
					f.reopen = func() (*Store, error) { return OpenPostgres(f.ctx, url) }
				}
				f.Store = must(f.reopen())
				defer f.Close()
				f.space = run.Space{ID: uuid.NewString(), WorkspaceID: must(f.Workspace(f.ctx, "Default")).ID, Name: "Main"}
				f.write(func(tx *Tx) error { return tx.AddSpace(f.ctx, f.space) })
				check(f)
			})
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](f fixture, got, want T) {
	f.t.Helper()
	if got != want {
		f.t.Errorf("got %v, want %v", got, want)
	}
}

func (f fixture) write(change func(*Tx) error) {
	f.t.Helper()
	if err := f.Write(f.ctx, change); err != nil {
		f.t.Error(err)
	}
}

func (f fixture) addRun(id string) string {
	r := run.Run{Log: run.Log{ID: id, ChainID: id, SpaceID: f.space.ID, CreatedAt: time.Now(), Verdict: run.Verdict{Status: run.Pending}}}
	f.write(func(tx *Tx) error { return tx.AddRun(f.ctx, r) })
	return id
}

func (f fixture) all(id string) (events []run.Event) {
	equal(f, f.EachEvent(f.ctx, id, func(e run.Event) { events = append(events, e) }), nil)
	return events
}

func eventsHaveNoGap(f fixture) {
	id := f.addRun(uuid.NewString())
	var writers sync.WaitGroup
	for size := range 8 {
		writers.Go(func() {
			f.write(func(tx *Tx) error { return tx.Append(f.ctx, id, make([]run.Event, size*80)...) })
		})
	}
	writers.Wait()
	events := f.all(id)
	equal(f, len(events), 28*80)
	for i, e := range events {
		equal(f, e.Seq, int64(i+1))
	}
	must(f.UpdateRun(f.ctx, id, func(r *run.Run) { r.Status = run.Completed }))
	equal(f, f.Write(f.ctx, func(tx *Tx) error { return tx.Append(f.ctx, id, run.Event{}) }), ErrStale)
	equal(f, must(f.UpdateRun(f.ctx, id, func(r *run.Run) { r.Status = run.Running })).Status, run.Completed)
}

func journalIsStoredOnce(f fixture) {
	id := f.addRun(uuid.NewString())
	store := func(tx *Tx) error {
		if err := tx.Advance(f.ctx, id, 0, 100); err != nil {
			return err
		}
		return tx.Append(f.ctx, id, run.Event{Type: run.EventText})
	}
	f.write(store)
	equal(f, f.Write(f.ctx, store), ErrStale)
	equal(f, must(f.Progress(f.ctx, id)), Progress{Seq: 1, Offset: 100})
}

func anyBytes(f fixture) {
	id, nasty := f.addRun(uuid.NewString()), "a\x00b\xffc"
	f.write(func(tx *Tx) error {
		return errors.Join(
			tx.Append(f.ctx, id, run.Event{Text: nasty, Reply: nasty, Arguments: []byte(`{"x":"` + nasty)}, run.Event{Text: strings.Repeat("é", 1<<20)}),
			tx.AddMessage(f.ctx, &f.space, run.Message{ID: "m", Text: nasty, Author: nasty, Turn: 1}),
		)
	})
	must(f.UpdateRun(f.ctx, id, func(r *run.Run) { r.Summary, r.Output = nasty, []byte("\"\xff\"") }))
	events := f.all(id)
	equal(f, events[0].Text, "a\uFFFDb\uFFFDc")
	equal(f, len(events[1].Text) < run.MaxEventBytes+100 && strings.Contains(events[1].Text, "bytes cut"), true)
	equal(f, must(f.Message(f.ctx, "m")).Text, events[0].Text)
	_, err := f.FindSpace(f.ctx, f.space.WorkspaceID, nasty)
	equal(f, errors.Is(err, ErrNotFound), true)
}

func voidReply(f fixture) {
	id := f.addRun(uuid.NewString())
	f.write(func(tx *Tx) error {
		return tx.Append(f.ctx, id, run.Event{Reply: "a"}, run.Event{Reply: "b"}, run.Event{Voids: "b"}, run.Event{Voids: "b"}, run.Event{Reply: "b"})
	})
	for i, e := range f.all(id) {
		equal(f, e.Void, i == 1)
	}
}

func rollback(f fixture) {
	id, failure := f.addRun(uuid.NewString()), errors.New("no")
	woken, stop := f.Watch(Outbox)
	defer stop()
	equal(f, f.Write(f.ctx, func(tx *Tx) error {
		return errors.Join(tx.Enqueue(f.ctx, OutboxMessage{RunID: id, Kind: StartRunWorkflow}), failure)
	}) != nil, true)
	equal(f, len(must(f.OutboxMessages(f.ctx)))+len(woken), 0)
}

func findRuns(f fixture) {
	a, b := f.addRun("abcd1234-0000-4000-8000-000000000000"), f.addRun("abcd9999-ffff-4fff-8fff-ffffffffffff")
	equal(f, must(f.FindRun(f.ctx, "ABCD1")).ID, a)
	equal(f, must(f.FindRun(f.ctx, "abcd9999-f")).ID, b)
	_, err := f.FindRun(f.ctx, "abcd")
	equal(f, strings.Contains(err.Error(), "more than one"), true)
	for _, unknown := range []string{"", "abce", "%", "abcd1234' OR 1=1"} {
		_, err = f.FindRun(f.ctx, unknown)
		equal(f, errors.Is(err, ErrNotFound), true)
	}
	must(f.UpdateRun(f.ctx, a, func(r *run.Run) { r.Status, r.ErrorFamily = run.Errored, run.ProcessLost }))
	equal(f, must(f.Runs(f.ctx, RunFilter{Family: run.ProcessLost, Since: time.Now().Add(-time.Hour), Limit: 9}))[0].ID, a)
	equal(f, len(must(f.Runs(f.ctx, RunFilter{Since: time.Now().Add(time.Hour), Limit: 9}))), 0)
	equal(f, must(f.FirstInQueue(f.ctx, f.space.ID)).ID, b)
}

func conversationOrder(f fixture) {
	f.write(func(tx *Tx) (err error) {
		for _, m := range []run.Message{{ID: "task 1", Turn: 1}, {ID: "task 2", Turn: 2}, {ID: "task 3", Turn: 3, Queued: true}, {ID: "reply 1", Turn: 1}} {
			err = errors.Join(err, tx.AddMessage(f.ctx, &f.space, m))
		}
		return err
	})
	var ids []string
	for _, m := range must(f.Conversation(f.ctx, f.space.ID, 0, 3, 9)) {
		ids = append(ids, m.ID)
	}
	equal(f, slices.Equal(ids, []string{"task 1", "reply 1", "task 2"}), true)
}

func spaceNames(f fixture) {
	second := run.Space{ID: uuid.NewString(), WorkspaceID: f.space.WorkspaceID, Name: "MAIN"}
	for _, want := range []string{f.space.ID, second.ID} {
		f.write(func(tx *Tx) error { return tx.AddSpace(f.ctx, second) })
		equal(f, must(f.FindSpace(f.ctx, f.space.WorkspaceID, "main")).ID, want)
		f.space.Deleted = true
		f.write(func(tx *Tx) error { return tx.PutSpace(f.ctx, f.space) })
	}
}

func rateLimits(f fixture) {
	for _, millis := range []int64{2000, 9000, 5000} {
		f.write(func(tx *Tx) error { return tx.LimitUntil(f.ctx, "key", time.UnixMilli(millis)) })
	}
	equal(f, must(f.LimitedUntil(f.ctx, "key")).UnixMilli(), 9000)
	equal(f, must(f.LimitedUntil(f.ctx, "other")).UnixMilli(), 0)
}

func reopening(f fixture) {
	again := must(f.reopen())
	equal(f, must(again.Space(f.ctx, f.space.ID)).Name, "Main")
	equal(f, len(must(again.Agents(f.ctx, f.space.WorkspaceID))), 1)
	equal(f, again.Close(), nil)
	f.write(func(tx *Tx) error {
		return tx.execute(f.ctx, "prepare the test",
			`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`)
	})
	_, err := f.reopen()
	equal(f, err != nil && strings.Contains(err.Error(), "upgrade Dispatch"), true)
}

// watchers uses a second connection on PostgreSQL, as another host would.
func watchers(f fixture) {
	watcher := f.Store
	if f.listener != nil {
		watcher = must(f.reopen())
		defer watcher.Close()
	}
	id := f.addRun(uuid.NewString())
	woken, stop := watcher.Watch(RunTopic(id))
	defer stop()
	f.write(func(tx *Tx) error { return tx.Append(f.ctx, id, run.Event{}) })
	<-woken
	equal(f, len(must(watcher.Events(f.ctx, id, 0))), 1)
}
