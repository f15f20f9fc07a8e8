// Package contract is what the workflows, their activities and their callers agree on: the names of
// workflows, signals and activities, and the small values that pass between them.
//
// It imports only the core packages, so a workflow can use it without reaching anything that does I/O.
// Every name and JSON key here is stored in workflow histories. Read "Changing a workflow safely" in
// docs/contributing.md before you change one.
package contract

import "time"

// The workflow types. Each is the name of a function in the package workflows.
const (
	// Workflow is the type of the workflow that carries out one run.
	Workflow              = "Dispatch"
	GoalWorkflow          = "Goal"
	OrchestrationWorkflow = "Orchestration"
	FollowUpWorkflow      = "FollowUp"
	AfterTicketWorkflow   = "AfterTicket"
	TriggerWorkflow       = "Trigger"
	WebhookWorkflow       = "Webhook"
)

// TaskQueue is the task queue that all hosts share. Every workflow runs on it.
const TaskQueue = "dispatch"

// HostQueue returns the task queue that only the named host serves. Work on that host's files and processes goes there.
func HostQueue(host string) string { return TaskQueue + "-" + host }

// TaskTimeout is the workflow task timeout. It is short because a workflow whose server dies
// in the middle of a task stands still for this long.
const TaskTimeout = 4 * time.Second

// The signals that users may send to a Dispatch workflow.
const (
	// SignalSteer carries a Signal with a message for the agent.
	SignalSteer = "steer"
	// SignalPause holds the agent before its next tool call or model call.
	SignalPause = "pause"
	// SignalResume lets a paused agent go on.
	SignalResume = "resume"
)

// The signals that Dispatch sends to its own workflows, through the outbox.
const (
	// SignalWake tells a queued run that what it waits for may be free now. It is only a hint:
	// the workflow asks the database again, so a repeated or needless signal does no harm.
	SignalWake = "wake"
	// SignalHostLost tells a run that its host is gone, so no activity there will ever finish.
	SignalHostLost = "hostLost"
	// SignalSpawn carries the RunInfo of a subagent, which the parent's workflow starts as its child.
	SignalSpawn = "spawn"
	// SignalTicketEnded tells an orchestration to look at its tickets again.
	SignalTicketEnded = "ticketEnded"
)

// QueryStatus is answered with a Status by a Dispatch workflow, and with a GoalStatus by a Goal workflow.
const QueryStatus = "status"

// The search attributes of a Dispatch workflow. All are of the type Keyword.
const (
	AttributeRun         = "DispatchRun"
	AttributeAgent       = "DispatchAgent"
	AttributeSpace       = "DispatchSpace"
	AttributeWakeReason  = "DispatchWakeReason"
	AttributeErrorFamily = "DispatchErrorFamily"
	AttributePipelineRun = "DispatchPipelineRun"
)

// Attributes lists the search attributes that must be registered in the Temporal namespace.
func Attributes() []string {
	return []string{AttributeRun, AttributeAgent, AttributeSpace, AttributeWakeReason, AttributeErrorFamily, AttributePipelineRun}
}

// The types of application errors. A run that fails has its run.Family as the type instead.
const (
	// InvalidRequest marks a request that was refused. A Dispatch workflow that fails with it has made no run.
	InvalidRequest = "invalidRequest"
	// DatabaseAway marks an attempt to post a webhook that could not read the webhook's address.
	DatabaseAway = "databaseAway"
)

// TemporalUser is the name recorded for whoever signals, cancels or terminates a workflow through Temporal.
const TemporalUser = "a Temporal client"
