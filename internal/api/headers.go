package api

// The HTTP headers that the API defines.
const (
	// UserHeader carries the name under which the owner acts, percent-encoded.
	UserHeader = "Dispatch-User"
	// IdempotencyHeader carries a key of the client's choice, which makes a POST safe to send again.
	IdempotencyHeader = "Idempotency-Key"
	// ReplayedHeader marks a response that was recorded for an earlier request with the same idempotency key.
	ReplayedHeader = "Idempotent-Replayed"
	// SoFarHeader marks the diff of a run that is still working.
	SoFarHeader = "Dispatch-So-Far"
	// NoTerminalHeader says that a shell runs on pipes, because the server's operating system has no pseudo-terminals.
	NoTerminalHeader = "Dispatch-No-Terminal"
)
