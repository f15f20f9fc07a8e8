package control

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is the service on a real database. The tests play the agents and the workflows.
type rig struct {
	*runs.Service
	Automations *automations.Service
	t           *testing.T
}

func newRig(t *testing.T, db *store.Store) rig {
	t.Cleanup(func() { _ = db.Close() })
	getenv := func(name string) string { return map[string]string{"ANTHROPIC_API_KEY": "key"}[name] }
	services := Connect(&runs.Service{DB: db, Catalog: must(catalog.Load("", nil)), Keys: must(keyring.New(db, getenv, "secret"))})
	return rig{services.Runs, services.Automations, t}
}

func sqlite(t *testing.T) *store.Store {
	return must(store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db")))
}

func (r rig) book(caller run.Run, id string, micros int64, finished bool) {
	call := run.ModelCall{ID: id, Model: caller.Model, Finished: finished, Usage: run.Usage{Tokens: run.Tokens{Output: 1}, CostMicros: micros}}
	if err := ledger.New(r.t.Context(), r.DB, caller).Record(r.t.Context(), call); err != nil {
		r.t.Fatal(err)
	}
}

// finish closes a run as its driver and its workflow would, and returns where its chain stands.
func (r rig) finish(id string, failure *run.Failure) run.Run {
	if cutoff := must(r.DB.Run(r.t.Context(), id)).Cutoff; cutoff != nil {
		failure = cutoff
	}
	return must(r.Finalize(r.t.Context(), runs.Closure{RunID: id, Ending: run.Ending{Spoke: true, Failure: failure}, Execution: run.Execution{First: id, Current: id}}))
}

var ada = runs.Caller{Name: "ada", UserID: run.Owner}

// newTeam is a rig whose default workspace has the agents Dev and Pal, and the skill tidy.
func newTeam(t *testing.T) rig {
	r := newRig(t, sqlite(t))
	r.apply("{agents: [{name: Dev}, {name: Pal}], skills: [{name: tidy, body: Sort the imports.}]}")
	return r
}

func (r rig) apply(file string) {
	must(roster.Apply(r.t.Context(), r.DB, must(teamfile.Load(disk.Local{}, "team.yaml", []byte(file), "")), false))
}

func (r rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) refused(err error, why string) {
	r.t.Helper()
	if _, invalid := errors.AsType[*run.InvalidError](err); !invalid || !strings.Contains(err.Error(), why) {
		r.t.Errorf("got %v, want a refusal with %q", err, why)
	}
}

// send is a message of ada's in the space "here", which may steer.
func (r rig) send(text string) automation.Receipt {
	return must(r.Send(r.t.Context(), run.Request{Space: "here", Prompt: text}, ada, true))
}

func (r rig) run(id string) run.Run { return must(r.DB.Run(r.t.Context(), id)) }

// answer has a run say something, and end.
func (r rig) answer(id, words string, failure *run.Failure) run.Run {
	ctx := r.t.Context()
	r.check(r.DB.Write(ctx, func(tx *store.Tx) error { return tx.Append(ctx, id, run.Event{Type: run.EventText, Text: words}) }))
	return r.finish(id, failure)
}

// open lists the runs that have not closed.
func (r rig) open() []run.Run { return must(r.DB.OpenRuns(r.t.Context())) }
