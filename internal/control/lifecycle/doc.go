// Package lifecycle holds each change in the state of a run, or of what makes runs, as one transaction that locks a space.
// Nothing here touches a process, a worktree or Temporal.
//
// A run is accepted (accept.go), joins its space's queue (queue.go), is cleared and placed (admit.go, placement.go), may be steered
// or stopped (control.go), and is closed (finalize.go, react.go).
//
// Goals, tickets, orchestrations, follow-ups and triggers make runs with nobody there, most of them through wake.go. They share
// this package because they share its transactions: the one that closes a run also settles its ticket and wakes those whom it calls.
package lifecycle
