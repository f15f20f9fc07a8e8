package contract

import (
	"encoding/json"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Admission is the input of Admit.
type Admission struct {
	Request run.Request `json:"request"`
	// FirstExecution is Temporal's id of the workflow's first execution. It stays the same across resets.
	FirstExecution string `json:"firstExecution"`
	// Pipeline is the id of the topmost workflow above this one, if there is one.
	Pipeline string `json:"pipeline,omitempty"`
}

// RunInfo is the little that a workflow knows, and shows, of its run. The rest stays in the database.
type RunInfo struct {
	RunID         string         `json:"runId"`
	Agent         string         `json:"agent"`
	Space         string         `json:"space"`
	Task          string         `json:"task"`
	RequestedBy   string         `json:"requestedBy"`
	WakeReason    run.WakeReason `json:"wakeReason"`
	Attempt       int            `json:"attempt"`
	PipelineRunID string         `json:"pipelineRunId,omitempty"`
	// Host names the host that has prepared the run's worktrees.
	Host string `json:"host,omitempty"`
	// Provisioned is true once the worktrees are ready. From then on the agent may be running.
	Provisioned bool `json:"provisioned,omitempty"`
	// Closed is true if the run had ended before this execution of the workflow read it, as after a reset.
	Closed bool `json:"closed,omitempty"`
}

// RunInfoOf takes from a run's log what its workflow needs.
func RunInfoOf(log run.Log) RunInfo {
	return RunInfo{
		RunID:         log.ID,
		Agent:         log.AgentName,
		Space:         log.SpaceName,
		Task:          log.Task,
		RequestedBy:   log.RequestedBy,
		WakeReason:    log.WakeReason,
		Attempt:       log.Attempt,
		PipelineRunID: log.PipelineRunID,
		Host:          log.Host,
		Provisioned:   log.Host != "",
		Closed:        log.Closed(),
	}
}

// Summary says in one line who runs what for whom, as Markdown for the Temporal UI.
func (r RunInfo) Summary() string { return Markdown(r.headline()) }

// Request returns the input of the run's workflow. It only points at the run, which the database already holds.
func (r RunInfo) Request() run.Request { return run.Request{About: r.headline(), RunID: r.RunID} }

func (r RunInfo) headline() string {
	return run.Headline(r.Agent+", for "+r.RequestedBy+": "+r.Task, summaryLength)
}

// Wait says what a pending run must wait for. The zero Wait means that it need not.
type Wait struct {
	// Reason completes the sentence "The run is waiting for …".
	Reason string `json:"reason,omitempty"`
	// Duration is how long the wait lasts. It is zero if that is not known, and SignalWake then ends the wait.
	Duration time.Duration `json:"wait,omitempty"`
}

// Needed reports whether there is anything to wait for.
func (w Wait) Needed() bool { return w.Reason != "" }

// Placement is the result of Place. Exactly one of its three parts is set.
type Placement struct {
	// Wait says why the run has no host yet.
	Wait
	// Host is where the run goes.
	Host string `json:"host,omitempty"`
	// Over is true for a run that was stopped or closed before it reached a host.
	Over bool `json:"over,omitempty"`
}

// Closure is the input of Close and Finalize.
type Closure struct {
	RunID string `json:"runId"`
	// Cause is why the workflow gave the attempt up. It is zero if the agent ended by itself.
	Cause run.Ending `json:"cause,omitzero"`
	// FirstExecution is as in Admission.
	FirstExecution string `json:"firstExecution"`
}

// Signal is the payload of a user's signal. Only SignalSteer needs one.
type Signal struct {
	Text string `json:"text"`
}

// UnmarshalJSON accepts a bare string as well as an object, since that is easier to type in the Temporal UI.
func (s *Signal) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &s.Text); err == nil {
		return nil
	}
	type withoutMethods Signal
	return json.Unmarshal(data, (*withoutMethods)(s))
}

// ActionStop is the one action of a ControlRequest that is not also the name of a signal.
const ActionStop = "stop"

// ControlRequest is the input of Control.
type ControlRequest struct {
	RunID string `json:"runId"`
	// Action is SignalSteer, SignalPause, SignalResume or ActionStop.
	Action string `json:"signal"`
	// Text is the message of a steer.
	Text string `json:"text,omitempty"`
	// Key is the same each time that one signal is handled, so that a retry or a reset stores its message only once.
	Key string `json:"key"`
}

// Status is a Dispatch workflow's answer to QueryStatus.
type Status struct {
	RunInfo
	// Phase says in words what the workflow is doing.
	Phase string `json:"phase"`
}
