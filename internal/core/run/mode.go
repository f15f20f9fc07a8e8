package run

import "time"

// Mode is the kind of work that a space is for.
type Mode string

// The modes.
const (
	Chat        Mode = "chat"
	PlanMode    Mode = "plan"
	Review      Mode = "review"
	Orchestrate Mode = "orchestrate"
)

// Profile defines a mode. The agent's tools, its default policy, how its worktrees are mounted and its prompt are all
// derived from the profile, so that they cannot disagree.
type Profile struct {
	// ReadOnly mounts the worktrees read-only, removes the tools that write, and selects the read-only policy.
	ReadOnly bool
	// Tool is the server tool that only this mode has, and Required says that the run must call it.
	Tool     string
	Required bool
	// Silence is how long the agent may produce nothing before the watchdog ends it, unless the run sets its own limit.
	Silence time.Duration
	// Procedure tells the agent how to work in this mode.
	Procedure string
}

var profiles = map[Mode]Profile{
	Chat: {
		Silence: 15 * time.Minute,
		Procedure: "Carry the task through to the end. Read the code before you change it, follow the conventions that you find, " +
			"and check your work by building it and running its tests. Commit finished work with a clear message. " +
			"Close with a short account of what you changed, what you checked and what is left.",
	},
	PlanMode: {
		ReadOnly: true,
		Tool:     ToolSubmitPlan,
		Required: true,
		Silence:  10 * time.Minute,
		Procedure: "Study the code until you know how the task should be done, then hand over a plan: a goal, and steps " +
			"that name the steps they depend on. Do not carry it out. A human approves it first.",
	},
	Review: {
		ReadOnly: true,
		Tool:     ToolAddReviewFinding,
		Silence:  10 * time.Minute,
		Procedure: "Review the code for faults that matter: wrong results, lost data, security, missing tests. Confirm each one " +
			"in the code, record it as a finding of its own, and close with your overall judgement. Finding nothing is a valid result.",
	},
	Orchestrate: {
		ReadOnly: true,
		Tool:     ToolProposeOrchestration,
		Required: true,
		Silence:  15 * time.Minute,
		Procedure: "Study the code, then divide the task among a team: propose roles, child tickets with their dependencies, " +
			"and a budget. Do not do the work. A human approves the proposal first.",
	},
}

// Modes lists every mode.
func Modes() []Mode { return []Mode{Chat, PlanMode, Review, Orchestrate} }

// Profile returns the mode's profile.
func (m Mode) Profile() Profile { return profiles[m] }

// Validate checks that the mode exists.
func (m Mode) Validate() error {
	if _, ok := profiles[m]; !ok {
		return Invalidf("unknown mode %q: choose chat, plan, review or orchestrate", m)
	}
	return nil
}
