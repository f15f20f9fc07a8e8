// Package run defines a run, which is one execution of one agent in one space, and the rules about it. It does no I/O.
//
// Good places to start reading:
//
//   - run.go and log.go have the stored record, and its public part.
//   - phase.go has the phases that a run goes through, and transition.go the methods that change a run.
//   - permission.go answers the question whether a run may go on.
//   - conclude.go classifies how a run ended, and recovery.go decides whether it is tried again.
//
// A run and the attempts that recover it form a chain. The types in this package are stored as JSON, and many are
// part of the HTTP API and of Temporal histories, so their JSON keys must not change.
package run
