package run

import "time"

// MaxRecoveries is how often a chain is dispatched again after a failure that may be temporary.
const MaxRecoveries = 3

const (
	// maxWaits is how many attempts a chain may lose to short rate limits before they count as recoveries.
	// A provider that keeps naming a reset time just ahead, and never honours it, is having an outage like any other.
	maxWaits = 5
	// shortRateLimit is the longest wait that maxWaits applies to. Longer ones never count.
	shortRateLimit = 5 * time.Minute
	// providerBackoffFactor lengthens the wait after a provider's error. A provider takes longer to come back than a process takes to start.
	providerBackoffFactor = 5
)

// Recovery describes the next attempt of a failed run. Its fields become that attempt's fields of the same names.
type Recovery struct {
	NotBefore  time.Time
	Recoveries int
	Waits      int
}

// Recover decides whether a concluded run is tried again, and when. backoff is the wait before a chain's first
// recovery, and each later one waits four times as long. If the provider named a reset time, the next attempt waits
// until then, and does not count as a recovery.
func (r Run) Recover(now time.Time, backoff time.Duration) (Recovery, bool) {
	if r.ErrorFamily != ProcessLost && r.ErrorFamily != TransientUpstream {
		return Recovery{}, false
	}

	// A run gets these families only from the failure in its ending, so it has one.
	resetAt := r.Ending.Failure.RetryAt
	if !resetAt.IsZero() {
		if resetAt.Sub(now) > shortRateLimit || r.Waits < maxWaits {
			return Recovery{NotBefore: resetAt, Recoveries: r.Recoveries, Waits: r.Waits + 1}, true
		}
	}

	if r.ErrorFamily == TransientUpstream {
		backoff *= providerBackoffFactor
	}
	for range r.Recoveries {
		backoff *= 4
	}
	recovery := Recovery{NotBefore: now.Add(backoff), Recoveries: r.Recoveries + 1, Waits: r.Waits}
	return recovery, r.Recoveries < MaxRecoveries
}
