package run

import (
	"slices"
	"strings"
	"testing"
)

func TestEveryOutcomeCanBeFilteredBy(t *testing.T) {
	logs := []Log{
		{Verdict: Verdict{Status: Pending}},
		{Verdict: Verdict{Status: Running, Liveness: Alive}, Paused: true},
		{Verdict: Verdict{Status: Running, Liveness: Alive}, PausedBy: "ada"},
		{Verdict: Verdict{Status: Completed, Delivered: true}},
		{Verdict: Verdict{Status: Completed}},
		{Verdict: Verdict{Status: Completed}, ErrorCode: CodeCheckFailed},
		{Verdict: Verdict{Status: Completed}, ErrorCode: CodeGaveUp},
		{Verdict: Verdict{Status: Errored}, StoppedBy: "ada"},
	}
	for _, liveness := range []Liveness{Productive, Blocked, Looping, Stalled} {
		logs = append(logs, Log{Verdict: Verdict{Status: Running, Liveness: liveness}})
	}
	for _, family := range Families() {
		logs = append(logs, Log{Verdict: family.verdict()})
	}
	general := []string{"running", "not delivered", "failed"}
	for _, shown := range logs {
		filter, err := ParseStatusFilter(shown.Outcome())
		if err != nil {
			t.Fatal(err)
		}
		for _, other := range logs {
			same := other.Outcome() == shown.Outcome()
			takesInOthers := slices.Contains(general, shown.Outcome()) && other.Status == shown.Status && !other.Delivered && other.StoppedBy == ""
			if got := filter.Matches(other); got != (same || takesInOthers) {
				t.Errorf("%q matches a run that is shown as %q: %t", shown.Outcome(), other.Outcome(), got)
			}
		}
	}
	if _, err := ParseStatusFilter("failed,broken"); !IsInvalid(err) || !strings.Contains(err.Error(), "check failed") {
		t.Errorf("an unknown word gave %v", err)
	}
}

func TestARemedyQuotesItsSpace(t *testing.T) {
	got := Log{SpaceName: "ada's fix"}.RunAgainCommand(goOn)
	if want := "`dispatch run --space 'ada'\\''s fix' 'go on'`"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
