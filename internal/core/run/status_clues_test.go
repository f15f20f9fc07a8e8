package run

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestEveryRunThatAWordSelectsFitsItsClue(t *testing.T) {
	changes := []func(*Log){
		func(*Log) {},
		func(l *Log) { l.WaitingFor = "a host" },
		func(l *Log) { l.Paused = true },
		func(l *Log) { l.PausedBy = "ada" },
		func(l *Log) { l.RetriedAs = "retry" },
		func(l *Log) { l.Liveness = Blocked },
		func(l *Log) { l.Liveness = Looping },
		func(l *Log) { l.Liveness = Stalled },
		func(l *Log) { l.Delivered = true },
		func(l *Log) { l.Delivered, l.Check = true, &CheckResult{Passed: true} },
		func(l *Log) { l.ErrorCode = CodeCheckFailed },
		func(l *Log) { l.ErrorCode = CodeGaveUp },
		func(l *Log) { l.StoppedBy = "ada" },
		func(l *Log) { l.DeniedActions = []DeniedAction{{}} },
		func(l *Log) { l.Landed = []Landing{{}} },
	}
	for _, family := range Families() {
		changes = append(changes, func(l *Log) { l.ErrorFamily = family })
	}
	for _, word := range StatusWords() {
		filter, err := ParseStatusFilter(word)
		if err != nil {
			t.Fatal(err)
		}
		clue := filter.Clues()[0]
		selected := 0
		for _, status := range []Status{Pending, Running, Completed, Errored} {
			for _, change := range changes {
				var r Run
				r.Status = status
				change(&r.Log)
				if !filter.Matches(r.Log) {
					continue
				}
				selected++
				stored, err := json.Marshal(r)
				if err != nil || !strings.Contains(string(stored), clue.Text) {
					t.Errorf("%q selects a run without %s: %s, %v", word, clue.Text, stored, err)
				}
			}
		}
		if selected == 0 {
			t.Errorf("%q selects none of this test's runs: add one", word)
		}
	}
}
