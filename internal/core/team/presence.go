package team

import (
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// The values of Presence.State.
const (
	stateBlocked = "blocked"
	stateWorking = "working"
	stateWaiting = "waiting"
	stateFailed  = "failed"
	stateIdle    = "idle"
)

// statesByUrgency orders the states by how much they need a person's attention, most first.
var statesByUrgency = []string{stateBlocked, stateWorking, stateWaiting, stateFailed, stateIdle}

// failureShownFor is how long after a failed run its agent is shown as failed.
const failureShownFor = time.Hour

// Presence is an agent together with what it is doing and what it has spent.
type Presence struct {
	Agent
	Standing
	// Default is set for the workspace's default agent.
	Default bool `json:"default,omitempty"`
	// State is blocked, working, waiting, failed or idle: the first of these that any of the agent's runs is in.
	State string `json:"state"`
	// Run is the run that is in that state. For an idle agent it is the latest run, if there has been one.
	Run *run.Log `json:"run,omitempty"`
}

// PresenceOf derives an agent's presence from runs, which should hold its open runs and its latest one.
// The runs of other agents are ignored.
func PresenceOf(agent Agent, runs []run.Run, now time.Time) Presence {
	presence := Presence{Agent: agent, State: stateIdle}
	for _, r := range runs {
		if r.AgentID != agent.ID {
			continue
		}
		state := stateOf(r, now)
		moreUrgent := slices.Index(statesByUrgency, state) < slices.Index(statesByUrgency, presence.State)
		if presence.Run == nil || moreUrgent {
			presence.State = state
			presence.Run = &r.Log
		}
	}
	return presence
}

// stateOf returns the state that one run would give its agent.
func stateOf(r run.Run, now time.Time) string {
	switch {
	case r.Status == run.Running && r.Liveness == run.Blocked:
		return stateBlocked
	case r.Status == run.Running:
		return stateWorking
	case r.Status == run.Pending:
		return stateWaiting
	case r.Status == run.Errored && r.StoppedBy == "" && now.Sub(r.EndedAt) < failureShownFor:
		return stateFailed
	default:
		return stateIdle
	}
}
