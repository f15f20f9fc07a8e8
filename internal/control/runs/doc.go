// Package runs changes runs and spaces. Each change is one database transaction. Nothing here touches a process, a
// worktree or Temporal: a change that must start or signal a workflow writes an outbox message.
//
// In the order of a run's life:
//
//   - accept.go takes in a message, and configure.go fills in what its request left open.
//   - queue.go adds the run to its space's queue, and admit.go binds it to its workflow.
//   - clearance.go has the checks that take it from the queue to a host, and wakeup.go ends its waits.
//   - record.go stores what the run's host reports: provisioned, started, exited, saved.
//   - stop.go stops, pauses and resumes it, and steer.go passes messages to it.
//   - finalize.go closes it and adds its recovery, if one is due. aftermath.go does what follows from its end.
//
// The rules themselves, such as phases and transitions, are in core/run. Only the packages below internal/control
// may store a run. Packages automations and hosts build on this one, and take part in its transactions through the
// interfaces in hooks.go.
package runs
