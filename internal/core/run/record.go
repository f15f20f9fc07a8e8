package run

import (
	"cmp"
	"encoding/json"
	"time"
)

// Run is a Log with what only the server needs to know.
type Run struct {
	Log
	Terms Terms `json:"terms"`
	// Turn is the chain's place in its space's queue.
	Turn int64 `json:"turn"`
	// NotBefore delays a recovery, and Recoveries counts those that the chain has used up.
	NotBefore  time.Time `json:"notBefore,omitzero"`
	Recoveries int       `json:"recoveries,omitempty"`
	// Waits counts the attempts that ended on a rate limit, and used up nothing.
	Waits int `json:"waits,omitempty"`
	// CredentialID tells runs on one provider account apart from others, without revealing the key.
	CredentialID string `json:"credentialId,omitempty"`
	// Cutoff is set when the gateway will serve the run no more. The driver then ends the agent with it.
	Cutoff *Failure `json:"cutoff,omitempty"`
	// Ending is set once the agent has exited.
	Ending  *Ending  `json:"ending,omitempty"`
	Remotes []Remote `json:"remotes,omitempty"`
	// Unfinished are the ids of the approvals that the gateway asked for, and whose requests it has not served yet.
	Unfinished []string `json:"unfinished,omitempty"`
	// Refusals are the DeniedActions that the gateway added, and RefusedHosts those that an event has named.
	Refusals     []DeniedAction `json:"refusals,omitempty"`
	RefusedHosts []string       `json:"refusedHosts,omitempty"`
	// Root is the run that a human asked for, if this one followed from it by itself.
	Root string `json:"root,omitempty"`
	// WrapUp is set once a goal's segment has spent most of its allowance.
	WrapUp bool `json:"wrapUp,omitempty"`
	// DiskWarning is what the agent is told once the run is near its disk limit.
	DiskWarning string `json:"diskWarning,omitempty"`
	// Placed is the host that has room for the run. Host follows once the space is ready there. HostLost is set if it has been given up.
	Placed   string `json:"placed,omitempty"`
	HostLost bool   `json:"hostLost,omitempty"`
	// SavedAs is the id under which Repos is saved: the run's own, once it has ended. Parcel is the id of its copy in the database, if it has one.
	SavedAs   string `json:"savedAs,omitempty"`
	ArchiveID string `json:"parcel,omitempty"`
	// Refreshed is how the space's trees stood when they were last made anew after this run. That is no edit.
	Refreshed []Work `json:"refreshed,omitempty"`
	// Situation is what Dispatch itself has to tell the agent about this run.
	Situation string `json:"situation,omitempty"`
	// Handover is the continuation summary for whichever attempt follows this one.
	Handover string `json:"handover,omitempty"`
	// Starter is the workflow that starts this run's own as its child. It is empty where the relay does.
	Starter string `json:"starter,omitempty"`
	// Execution is the workflow execution that took the run up.
	Execution Execution `json:"execution,omitzero"`
}

// Terms are what a request asked of every attempt in its chain.
type Terms struct {
	Silence       Duration        `json:"silence"`
	Ceiling       Ceiling         `json:"ceiling,omitzero"`
	OutputSchema  json.RawMessage `json:"outputSchema,omitempty"`
	AwaitApprover bool            `json:"awaitApprover,omitempty"`
	Pipeline      bool            `json:"pipeline,omitempty"`
	Author        GitIdentity     `json:"author"`
	CoAuthor      *GitIdentity    `json:"coAuthor,omitempty"`
	Skills        []string        `json:"skills,omitempty"`
	Credential    string          `json:"credential,omitempty"`

	// Memory is the memory limit that was asked for, if any.
	Memory Size `json:"memory,omitempty"`

	// Check is the command that a goal must pass, and Absorb the runs whose work the space must hold.
	Check  string   `json:"check,omitempty"`
	Absorb []string `json:"absorb,omitempty"`

	// Ancestors are the runs above a subagent, from the top.
	Ancestors []string `json:"ancestors,omitempty"`
	// ReadOnly keeps a run from writing, whatever its mode.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// Origin is what an automatic wake inherits from its cause.
type Origin struct {
	UserID   string       `json:"userId"`
	CoAuthor *GitIdentity `json:"coAuthor,omitempty"`
	// KeysOf is the id under which the caller's keys are kept.
	KeysOf string `json:"keysOf,omitempty"`
	// RunID is the run that caused the wake, and Hops the count that the new run gets.
	RunID   string  `json:"runId,omitempty"`
	Hops    int     `json:"hops,omitempty"`
	Root    string  `json:"root,omitempty"`
	Ceiling Ceiling `json:"ceiling,omitzero"`
}

// Origin is that of a wake which the run causes.
func (r Run) Origin() Origin {
	return Origin{
		UserID: r.ActingUserID, CoAuthor: r.Terms.CoAuthor, KeysOf: r.ChainID, RunID: r.ID, Hops: r.Hops + 1,
		Root: cmp.Or(r.Root, r.ChainID), Ceiling: r.Terms.Ceiling.inherited(),
	}
}

// With is the origin of a wake in which another user has had a say too. It has the owner's rights only if both do.
func (o Origin) With(userID string) Origin {
	if userID != "" && userID != Owner && userID != o.UserID {
		o.UserID, o.CoAuthor, o.KeysOf = userID, nil, ""
	}
	return o
}

// Execution identifies a Temporal workflow execution. A reset keeps First and changes Current; a new start changes both.
type Execution struct {
	First   string `json:"first"`
	Current string `json:"current"`
}
