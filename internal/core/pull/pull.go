// Package pull describes the pull requests that Dispatch looks after, and the repos that it watches for work.
package pull

import (
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Status says how a pull request stands.
type Status string

// The statuses. The last four are final.
const (
	// Working means that an agent is at work, or that its work is being pushed.
	Working Status = "working"
	// Checking means that the forge has yet to report on the latest commit.
	Checking Status = "checking"
	// Ready means that nothing fails, and that it is people's turn.
	Ready Status = "ready"
	// Stuck means that a person must act before the workflow can go on.
	Stuck Status = "stuck"

	Merged Status = "merged"
	Closed Status = "closed"
	// Done ends a task that needed no pull request of its own: a review, or an issue that was only answered.
	Done Status = "done"
	// Stopped means that Dispatch was told to let go. The pull request itself stays open.
	Stopped Status = "stopped"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s == Merged || s == Closed || s == Done || s == Stopped }

// PullRequest is the public state of one pull request, and the result of its workflow.
type PullRequest struct { //nolint:revive // pull.Request would read as a request, like run.Request
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	SpaceID     string `json:"spaceId"`
	SpaceName   string `json:"spaceName"`
	AgentName   string `json:"agentName"`
	// Repo is the repo's path on its forge, and Upstream its clone URL.
	Repo     string `json:"repo"`
	Upstream string `json:"upstream"`
	// Issue is the number of the issue that the work is for, if there is one.
	Issue int `json:"issue,omitempty"`
	// Number and URL are set once the pull request is open.
	Number int    `json:"number,omitempty"`
	URL    string `json:"url,omitempty"`
	Title  string `json:"title"`
	Draft  bool   `json:"draft,omitempty"`
	Base   string `json:"base,omitempty"`
	Branch string `json:"branch,omitempty"`
	// HeadRepo is the path of the repo that has the branch. It differs from Repo for a fork.
	HeadRepo string `json:"headRepo,omitempty"`
	// Head is the branch's commit when it was last seen.
	Head string `json:"head,omitempty"`
	// Review marks the task of reviewing a pull request, in place of working on it.
	Review bool `json:"review,omitempty"`

	Status Status `json:"status"`
	// Reason says in a sentence why it has that status.
	Reason string `json:"reason,omitempty"`
	// Problem is why the last step failed, while that is being tried again.
	Problem string `json:"problem,omitempty"`

	Terms
	// Rounds counts the times that the workflow has woken the agent, and SpentMicros is what those runs cost.
	Rounds      int   `json:"rounds"`
	SpentMicros int64 `json:"spentMicros"`
	// RunID is the latest run. PushedRunID is the latest whose work was dealt with on the forge.
	RunID       string `json:"runId,omitempty"`
	PushedRunID string `json:"pushedRunId,omitempty"`

	WatchID    string    `json:"watchId,omitempty"`
	WorkflowID string    `json:"workflowId"`
	CreatedAt  time.Time `json:"createdAt"`
}

// Record is a pull request as it is stored, with what only its workflow needs.
type Record struct {
	PullRequest
	// Template is the run of which each round is a copy. Tree is the worktree, in the space, whose work is pushed.
	Template run.Run `json:"template"`
	Tree     string  `json:"tree,omitempty"`
	// Account is what the agent gave as the description, if it asked for the pull request itself.
	Account string `json:"account,omitempty"`
	// UserID is the user with whose credentials the forge is reached.
	UserID string `json:"userId"`
	// PayerID is the user who last lent the rounds their keys, if they had any.
	PayerID string `json:"payerId,omitempty"`
	// Version rises whenever a person changes the record. A decision that was based on an older version is dropped.
	Version int `json:"version"`

	// Round is the work that has yet to reach the forge, if there is any.
	Round *Round `json:"round,omitempty"`
	// Handled has the keys of the comments, reviews, CI failures and conflicts that need no further round.
	Handled []string `json:"handled,omitempty"`

	// MergesCleanly is the key of a conflict that the forge has reported, and that git does not find.
	MergesCleanly string `json:"mergesCleanly,omitempty"`

	// Adopted is set if the branch was not made for this workflow.
	Adopted bool `json:"adopted,omitempty"`
	// Granted says that a person has let the workflow push to its branch and comment, where no rule says otherwise.
	Granted bool `json:"granted,omitempty"`
	// Approved says that a person has asked for the next push or merge, even if a rule wants approval for each.
	Approved bool `json:"approved,omitempty"`
	// AskedByAgent says that the policy has let the agent ask for the pull request. That approves its opening, and no push.
	AskedByAgent bool `json:"askedByAgent,omitempty"`
	// Refusal is why the policy or the forge refused the last push or merge. It is not tried again before something changes.
	Refusal string `json:"refusal,omitempty"`
	// Resumed is set from a person's resume until the workflow has acted on it.
	Resumed bool `json:"resumed,omitempty"`

	Pushed Pushed `json:"pushed,omitzero"`
	// Offered is the branch's commit that the space was last given, unless its work has been pushed since.
	Offered string `json:"offered,omitempty"`
	// ChangedAt is when the head or the status last changed. The older that is, the more seldom the forge is asked.
	ChangedAt time.Time `json:"changedAt"`
	// ProblemSince is when the present Problem began.
	ProblemSince time.Time `json:"problemSince,omitzero"`
	// Announced is the key of the last status that people were told of.
	Announced string `json:"announced,omitempty"`
}

// Round is one run of the agent for a pull request, with what must follow from it.
type Round struct {
	// RunID is the run's chain. Unless Exact is set, the round goes on in that chain's retries and continuations.
	RunID string `json:"runId"`
	Exact bool   `json:"exact,omitempty"`
	// Force pushes the work even if the run did not deliver, or builds on commits that the base branch lacks.
	Force bool `json:"force,omitempty"`
	// PushedByAgent is set if the agent has pushed what it wanted to, so that only the receipt is due.
	PushedByAgent bool `json:"pushedByAgent,omitempty"`
	// Cause completes the sentence "The agent was woken for …".
	Cause string `json:"cause,omitempty"`
	// Comments are the ids of the line comments that are to be answered in their threads.
	Comments []string `json:"comments,omitempty"`
	// AnswersOnPull and AnswersOnIssue say where the agent's closing words are posted.
	AnswersOnPull  bool `json:"answersOnPull,omitempty"`
	AnswersOnIssue bool `json:"answersOnIssue,omitempty"`
	// MergesBase is set if the round is to resolve a conflict with the base branch.
	MergesBase bool `json:"mergesBase,omitempty"`
	// TakenIn is set once the space has been given the branch as it was when the round began.
	TakenIn *TakenIn `json:"takenIn,omitempty"`
	// Failure is why the work of a run that delivered cannot be pushed.
	Failure string `json:"failure,omitempty"`
	// CollidesWith is set if the work conflicts with what people pushed meanwhile. It is the commit that they left the branch at.
	CollidesWith string `json:"collidesWith,omitempty"`
}

// TakenIn says what a space was given of the forge's branches.
type TakenIn struct {
	// Head is the commit of the pull request's branch. Base is that of its base branch, if that was merged too.
	Head string `json:"head,omitempty"`
	Base string `json:"base,omitempty"`
	// Note tells the agent what happened to its files.
	Note string `json:"note,omitempty"`
}

// Pushed describes the last push.
type Pushed struct {
	// Work is the saved commit that was pushed, and Turn that of its run.
	Work string `json:"work,omitempty"`
	Turn int64  `json:"turn,omitempty"`
	// Own is the commit that has exactly the files of Work. Head is what the branch was set to, which may also have people's changes.
	Own  string `json:"own,omitempty"`
	Head string `json:"head,omitempty"`
	// Replaced is the commit that the branch had before.
	Replaced string `json:"replaced,omitempty"`
	// Base is the base branch's commit at that time, if Head contains it.
	Base string    `json:"base,omitempty"`
	At   time.Time `json:"at,omitzero"`
}

// Ceiling is the budget that all of the pull request's rounds share.
func (p PullRequest) Ceiling() run.Ceiling {
	return run.Ceiling{BudgetID: p.ID, AllowanceMicros: p.BudgetCents * run.MicrosPerCent}
}

// Repeats reports whether another record is for the same job: the same kind of work, on the same issue or pull request.
func (p PullRequest) Repeats(other PullRequest) bool {
	sameRepo := p.WorkspaceID == other.WorkspaceID && strings.EqualFold(p.Upstream, other.Upstream)
	sameIssue := p.Issue != 0 && p.Issue == other.Issue
	samePull := p.Number != 0 && p.Number == other.Number
	return sameRepo && p.Review == other.Review && (sameIssue || samePull)
}
