package pulls

import (
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
)

func TestDecide(t *testing.T) {
	t.Parallel()
	check := func(state forge.CheckState) forge.Check { return forge.Check{Name: "test", State: state} }
	fails := func(_ *pull.Record, s *sight) { s.checks = []forge.Check{check(forge.CheckFailed)} }
	conflicts := func(_ *pull.Record, s *sight) { s.pull.Mergeability, s.baseHead = forge.MergeConflict, "base" }
	type change = func(*pull.Record, *sight)
	// Each case changes a pull request that is green and approved, and has merging on.
	for name, test := range map[string]struct {
		changes    []change
		unfinished string
		want       decision
	}{
		"green and approved": {want: decision{merge: true}},
		"merging is off":     {changes: []change{func(p *pull.Record, _ *sight) { p.Merge = "" }}, want: decision{status: pull.Ready, reason: "a person to merge"}},
		"an earlier commit was approved": {
			changes: []change{func(_ *pull.Record, s *sight) { s.verdicts[0].Commit = "earlier" }},
			want:    decision{status: pull.Ready, reason: "waits for a review"},
		},
		"somebody else wants changes": {
			changes: []change{func(_ *pull.Record, s *sight) {
				s.verdicts = append(s.verdicts, forge.Review{Author: "bob", Verdict: forge.ChangesRequested, Commit: "earlier"})
			}},
			want: decision{status: pull.Ready, reason: "bob"},
		},
		"a draft":      {changes: []change{func(_ *pull.Record, s *sight) { s.pull.Draft = true }}, want: decision{status: pull.Ready, reason: "draft"}},
		"no CI so far": {changes: []change{func(_ *pull.Record, s *sight) { s.checks = nil }}, want: decision{status: pull.Checking, reason: "to start"}},
		"no CI for good": {
			changes: []change{func(p *pull.Record, s *sight) { s.checks, p.ChangedAt = nil, time.Time{} }},
			want:    decision{status: pull.Ready, reason: "no CI check"},
		},
		"a failure waits for the other checks": {
			changes: []change{func(_ *pull.Record, s *sight) {
				s.checks = []forge.Check{check(forge.CheckFailed), check(forge.CheckPending)}
			}},
			want: decision{status: pull.Checking, reason: "waits for CI"},
		},
		"a check never ends": {
			changes: []change{func(p *pull.Record, s *sight) { s.checks[0].State, p.ChangedAt = forge.CheckPending, time.Time{} }},
			want:    decision{status: pull.Stuck, reason: "has not ended"},
		},
		"a check still has not ended": {
			changes: []change{func(p *pull.Record, s *sight) {
				s.checks[0].State = forge.CheckPending
				p.Reason = decide(*p, *s, "", p.ChangedAt.Add(2*pendingLimit)).reason
			}},
			want: decision{status: pull.Stuck, reason: "has not ended"},
		},
		"an issue was only answered": {changes: []change{func(p *pull.Record, _ *sight) { p.Number = 0 }}, want: decision{status: pull.Done}},
		"more was asked while an issue was answered": {
			changes: []change{func(p *pull.Record, s *sight) { p.Number, s.feedback.text = 0, "And why?" }},
			want:    decision{wake: forFeedback},
		},
		"a failure": {changes: []change{fails}, want: decision{wake: forFailedCheck}},
		"the same failure": {
			changes: []change{fails, func(p *pull.Record, s *sight) { p.Handled = []string{failureKey(*s)} }},
			want:    decision{status: pull.Stuck, reason: "nothing to change"},
		},
		"the same failure after a resume": {
			changes: []change{fails, func(p *pull.Record, s *sight) { p.Handled, p.Resumed = []string{failureKey(*s)}, true }},
			want:    decision{wake: forFailedCheck},
		},
		"no round is left":                  {changes: []change{fails, func(p *pull.Record, _ *sight) { p.Rounds = p.MaxRounds }}, want: decision{status: pull.Stuck, reason: "rounds"}},
		"the budget is spent":               {changes: []change{fails, func(p *pull.Record, _ *sight) { p.SpentMicros = 1 << 40 }}, want: decision{status: pull.Stuck, reason: "budget"}},
		"a conflict comes before a failure": {changes: []change{fails, conflicts}, want: decision{wake: forConflict}},
		"a conflict that the last push resolved": {
			changes: []change{conflicts, func(p *pull.Record, _ *sight) { p.Pushed = pull.Pushed{Head: "head", Base: "base"} }},
			want:    decision{status: pull.Checking, reason: "can be merged"},
		},
		"feedback holds the merge up": {changes: []change{func(_ *pull.Record, s *sight) { s.feedback.text = "Wait" }}, want: decision{wake: forFeedback}},
		"a round failed":              {unfinished: "It gave up.", want: decision{status: pull.Stuck, reason: "It gave up."}},
		"the merge was refused":       {changes: []change{func(p *pull.Record, _ *sight) { p.Refusal = "a rule" }}, want: decision{status: pull.Stuck, reason: "a rule"}},
	} {
		now := time.Now()
		p := pull.Record{ChangedAt: now, PullRequest: pull.PullRequest{ID: "id", Number: 1, Terms: pull.Terms{Merge: "merge"}.Or(pull.Terms{})}}
		s := sight{
			pull:     forge.PullRequest{HeadCommit: "head", Mergeability: forge.MergeClean},
			checks:   []forge.Check{check(forge.CheckPassed)},
			verdicts: []forge.Review{{Author: "alice", Verdict: forge.Approved, Commit: "head"}},
		}
		for _, change := range test.changes {
			change(&p, &s)
		}
		got := decide(p, s, test.unfinished, now)
		if got.wake != test.want.wake || got.merge != test.want.merge || got.status != test.want.status || !strings.Contains(got.reason, test.want.reason) {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestFindingsStandOnlyOnLinesOfTheDiff(t *testing.T) {
	t.Parallel()
	const diff = "diff --git a/src/a.go b/src/a.go\n--- a/src/a.go\n+++ b/src/a.go\n@@ -10,2 +10,3 @@\n one\n+two\n three\n"
	review := reviewOf([]run.Finding{
		{Severity: "major", Title: "Plain", Path: "src/a.go", Line: 11},
		{Severity: "major", Title: "Absolute", Path: "/data/work/app/src/a.go", Line: 12},
		{Severity: "minor", Title: "Beyond the hunk", Path: "./src/a.go", Line: 13},
		{Severity: "nit", Title: "Nowhere, @all"},
	}, "app", diff, "Summary.", "<!-- dispatch:m -->")
	if len(review.Comments) != 2 || review.Comments[1].Path != "src/a.go" || !pull.IsOurs(review.Comments[0].Body) || !pull.IsOurs(review.Body) {
		t.Errorf("got %+v", review)
	}
	if !strings.Contains(review.Body, "`./src/a.go:13`") || !strings.Contains(review.Body, "Nowhere") || strings.Contains(review.Body, "@all") {
		t.Errorf("the body is %s", review.Body)
	}
}
