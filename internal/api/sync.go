package api

import "github.com/dispatch/dispatch/internal/core/run"

// SyncRequest asks for a space's work to be rebased. The Caller is for the run that resolves any conflicts.
type SyncRequest struct {
	run.SyncRequest
	Caller
}
