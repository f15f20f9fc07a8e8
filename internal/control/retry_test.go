package control

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func TestARetryTakesTheLimitsThatTheRemedyNames(t *testing.T) {
	r := newTeam(t)
	spent := r.finish(r.ask("Work", 250).ID, run.Failf(run.BudgetExceeded, "It is spent."))
	if want := "`dispatch retry " + run.ShortID(spent.ID) + " --budget 5`"; !strings.Contains(spent.Remedy, want) {
		t.Errorf("the remedy is %q, want it to have %s", spent.Remedy, want)
	}

	_, err := r.Retry(t.Context(), spent, runs.RetryOptions{Limits: run.RetryLimits{Silence: run.Duration(5 * time.Hour)}}, ada)
	r.refused(err, "out of range")
	_, err = r.RetryFailed(t.Context(), nil, runs.BulkOptions{DryRun: true, Limits: run.RetryLimits{BudgetCents: -1}}, ada)
	r.refused(err, "out of range")

	limits := run.RetryLimits{BudgetCents: 500, Silence: run.Duration(time.Hour), Memory: 1 << 30}
	replays := must(r.RetryFailed(t.Context(), []run.Run{spent}, runs.BulkOptions{Limits: limits}, ada))
	next := r.run(replays[0].NewRunID)
	want := spent.Terms
	want.Ceiling = run.Ceiling{BudgetID: next.ID, AllowanceMicros: 5_000_000}
	want.Silence = limits.Silence
	want.UsualSilence = false
	want.Memory = limits.Memory
	if diff := cmp.Diff(want, next.Terms); diff != "" {
		t.Errorf("the retry's terms (-want +got):\n%s", diff)
	}
}

func TestAgentsAndModelsAreUnderstoodByTheirOwnNames(t *testing.T) {
	r := withCredentials(t, map[string]string{"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o", "GEMINI_API_KEY": "g"})
	for _, c := range []struct {
		asked run.Choice
		want  string
	}{
		{run.Choice{Model: "claude-opus-4-5"}, "builtin [] anthropic/claude-opus-4-5"},
		{run.Choice{Model: "o3"}, "builtin [] openai/o3"},
		{run.Choice{Model: "openai/claude-opus-4-5"}, "builtin [] openai/claude-opus-4-5"},
		{run.Choice{Adapter: "codex", Model: "gpt-5.5"}, "acp [codex] openai/gpt-5.5"},
		{run.Choice{Adapter: "Gemini", Model: "gemini-2.5-pro"}, "acp [gemini] gemini/gemini-2.5-pro"},
		{run.Choice{Adapter: "claude-code", Model: "claude-haiku-4-5"}, "claude [] anthropic/claude-haiku-4-5"},
	} {
		made := must(r.choose(c.asked, ada))
		if got := fmt.Sprint(made.Adapter, " ", made.Command, " ", made.Model); got != c.want {
			t.Errorf("%+v gave %s, want %s", c.asked, got, c.want)
		}
	}
}

func TestRunsAreListedByTheWordsThatTheyAreShownWith(t *testing.T) {
	onBothDatabases(t, func(r rig, runID string) {
		ctx := r.t.Context()
		// More runs than a page holds, in groups of equal age. Every hundredth has given up.
		template := r.run(runID)
		var want []string
		r.check(r.DB.Write(ctx, func(tx *store.Tx) error {
			for i := range 1100 {
				added := template
				added.ID = fmt.Sprintf("copy-%04d", i)
				added.ChainID = added.ID
				added.Turn = int64(i + 10)
				added.CreatedAt = template.CreatedAt.Add(-time.Duration(i/300+1) * time.Minute)
				added.Status = run.Completed
				if i%100 == 99 {
					added.ErrorCode = run.CodeGaveUp
					want = append(want, added.ID)
				}
				if err := tx.AddRun(ctx, added); err != nil {
					return err
				}
			}
			return nil
		}))
		for _, limit := range []int{3, 100} {
			var got []string
			for _, found := range must(r.DB.Runs(ctx, store.RunFilter{Words: must(run.ParseStatusFilter("Gave-Up,stopped")), Limit: limit})) {
				got = append(got, found.ID)
			}
			if diff := cmp.Diff(want[:min(limit, len(want))], got); diff != "" {
				r.t.Errorf("with a limit of %d (-want +got):\n%s", limit, diff)
			}
		}
	})
}
