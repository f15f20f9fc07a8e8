package run

import (
	"encoding/json"
	"time"
)

// Run is the stored record of a run: its public Log, and the fields that only the server needs.
type Run struct {
	Log
	// Phase is how far the run has come. Only the run's transitions change it.
	Phase Phase `json:"phase,omitempty"`
	Terms Terms `json:"terms"`
	// Turn is the chain's position in its space's queue. The open run with the lowest turn holds the space.
	Turn int64 `json:"turn"`

	// NotBefore is the earliest time at which a recovery may start.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Recoveries counts the chain's recoveries so far, out of MaxRecoveries.
	Recoveries int `json:"recoveries,omitempty"`
	// Waits counts the chain's attempts that ended on a rate limit. Those do not count as recoveries.
	Waits int `json:"waits,omitempty"`

	// CredentialID identifies the provider account and the model, without revealing the key. Runs with the same id share a rate limit.
	CredentialID string `json:"credentialId,omitempty"`
	// FallbackIDs are the ids under which the rate limits of the run's fallbacks are stored.
	FallbackIDs []string `json:"fallbackIds,omitempty"`
	// Cutoff is the failure with which the run must end. Once it is set, the gateway refuses the run's model calls,
	// and the driver ends the agent.
	Cutoff *Failure `json:"cutoff,omitempty"`
	// Ending is how the agent ended. It is set from PhaseExited on.
	Ending *Ending `json:"ending,omitempty"`
	// Remotes are the upstreams of the worktrees that have one.
	Remotes []Remote `json:"remotes,omitempty"`

	// HasRepoSkills is set if the run's repos have skills of their own.
	HasRepoSkills bool `json:"hasRepoSkills,omitempty"`
	// RepoCheck is the check of the repos' own files, as people read it.
	RepoCheck string `json:"repoCheck,omitempty"`
	// Unfinished has the ids of the approvals that the gateway asked for, and whose requests it has not served yet.
	Unfinished []string `json:"unfinished,omitempty"`
	// Refusals are the entries of DeniedActions that the gateway added. They are also kept apart here, because the
	// driver rebuilds DeniedActions from the agent's journal, which knows nothing of them.
	Refusals []DeniedAction `json:"refusals,omitempty"`
	// RefusedHosts are the network hosts whose refusal has been reported in an event, so that each is reported once.
	RefusedHosts []string `json:"refusedHosts,omitempty"`

	// Root is set if the run was started automatically. It is the id of the run that a person asked for, and that led to this one.
	Root string `json:"root,omitempty"`
	// WrapUp is set once a goal's segment has spent most of its allowance. The driver then tells the agent to finish.
	WrapUp bool `json:"wrapUp,omitempty"`
	// DiskWarning is what the agent is told once the run is near its disk limit.
	DiskWarning string `json:"diskWarning,omitempty"`

	// Placed is the host that holds a slot for the run. Log.Host is set later, once the space is ready there.
	Placed string `json:"placed,omitempty"`
	// HostLost is set if that host stayed away so long that the others gave it up.
	HostLost bool `json:"hostLost,omitempty"`

	// SavedAs is the id under which the work in Repos is saved: the run's own id for its final save, and another for an interim one.
	SavedAs string `json:"savedAs,omitempty"`
	// SharedAt is when an interim save of the live run was last recorded.
	SharedAt time.Time `json:"sharedAt,omitzero"`
	// ArchiveID is the id of that work's WorkArchive in the database, if it has one.
	ArchiveID string `json:"parcel,omitempty"`
	// Refreshed is the state of the space's worktrees when they were last rebuilt from their sources after this run.
	// It keeps the difference that the rebuild made from being taken for a person's edit.
	Refreshed []Work `json:"refreshed,omitempty"`

	// Situation is what Dispatch itself tells the agent about this run, for example that its space has moved.
	Situation string `json:"situation,omitempty"`
	// Handover is the summary of this attempt that the next one, if there is one, gets as its ContinuationSummary.
	Handover string `json:"handover,omitempty"`

	// Starter is the id of the workflow that starts this run's workflow as its child. If it is empty, the outbox relay starts it.
	Starter string `json:"starter,omitempty"`
	// Execution is the workflow execution that is in charge of the run.
	Execution Execution `json:"execution,omitzero"`
}

// Terms are the settings from a request that hold for every attempt of its chain.
type Terms struct {
	// Silence is how long the agent may produce nothing before the watchdog ends it.
	Silence Duration `json:"silence"`
	Ceiling Ceiling  `json:"ceiling,omitzero"`
	// OutputSchema is the JSON Schema of the result that the agent must submit, if it must submit one.
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"`
	// AwaitApprover makes approvals wait for an answer even when nobody is connected.
	AwaitApprover bool `json:"awaitApprover,omitempty"`
	// Pipeline is set if the run is a step of a pipeline, to which the agent may submit a result.
	Pipeline bool `json:"pipeline,omitempty"`
	// Author signs the agent's commits. CoAuthor is the person whom their trailer credits.
	Author   GitIdentity  `json:"author"`
	CoAuthor *GitIdentity `json:"coAuthor,omitempty"`
	// Skills names the skills that the agent may read.
	Skills []string `json:"skills,omitempty"`
	// Credential names the stored credential to use, if the request named one.
	Credential string `json:"credential,omitempty"`
	// Memory is the memory limit that was asked for, if any.
	Memory Size `json:"memory,omitempty"`

	// Environment is what the request adds to the sandbox.
	Environment Environment `json:"environment,omitzero"`
	// UsualSilence is set if Silence is only the mode's limit, which a repo's own may replace.
	UsualSilence bool `json:"usualSilence,omitempty"`
	// Check is the command that the request or the goal gave in place of the repos' own. NoCheck turns theirs off.
	Check   string `json:"check,omitempty"`
	NoCheck bool   `json:"noCheck,omitempty"`
	// Absorb has the ids of the runs whose work is merged into the space before the agent starts.
	Absorb []string `json:"absorb,omitempty"`

	// PullRequestID is set on a round of a pull request, whose workflow pushes the work. AnswersReview says that the round has comments to answer.
	PullRequestID string `json:"pullRequestId,omitempty"`
	AnswersReview bool   `json:"answersReview,omitempty"`
	// Ancestors has the ids of the runs above a subagent, the topmost first.
	Ancestors []string `json:"ancestors,omitempty"`
	// Playback is set on a replay.
	Playback *Playback `json:"playback,omitempty"`
	// ReadOnly keeps a run from changing the worktrees, whatever its mode.
	ReadOnly bool `json:"readOnly,omitempty"`
	// TraceParent is the span within which the run was asked for, if the caller named one.
	TraceParent TraceParent `json:"traceParent,omitzero"`
}

// Execution identifies a Temporal workflow execution by two of its run ids.
// A reset of the workflow keeps First and changes Current. Starting it anew changes both.
type Execution struct {
	First   string `json:"first"`
	Current string `json:"current"`
}

// LimitIDs returns the ids of the rate limits of the run's own model and of its fallbacks, in that order.
func (r Run) LimitIDs() []string { return append([]string{r.CredentialID}, r.FallbackIDs...) }

// Subagent reports whether another run spawned this one.
func (r Run) Subagent() bool { return len(r.Terms.Ancestors) > 0 }

// Aside reports whether the run stays out of its space's conversation. Subagents do, and so does the run that /compact starts.
func (r Run) Aside() bool { return r.Subagent() || r.Compaction }

// ReadOnly reports whether the run may not change the worktrees.
func (r Run) ReadOnly() bool { return r.Mode.Profile().ReadOnly || r.Terms.ReadOnly }

// Occupant returns the id under which the run has its home folder and its session in its space. That is the agent's
// id, so that both last from run to run. A run that stays out of the conversation gets its own, under its chain's id.
func (r Run) Occupant() string {
	if r.Aside() {
		return r.ChainID
	}
	return r.AgentID
}
