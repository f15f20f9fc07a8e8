package contract

import (
	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Activity is the name of an activity, together with the types of its input and its result.
//
// A workflow can only call it with an In and get an Out back, and the package activities can only
// register a function of that shape under it. So the compiler checks both ends, although neither
// package imports the other.
type Activity[In, Out any] string

// Name returns the activity's type as Temporal knows it.
func (a Activity[In, Out]) Name() string { return string(a) }

// None is the result of an activity that returns only an error.
type None struct{}

// Ref is the input of an activity or a workflow that needs only the id of a run or of another record.
// Like every input it is a struct, so that a later release can add fields.
type Ref struct {
	ID string `json:"id"`
}

// The steps of the Dispatch workflow, in the order in which it takes them.
const (
	// Admit binds the workflow to its run. If the request came straight to Temporal, it creates the run first.
	Admit Activity[Admission, RunInfo] = "Admit"
	// ResolveCredential chooses the run's credential for the model provider. It fails if there is none.
	ResolveCredential Activity[Ref, None] = "ResolveCredential"
	// CheckBudget fails if the run's workspace has spent its monthly ceiling, or its agent a monthly budget that is enforced.
	CheckBudget Activity[Ref, None] = "CheckBudget"
	// CheckTurn says whether the run must wait for its space, because another run or a person has it.
	CheckTurn Activity[Ref, Wait] = "CheckTurn"
	// CheckBackoff says whether the run must wait for its retry time, or for its provider's rate limit to reset.
	CheckBackoff Activity[Ref, Wait] = "CheckBackoff"
	// Place gives the run a host, or else a place in the queue for one.
	Place Activity[Ref, Placement] = "Place"
	// Provision prepares the space's worktrees on the run's host.
	Provision Activity[Ref, RunInfo] = "Provision"
	// Launch starts the agent, or finds it running, and returns once it has exited.
	Launch Activity[Ref, None] = "Launch"
	// Close ends the agent and its subagents if they are still running, and saves the work.
	Close Activity[Closure, None] = "Close"
	// Finalize stores the run's outcome. It returns the latest attempt of the chain, which is pending if a recovery follows.
	Finalize Activity[Closure, run.Log] = "Finalize"
)

// The activities that a run's workflow, or its parent, uses beside those steps.
const (
	// Control stores a steer, a pause, a resume or a stop, where the run's driver will find it.
	Control Activity[ControlRequest, None] = "Control"
	// AwaitChain returns the last attempt of a run's chain once that has closed.
	AwaitChain Activity[Ref, run.Log] = "AwaitChain"
)

// The activities of the Attempts workflow.
const (
	// AdmitAttempts returns the first ranking of the workflow's set. If the request came straight to Temporal, it creates the set first.
	AdmitAttempts Activity[Admission, attempts.Ranking] = "AdmitAttempts"
	// RankAttempts ranks the runs of a set as they stand.
	RankAttempts Activity[Ref, attempts.Ranking] = "RankAttempts"
)

// The activities of the PullRequest workflow. Each finds out what has been done before, so that nothing is done twice.
const (
	// AdmitPullRequest stores the pull request that a pipeline asks for.
	AdmitPullRequest Activity[PullRequestInput, Ref] = "AdmitPullRequest"
	// InspectPullRequest reads the forge, and decides what follows. If that is a round, it creates its run.
	InspectPullRequest Activity[Ref, PullRequestStep] = "InspectPullRequest"
	// PublishPullRequest pushes a round's work, opens the pull request or renews its receipt, and posts the agent's answers.
	PublishPullRequest Activity[Ref, PullRequestStep] = "PublishPullRequest"
	// MergePullRequest merges one commit, if that is still green and approved.
	MergePullRequest Activity[MergeRequest, PullRequestStep] = "MergePullRequest"
	// StopPullRequest lets go of the pull request, and stops its run.
	StopPullRequest Activity[Ref, None] = "StopPullRequest"
)

// ProbeStep runs a bisection's check on the files of one step.
const ProbeStep Activity[ProbeRequest, run.Probe] = "ProbeStep"

// The activities of the workflows that run unattended.
const (
	// ReadGoal returns a goal's limits and what it has spent.
	ReadGoal Activity[GoalState, GoalReading] = "ReadGoal"
	// RuleGoal carries out what a goal's workflow has decided: to go on, or to end. It returns the goal's next segment, or the zero RunInfo if there is none.
	RuleGoal Activity[GoalRuling, RunInfo] = "RuleGoal"
	// Orchestrate creates the runs of the tickets that are ready, and says how the orchestration stands.
	Orchestrate Activity[Ref, OrchestrationState] = "Orchestrate"
	// CancelOrchestration ends an orchestration and stops its runs.
	CancelOrchestration Activity[Ref, None] = "CancelOrchestration"
	// FireFollowUp wakes a follow-up's agent, and returns when the follow-up is due next.
	FireFollowUp Activity[Due, Due] = "FireFollowUp"
	// CancelFollowUp removes a follow-up.
	CancelFollowUp Activity[Ref, None] = "CancelFollowUp"
	// AfterTicket starts the tickets that depended on one that has ended, and wakes the agent of its parent.
	AfterTicket Activity[Ref, None] = "AfterTicket"
	// FireTrigger creates the run that a trigger asks for.
	FireTrigger Activity[Firing, None] = "FireTrigger"
	// PostWebhook makes one attempt to deliver an event to a trigger's webhook.
	PostWebhook Activity[Firing, None] = "PostWebhook"
	// FailTrigger records an incident for an event that a trigger could not act on.
	FailTrigger Activity[FailedFiring, None] = "FailTrigger"
)

// The activities that only workflows of format 1 still call. See workflows/format1.go.
const (
	// Format1Identities takes all the steps from ResolveCredential to Place.
	Format1Identities Activity[Ref, Placement] = "Identities"
	// Format1AwaitTurn returns once the run no longer waits for its space, or for room on a host.
	Format1AwaitTurn Activity[Ref, None] = "AwaitTurn"
)
