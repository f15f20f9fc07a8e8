package attempts

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
)

var noon = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

// verifiedRun returns the log of a run that passed its check.
func verifiedRun(id string, micros int64, seconds, lines int) run.Log {
	return run.Log{
		ID:        id,
		Verdict:   run.Verdict{Status: run.Completed, Delivered: true},
		Check:     &run.CheckResult{Passed: true},
		Usage:     run.Usage{CostMicros: micros},
		StartedAt: noon,
		EndedAt:   noon.Add(time.Duration(seconds) * time.Second),
		Repos:     []run.Work{{FilesChanged: min(lines, 1), Insertions: lines}},
	}
}

func rankLogs(by Measure, logs ...run.Log) Ranking {
	var entries []Entry
	for _, log := range logs {
		entries = append(entries, EntryOf([]run.Log{log}, noon))
	}
	return Rank(entries, by)
}

func expectOrder(t *testing.T, ranking Ranking, want ...string) {
	t.Helper()
	var got []string
	for i, entry := range ranking.Entries {
		got = append(got, entry.Run.ID)
		if entry.Rank != i+1 {
			t.Errorf("place %d has the rank %d", i+1, entry.Rank)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the order (-want +got):\n%s", diff)
	}
}

func TestNoMeasureOutweighsHowFarARunCame(t *testing.T) {
	// Each is cheaper, quicker and smaller than the one before.
	logs := []run.Log{
		verifiedRun("verified", 6, 6, 6), verifiedRun("unverified", 5, 5, 5), verifiedRun("unchanged", 4, 4, 0),
		verifiedRun("at work", 3, 3, 0), verifiedRun("check failed", 2, 2, 0), verifiedRun("failed", 1, 1, 0),
	}
	logs[1].Check = nil
	logs[3].Verdict = run.Verdict{Status: run.Running}
	logs[4].Delivered = false
	logs[4].Check.Passed = false
	logs[5].Verdict = run.Verdict{Status: run.Errored}
	slices.Reverse(logs)

	for _, by := range []Measure{"", Cost, Time, Size} {
		ranking := rankLogs(by, logs...)
		expectOrder(t, ranking, "verified", "unverified", "unchanged", "at work", "check failed", "failed")
		if ranking.Done || ranking.SpentMicros != 21 {
			t.Errorf("done is %t, with %d spent", ranking.Done, ranking.SpentMicros)
		}
	}
}

func TestTheChosenMeasureComesFirstAndTheOthersBreakTies(t *testing.T) {
	logs := []run.Log{
		verifiedRun("small", 3, 2, 1), verifiedRun("twin", 3, 2, 1), verifiedRun("quick", 3, 1, 9),
		verifiedRun("cheap and large", 1, 3, 9), verifiedRun("cheap", 1, 3, 5),
	}
	expectOrder(t, rankLogs("", logs...), "cheap", "cheap and large", "quick", "small", "twin")
	expectOrder(t, rankLogs(Time, logs...), "quick", "small", "twin", "cheap", "cheap and large")
	expectOrder(t, rankLogs(Size, logs...), "small", "twin", "cheap", "cheap and large", "quick")
}

func TestAnEntryCountsItsRecoveriesAndNotItsWaits(t *testing.T) {
	lost := verifiedRun("lost", 10, 5, 7)
	lost.CreatedAt = noon.Add(-time.Hour)
	lost.Estimated = true
	neverStarted := run.Log{Verdict: run.Verdict{Status: run.Errored}, EndedAt: noon.Add(time.Minute)}
	live := run.Log{ID: "live", Verdict: run.Verdict{Status: run.Running, Liveness: run.Alive}, Usage: run.Usage{CostMicros: 3}, StartedAt: noon.Add(time.Hour)}

	got := EntryOf([]run.Log{lost, neverStarted, live}, live.StartedAt.Add(2*time.Second))
	want := Entry{Outcome: "running", CostMicros: 13, CostEstimated: true, Millis: 7000, FilesChanged: 1, Insertions: 7, Run: live}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestALongRankingLosesTheOutputOfItsWorstRuns(t *testing.T) {
	logs := []run.Log{verifiedRun("a", 1, 1, 1), verifiedRun("b", 2, 1, 1), verifiedRun("c", 3, 1, 1)}
	for i := range logs {
		logs[i].Output = json.RawMessage(`"` + strings.Repeat("x", 10_000) + `"`)
	}
	whole := rankLogs(Cost, logs...)
	for i, entry := range whole.Shortened(15_000).Entries {
		if cut := i > 0; entry.Shortened != cut || (entry.Run.Output == nil) != cut || whole.Entries[i].Run.Output == nil {
			t.Errorf("rank %d has %d bytes of output, and shortened is %t", entry.Rank, len(entry.Run.Output), entry.Shortened)
		}
	}
}
