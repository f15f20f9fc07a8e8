// Package automations starts the runs that no person asks for at that moment. It has five sources of them:
//
//   - A goal is a series of runs by one agent, until the work is done or a limit is reached (goal.go).
//   - A ticket is work that starts once it has an assignee and its dependencies have delivered (ticket.go).
//   - An orchestration is a set of tickets, made from an approved proposal, with one budget (proposal.go, orchestration.go).
//   - A follow-up is a message that is sent later, once or on a schedule (followup.go).
//   - A trigger reacts to a domain event with a prompt, a workflow or a webhook (trigger.go).
//
// Starting such a run is called waking its agent, and all but goals do it through wake.go.
//
// The timers and retries are Temporal workflows, whose activities call the methods of Service. An activity can run more
// than once, so those methods are idempotent: the id of each run is derived from its cause, and an id is only used once.
//
// Package runs calls back through hooks.go, inside its own transactions.
package automations
