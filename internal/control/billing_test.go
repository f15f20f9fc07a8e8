package control

import (
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/control/ledger"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// onBothDatabases runs a test with one pending run, on SQLite and on PostgreSQL.
func onBothDatabases(t *testing.T, test func(r rig, runID string)) {
	start := func(t *testing.T, db *store.Store) {
		r := newRig(t, db)
		test(r, must(r.Accept(t.Context(), run.Request{Prompt: "Work"}, ada)).ID)
	}
	t.Run("sqlite", func(t *testing.T) { start(t, sqlite(t)) })
	t.Run("postgres", func(t *testing.T) {
		start(t, must(store.OpenPostgres(t.Context(), testenv.Postgres(t).NewDatabase(t))))
	})
}

func TestACallIsBilledOnce(t *testing.T) {
	onBothDatabases(t, func(r rig, runID string) {
		ctx := r.t.Context()
		guess := run.ModelCall{ID: "c", Usage: run.Usage{Tokens: run.Tokens{Input: 900}, CostMicros: 90, Estimated: true}}
		final := run.ModelCall{ID: "c", Usage: run.Usage{Tokens: run.Tokens{Input: 500, Output: 7}, CostMicros: 57}, Finished: true}
		for _, call := range []run.ModelCall{guess, guess, final, final, guess} {
			r.check(r.DB.Write(ctx, func(tx *store.Tx) error { return ledger.RecordCall(ctx, tx, runID, call) }))
		}
		if diff := cmp.Diff(final.Usage, r.run(runID).Usage); diff != "" {
			r.t.Errorf("the run's usage (-want +got):\n%s", diff)
		}
		if events := must(r.DB.Events(ctx, runID, 0)); len(events) != 1 {
			r.t.Errorf("the run has %d events, want one usage event", len(events))
		}
	})
}

func TestAThousandTenthsOfACentMakeADollar(t *testing.T) {
	onBothDatabases(t, func(r rig, runID string) {
		ctx := r.t.Context()
		r.check(r.DB.Write(ctx, func(tx *store.Tx) error {
			for i := range 1000 {
				call := run.ModelCall{ID: strconv.Itoa(i), Usage: run.Usage{CostMicros: 1000}, Finished: true}
				if err := ledger.RecordCall(ctx, tx, runID, call); err != nil {
					return err
				}
			}
			return nil
		}))
		if got := run.Dollars(r.run(runID).CostMicros); got != "$1.00" {
			r.t.Errorf("the run cost %s", got)
		}
	})
}
