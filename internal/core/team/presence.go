package team

import (
	"github.com/dispatch/dispatch/internal/core/run"
	"slices"
	"time"
)

// Presence is what an agent is doing.
type Presence struct {
	Agent
	Standing
	Default bool `json:"default,omitempty"`
	// State is blocked, working, waiting, failed or idle: the first of these that any of its runs shows.
	State string `json:"state"`
	// Run is the one that shows it, or the last one.
	Run *run.Log `json:"run,omitempty"`
}

// PresenceOf derives an agent's presence from the open runs and its latest one. A failure shows for an hour.
func PresenceOf(agent Agent, runs []run.Run, now time.Time) Presence {
	states := []string{"blocked", "working", "waiting", "failed", "idle"}
	p := Presence{Agent: agent, State: "idle"}
	for _, r := range runs {
		state := "idle"
		switch {
		case r.Status == run.Running && r.Liveness == run.Blocked:
			state = "blocked"
		case r.Status == run.Running:
			state = "working"
		case r.Status == run.Pending:
			state = "waiting"
		case r.Status == run.Errored && r.StoppedBy == "" && now.Sub(r.EndedAt) < time.Hour:
			state = "failed"
		}
		if r.AgentID == agent.ID && (p.Run == nil || slices.Index(states, state) < slices.Index(states, p.State)) {
			p.State, p.Run = state, &r.Log
		}
	}
	return p
}
