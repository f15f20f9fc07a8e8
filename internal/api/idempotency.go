package api

// IdempotencyHeader carries a key of the client's choice, which makes a POST safe to send again.
// ReplayedHeader marks an answer that was recorded for an earlier request with that key.
const (
	IdempotencyHeader = "Idempotency-Key"
	ReplayedHeader    = "Idempotent-Replayed"
)
