package run

import "testing"

func TestWhichRunsCanBeRetried(t *testing.T) {
	failed := Verdict{Status: Errored}
	for name, test := range map[string]struct {
		log      Log
		obstacle RetryObstacle
		offered  bool
	}{
		"failed":          {Log{Verdict: failed}, NoRetryObstacle, true},
		"recovered":       {Log{Verdict: failed, NextRunID: "next"}, NoRetryObstacle, false},
		"not delivered":   {Log{Verdict: Verdict{Status: Completed}}, NoRetryObstacle, false},
		"running":         {Log{Verdict: Verdict{Status: Running}}, RetryStillOpen, false},
		"subagent":        {Log{Verdict: failed, SpawnedBy: "parent"}, RetryIsSubagent, false},
		"goal segment":    {Log{Verdict: failed, GoalID: "goal"}, RetryIsGoalSegment, false},
		"delivered":       {Log{Verdict: Verdict{Status: Completed, Delivered: true}}, RetryDelivered, false},
		"already retried": {Log{Verdict: failed, RetriedAs: "retry"}, RetryAlreadyDone, false},
	} {
		if got := test.log.RetryObstacle(); got != test.obstacle {
			t.Errorf("%s: the obstacle is %d, want %d", name, got, test.obstacle)
		}
		if got := test.log.CanRetry(); got != test.offered {
			t.Errorf("%s: CanRetry is %t, want %t", name, got, test.offered)
		}
	}
}
