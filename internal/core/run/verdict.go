package run

// Status is the coarse, public state of a run. Phase is the finer one that the server works with.
type Status string

// The statuses. A run is Completed if its agent ended by itself, which does not mean that it delivered.
const (
	Pending   Status = "pending"
	Running   Status = "running"
	Completed Status = "completed"
	Errored   Status = "error"
)

// Liveness says more about a Status: how a running agent is doing, or how it ended.
type Liveness string

// The liveness values.
const (
	// Alive means that the run is open, and no tool call has succeeded yet.
	Alive Liveness = "alive"
	// Productive means that at least one tool call has succeeded.
	Productive Liveness = "productive"
	// Blocked means that a running agent waits for a person. In a completed run it means that the model refused the
	// task, or that every tool call was denied.
	Blocked Liveness = "blocked"
	// Looping means that the agent keeps repeating the same tool calls.
	Looping Liveness = "looping"
	// Stalled means that the agent has been silent for half of its limit, or was ended by the watchdog.
	Stalled Liveness = "stalled"
	// Finished means that the agent ended cleanly, with what its mode asks for.
	Finished Liveness = "completed"
	// Empty means that the agent ended cleanly, but without what its mode asks for, or with no output at all.
	Empty Liveness = "empty"
	// Dead means that the agent's process, or its host, vanished.
	Dead Liveness = "dead"
	// Failed means that the run was stopped, or failed in any other way.
	Failed Liveness = "failed"
)

// Verdict is the public classification of a run.
type Verdict struct {
	Status      Status   `json:"status"`
	Liveness    Liveness `json:"liveness"`
	ErrorFamily Family   `json:"errorFamily,omitempty"`
	// Delivered is true only when the run ended cleanly with what its mode asks for.
	Delivered bool `json:"delivered"`
}

// Closed reports whether the run has ended. It is the public form of PhaseClosed.
func (v Verdict) Closed() bool { return v.Status == Completed || v.Status == Errored }
