// Package runs makes each change to a run or a space, as one transaction that locks the space.
// Nothing here touches a process, a worktree or Temporal.
//
// A run is accepted (accept.go), joins its space's queue (queue.go), is cleared to start (admit.go), may be steered
// or stopped (control.go), and is closed (finalize.go, react.go).
//
// Packages automations and hosts build on this one, and take part in its transactions through the interfaces in hooks.go.
package runs
