package control

import (
	"slices"
	"testing"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

var broken = run.Failf(run.Unknown, "It broke.")

// retryFailed returns the ids of the runs that a bulk retry takes up.
func (r rig) retryFailed(failed []run.Run, dryRun bool) (ids []string) {
	for _, replay := range must(r.RetryFailed(r.t.Context(), failed, runs.BulkOptions{DryRun: dryRun}, ada)) {
		if replay.Skipped == "" {
			ids = append(ids, replay.Run.ID)
		}
	}
	return ids
}

func (r rig) preview() []string {
	return r.retryFailed(must(r.FailedRuns(r.t.Context(), store.RunFilter{})), true)
}

func TestABulkRetryRunsThePreviewedRunsOnceEach(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	first := r.finish(r.ask("First", 0).ID, broken)
	r.finish(r.ask("Second", 0).ID, broken)
	previewed := r.preview()
	r.finish(r.ask("Unseen", 0).ID, broken)

	named := append([]string{run.ShortID(first.ID)}, previewed...)
	for _, want := range [][]string{previewed, nil} {
		if got := r.retryFailed(must(r.NamedRuns(ctx, r.DB.ViewOf(run.Owner), first.WorkspaceID, named)), false); !slices.Equal(got, want) {
			t.Errorf("retried %v, want %v", got, want)
		}
		if open := r.open(); len(open) != 2 {
			t.Errorf("%d runs were started", len(open))
		}
	}
	_, err := r.NamedRuns(ctx, r.DB.ViewOf(run.Owner), "another workspace", named)
	r.refused(err, "has no run")

	private := must(r.Accept(ctx, run.Request{Prompt: "Secret", Repos: []run.Source{{Location: t.TempDir()}}}, ada))
	_, err = r.NamedRuns(ctx, r.DB.ViewOf("a member"), private.WorkspaceID, []string{private.ID})
	r.refused(err, "has no run")
}

func TestABulkRetryLeavesSupersededFailuresAlone(t *testing.T) {
	for name, c := range map[string]struct {
		afterwards func(r rig, earlier run.Run)
		retried    bool
	}{
		"a later run delivered":  {afterwards: func(r rig, _ run.Run) { r.finish(r.ask("Try it this way", 0).ID, nil) }},
		"the task was sent anew": {afterwards: func(r rig, _ run.Run) { r.ask("Work", 0) }},
		"another task failed":    {retried: true, afterwards: func(r rig, _ run.Run) { r.finish(r.ask("Other work", 0).ID, broken) }},
		"an earlier task's retry delivered": {retried: true, afterwards: func(r rig, earlier run.Run) {
			r.finish(must(r.Retry(r.t.Context(), earlier, runs.RetryOptions{}, ada)).ID, nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newTeam(t)
			earlier := r.finish(r.ask("Earlier work", 0).ID, broken)
			failed := r.finish(r.ask("Work", 0).ID, broken)
			c.afterwards(r, earlier)
			for _, runs := range [][]run.Run{{failed}, {r.run(earlier.ID), failed}} {
				if got := slices.Contains(r.retryFailed(runs, true), failed.ID); got != c.retried {
					t.Errorf("among %d runs, it is retried: %v", len(runs), got)
				}
			}
		})
	}
}

func TestABulkRetryLeavesACancelledTicketAlone(t *testing.T) {
	r := newTeam(t)
	ticket := r.ticket(automation.TicketChange{Assignee: "Dev"})
	r.finish(ticket.RunID, broken)
	must(r.change(ticket, automation.TicketChange{Status: automation.TicketCancelled}))
	if got := r.preview(); len(got) > 0 {
		t.Errorf("would retry %v", got)
	}
}
