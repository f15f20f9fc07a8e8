package run

// Operation is something that is about to be done for a run, or by its agent.
type Operation int

// The operations that need permission.
const (
	// OpPrepare is choosing a host for the run, and provisioning its space there.
	OpPrepare Operation = iota
	// OpActOnHost is anything that a host does in the run's name: attaching to its agent, serving a push, a tool or
	// a network request at the gateway, or reading its live worktrees.
	OpActOnHost
	// OpRunAgent is launching the agent, or leaving it alive.
	OpRunAgent
	// OpCallModel is forwarding one of the agent's requests to its model.
	OpCallModel
	// OpCallTool is letting the agent begin a tool call.
	OpCallTool
	// OpTakeMessage is queueing a message for the run's agent.
	OpTakeMessage
	// OpSpawnSubagent is starting a subagent of the run.
	OpSpawnSubagent
)

// Permission is the answer to the question whether a run may go on with an operation: Allowed, or the reason why not.
type Permission string

// The answers. Only HeldByPause is temporary.
const (
	Allowed Permission = "allowed"
	// HeldByPause means that the operation must wait until the run is resumed.
	HeldByPause Permission = "paused"
	// RefusedStopped means that somebody has asked for the run to stop. StoppedBy says who.
	RefusedStopped Permission = "stopped"
	// RefusedCutOff means that the run must end with the failure in Cutoff.
	RefusedCutOff Permission = "cut off"
	// RefusedHostLost means that the run's host has been given up, and the run is being closed by another.
	RefusedHostLost Permission = "host lost"
	// RefusedExited means that the agent is gone.
	RefusedExited Permission = "exited"
	// RefusedClosed means that the run has ended.
	RefusedClosed Permission = "closed"
)

// obstacles lists what stands in the way of each operation. If several apply, the first is the answer.
// The loss of a host also cuts its runs off, so an operation that a cut-off refuses need not list both.
var obstacles = map[Operation][]Permission{
	OpPrepare: {RefusedClosed, RefusedHostLost, RefusedStopped},
	// A run that is stopped or cut off still needs its host, which ends the agent and saves the work.
	OpActOnHost: {RefusedClosed, RefusedHostLost},
	// A stop comes before a cut-off, since a run that a person stopped must not be recovered.
	OpRunAgent: {RefusedClosed, RefusedStopped, RefusedCutOff},
	// Here the cut-off comes first, since its failure tells the agent more.
	OpCallModel: {RefusedCutOff, RefusedClosed, RefusedStopped, HeldByPause},
	// An agent that must end is ended by OpRunAgent, so its tool calls need no refusal of their own.
	OpCallTool: {HeldByPause},
	// A run that is cut off or has exited still takes messages. They go to its recovery, or to the run that follows it.
	OpTakeMessage:   {RefusedClosed, RefusedStopped},
	OpSpawnSubagent: {RefusedClosed, RefusedExited, RefusedStopped},
}

// Permission decides whether the run may go on with an operation. It is the only place that does.
func (r Run) Permission(op Operation) Permission {
	for _, obstacle := range obstacles[op] {
		if r.faces(obstacle) {
			return obstacle
		}
	}
	return Allowed
}

// May reports whether the run may go on with an operation now. Use Permission where the reason matters.
func (r Run) May(op Operation) bool { return r.Permission(op) == Allowed }

// faces reports whether an obstacle applies to the run.
func (r Run) faces(obstacle Permission) bool {
	switch obstacle {
	case HeldByPause:
		return r.PausedBy != ""
	case RefusedStopped:
		return r.StoppedBy != ""
	case RefusedCutOff:
		return r.Cutoff != nil
	case RefusedHostLost:
		return r.HostLost
	case RefusedExited:
		return r.Phase == PhaseExited
	case RefusedClosed:
		return r.Closed()
	default:
		return false
	}
}

// Interruption returns the ending of an agent that is ended because the run was stopped or cut off.
// It is zero if the run was neither.
func (r Run) Interruption() Ending {
	return Ending{StoppedBy: r.StoppedBy, Failure: r.Cutoff}
}
