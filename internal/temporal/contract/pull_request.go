package contract

import (
	"time"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
)

// PullRequestWorkflow is the type of the workflow that looks after one pull request until it is merged or closed.
const PullRequestWorkflow = "PullRequest"

// SignalLook tells a PullRequest workflow that something may have changed. It is only a hint to read the forge and the database again.
const SignalLook = "look"

// PullRequestInput is the input of the PullRequest workflow. A pipeline gives either Request or Run.
type PullRequestInput struct {
	// Request is a task, which an agent carries out in a new space first.
	Request *run.Request `json:"request,omitempty"`
	// Run is the id of a run whose work is done already.
	Run string `json:"run,omitempty"`
	pull.Options
	// ID is set only by the server, for a pull request that the database already holds.
	ID string `json:"id,omitempty"`
}

// PullRequestAction is what a PullRequest workflow does next.
type PullRequestAction string

// The actions.
const (
	// AwaitChange waits for SignalLook, or until the step's Wait is over.
	AwaitChange PullRequestAction = "wait"
	// AwaitRound is AwaitChange while an agent works.
	AwaitRound PullRequestAction = "round"
	Publish    PullRequestAction = "publish"
	Merge      PullRequestAction = "merge"
	End        PullRequestAction = "end"
)

// PullRequestStep is the result of each of the workflow's activities.
type PullRequestStep struct {
	Action PullRequestAction `json:"action"`
	Wait   time.Duration     `json:"wait,omitempty"`
	// Start is the run of a round whose workflow has yet to be started.
	Start *RunInfo `json:"start,omitempty"`
	// Host has the work that is to be published. If it is empty, any host will do.
	Host string `json:"host,omitempty"`
	// Commit is the one to merge.
	Commit string           `json:"commit,omitempty"`
	State  pull.PullRequest `json:"state"`
}

// MergeRequest is the input of MergePullRequest.
type MergeRequest struct {
	Ref
	Commit string `json:"commit"`
}
