package run

// RetryObstacle is the reason why a run cannot be retried.
type RetryObstacle int

// The obstacles, in the order in which they are checked.
const (
	NoRetryObstacle RetryObstacle = iota
	// RetryStillOpen means that the run has not ended.
	RetryStillOpen
	// RetryIsSubagent means that only the run's parent can be retried.
	RetryIsSubagent
	// RetryIsGoalSegment means that the run belongs to a goal, which is resumed instead.
	RetryIsGoalSegment
	// RetryIsReplay means that the run played a recording, and a retry would be paid for.
	RetryIsReplay
	// RetryDelivered means that the run did its task.
	RetryDelivered
	// RetryAlreadyDone means that an earlier retry has replaced the run.
	RetryAlreadyDone
)

// RetryObstacle says what prevents a retry of the run, which should be the last attempt of its chain.
func (l Log) RetryObstacle() RetryObstacle {
	switch {
	case !l.Closed():
		return RetryStillOpen
	case l.SpawnedBy != "":
		return RetryIsSubagent
	case l.GoalID != "":
		return RetryIsGoalSegment
	case l.ReplayOf != "":
		return RetryIsReplay
	case l.Delivered:
		return RetryDelivered
	case l.RetriedAs != "":
		return RetryAlreadyDone
	}
	return NoRetryObstacle
}

// CanRetry reports whether a client should offer to retry the run: it failed, no later attempt continues it, and nothing
// prevents a retry. A run that completed without delivering may be retried too, but a reply usually suits it better.
func (l Log) CanRetry() bool {
	return l.Status == Errored && l.NextRunID == "" && l.RetryObstacle() == NoRetryObstacle
}
