// Package contract is the contract between the workflows and their activities: names,
// and the small values that pass between them. All of it lives in workflow histories,
// so docs/contributing.md applies to any change.
package contract

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Workflow is the type of a dispatch's workflow, and TaskQueue is where it runs.
const (
	Workflow  = "Dispatch"
	TaskQueue = "dispatch"
)

// HostQueue is the task queue that one host alone serves.
func HostQueue(host string) string { return TaskQueue + "-" + host }

// The workflow's signals and its query.
const (
	SignalSteer  = "steer"
	SignalPause  = "pause"
	SignalResume = "resume"
	QueryStatus  = "status"
	// SignalHostLost says that no step on the run's host will ever end.
	SignalHostLost = "hostLost"
	// SignalSpawn carries the Card of a subagent to start.
	SignalSpawn = "spawn"
)

// The activities.
const (
	Admit      = "Admit"
	Identities = "Identities"
	AwaitTurn  = "AwaitTurn"
	Provision  = "Provision"
	Launch     = "Launch"
	Close      = "Close"
	Finalize   = "Finalize"
	AwaitChain = "AwaitChain"
	Control    = "Control"
)

// The keyword search attributes.
const (
	AttributeRun         = "DispatchRun"
	AttributeAgent       = "DispatchAgent"
	AttributeSpace       = "DispatchSpace"
	AttributeWakeReason  = "DispatchWakeReason"
	AttributeErrorFamily = "DispatchErrorFamily"
	AttributePipelineRun = "DispatchPipelineRun"
)

// Attributes lists the search attributes that a cluster must know.
func Attributes() []string {
	return []string{AttributeRun, AttributeAgent, AttributeSpace, AttributeWakeReason, AttributeErrorFamily, AttributePipelineRun}
}

// TemporalUser stands for whoever acts through Temporal.
const TemporalUser = "a Temporal client"

// InvalidRequest is the error type of a workflow whose request was refused, so that no run was made.
const InvalidRequest = "invalidRequest"

// TaskTimeout bounds how long a workflow task that died with its server holds the workflow up.
const TaskTimeout = 4 * time.Second

// Ref is the input of a step or a workflow that needs only the id of its run, or other record.
// Like every input it is a struct, so that a later release can add to it.
type Ref struct {
	ID string `json:"id"`
}

// Admission is the input of Admit.
type Admission struct {
	Request run.Request `json:"request"`
	// FirstExecution stays the same across resets.
	FirstExecution string `json:"firstExecution"`
	// Pipeline is the id of the topmost workflow above this one.
	Pipeline string `json:"pipeline,omitempty"`
}

// RunInfo is what a workflow knows, and shows, of its run.
type RunInfo struct {
	RunID         string         `json:"runId"`
	Agent         string         `json:"agent"`
	Space         string         `json:"space"`
	Task          string         `json:"task"`
	RequestedBy   string         `json:"requestedBy"`
	WakeReason    run.WakeReason `json:"wakeReason"`
	Attempt       int            `json:"attempt"`
	PipelineRunID string         `json:"pipelineRunId,omitempty"`
	// Host is the run's, once it has one.
	Host string `json:"host,omitempty"`
	// Provisioned is set when an earlier execution may have launched the agent.
	Provisioned bool `json:"provisioned,omitempty"`
	// Closed is set when an earlier execution, or the reconciler, has closed the run.
	Closed bool `json:"closed,omitempty"`
}

// RunInfoOf describes a run.
func RunInfoOf(l run.Log) RunInfo {
	return RunInfo{
		RunID: l.ID, Agent: l.AgentName, Space: l.SpaceName, Task: l.Task, RequestedBy: l.RequestedBy,
		WakeReason: l.WakeReason, Attempt: l.Attempt, PipelineRunID: l.PipelineRunID, Host: l.Host, Provisioned: l.Host != "",
		Closed: l.Closed(),
	}
}

func (c RunInfo) about() string { return run.Headline(c.Agent+", for "+c.RequestedBy+": "+c.Task, 140) }

// Summary says who ran what, as the Markdown that the Temporal UI renders.
func (c RunInfo) Summary() string { return Markdown(c.about()) }

// Request is the input of the run's workflow.
func (c RunInfo) Request() run.Request { return run.Request{About: c.about(), RunID: c.RunID} }

// Summary makes one short line of a text, for the Temporal UI.
func Summary(text string) string { return Markdown(run.Headline(text, 140)) }

// Markdown escapes text, so that it stays text in the Temporal UI.
func Markdown(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if strings.ContainsRune("\\`*_[]<>#!|~&", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

// Hold is the result of Identities: what the run must still wait for, if anything.
type Hold struct {
	Reason string `json:"reason,omitempty"`
	// Wait is zero when the run waits for its space, or for room on a host.
	Wait time.Duration `json:"wait,omitempty"`
	// Host is where a run that waits for nothing goes. Over is set instead for one that was stopped before it got there.
	Host string `json:"host,omitempty"`
	Over bool   `json:"over,omitempty"`
}

// Closure is the input of Close and Finalize.
type Closure struct {
	RunID string `json:"runId"`
	// Cause is why the workflow gave up, if it did.
	Cause          run.Ending `json:"cause,omitzero"`
	FirstExecution string     `json:"firstExecution"`
}

// Signal is the payload of a signal. Only steer needs one.
type Signal struct {
	Text string `json:"text"`
}

// UnmarshalJSON takes a bare string as well as an object.
func (s *Signal) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &s.Text) == nil {
		return nil
	}
	type fields Signal
	return json.Unmarshal(data, (*fields)(s))
}

// OrderStop is the one Order that is not a signal.
const OrderStop = "stop"

// Order is the input of Control: a signal, to be written as a row.
type Order struct {
	RunID  string `json:"runId"`
	Signal string `json:"signal"`
	Text   string `json:"text,omitempty"`
	// Key is the same whenever this signal is handled again.
	Key string `json:"key"`
}

// Status is the answer to the status query.
type Status struct {
	RunInfo
	// Phase is what the workflow is doing.
	Phase string `json:"phase"`
}
