package forge

import "time"

// Repo describes a repository.
type Repo struct {
	// Path is the repo's full name, such as acme/app.
	Path          string
	DefaultBranch string
	// CanPush says whether the client itself may push to it.
	CanPush bool
}

// Item names an issue or a pull request. GitLab numbers the two separately.
type Item struct {
	Number int
	IsPull bool
}

// Update says when an item last changed, by the forge's clock, which may count whole seconds only.
// GitLab hides a comment that comes within a minute of a change, so there an item counts as changing for that long.
type Update struct {
	Item
	Open      bool
	UpdatedAt time.Time
}

// Issue is an issue, or the part of a pull request that is like one.
type Issue struct {
	Item
	URL    string
	Title  string
	Body   string
	Author string
	Open   bool
	Labels []string
	// Assignees are logins.
	Assignees []string
	// Attachments are the addresses of files that are attached to it without being named in Body.
	Attachments []string
	CreatedAt   time.Time
}

// EventKind is what happened in an Event.
type EventKind string

// The kinds of events. A forge's other events are left out.
const (
	Labeled         EventKind = "labeled"
	Assigned        EventKind = "assigned"
	ReviewRequested EventKind = "reviewRequested"
)

// Event is something that a person did to an issue or a pull request.
type Event struct {
	// ID is unique among the item's events, and never changes.
	ID    string
	Kind  EventKind
	Actor string
	// Subject is the label's name, or the login of whoever was assigned or asked.
	Subject   string
	CreatedAt time.Time
}

// Comment is one entry of an item's conversation.
type Comment struct {
	// ID is unique among the item's comments, and never changes.
	ID     string
	Author string
	Body   string
	// Attachments is as in Issue.
	Attachments []string
	CreatedAt   time.Time
}

// Branch is a branch of the repo, or of a fork of it.
type Branch struct {
	// Repo is the path of the repo that has the branch. It is empty if that was a fork which has been deleted.
	Repo string
	Name string
}

// PullState says whether a pull request is open, and how it ended.
type PullState string

// The states of a pull request.
const (
	Open   PullState = "open"
	Merged PullState = "merged"
	Closed PullState = "closed"
)

// Mergeability says whether a pull request's branch conflicts with its base. It says nothing of checks or approvals.
type Mergeability string

// A forge works mergeability out in the background, and until then it is unknown. Just after a push to either branch
// it may still give its last answer, and no Update tells of the new one. Gitea does not tell of a draft's conflicts,
// and reports one while it is still checking. So a caller confirms a conflict with git.
const (
	MergeUnknown  Mergeability = "unknown"
	MergeClean    Mergeability = "clean"
	MergeConflict Mergeability = "conflict"
)

// PullRequest is a pull request, or a merge request of GitLab.
type PullRequest struct {
	Number int
	URL    string
	Title  string
	Body   string
	Author string
	State  PullState
	Draft  bool
	Head   Branch
	// HeadCommit is the commit that would be merged.
	HeadCommit string
	// Base is the name of the branch to merge into.
	Base         string
	Mergeability Mergeability
}

// NewPullRequest asks to merge a branch into Base.
type NewPullRequest struct {
	Head  Branch
	Base  string
	Title string
	Body  string
	Draft bool
}

// Verdict is what a review concludes.
type Verdict string

// The verdicts. A review that was dismissed has Commented.
const (
	Commented        Verdict = "commented"
	Approved         Verdict = "approved"
	ChangesRequested Verdict = "changesRequested"
)

// Review is what one person submitted at once.
type Review struct {
	// ID is unique among the pull request's reviews, and never changes.
	ID      string
	Author  string
	Verdict Verdict
	Body    string
	// Commit is the head that was reviewed.
	Commit      string
	Comments    []LineComment
	SubmittedAt time.Time
}

// LineComment is a comment on a line of a pull request's diff, or a reply to one.
type LineComment struct {
	// ID is unique among the pull request's line comments, and never changes. Thread is the same for a comment and its replies.
	ID     string
	Thread string
	// Author may differ from that of the review, where a forge files a reply under the review that it answers.
	Author string
	Path   string
	// Line counts in the new file, or in the old one if OldSide is set.
	Line    int
	OldSide bool
	// Hunk is the part of the diff that was commented on, if the forge tells.
	Hunk      string
	Body      string
	CreatedAt time.Time
}

// NewReview is a review of one commit.
type NewReview struct {
	Commit   string
	Body     string
	Comments []NewLineComment
}

// NewLineComment stands on a line of the new file, which must be in the pull request's diff.
type NewLineComment struct {
	Path string
	Line int
	Body string
}

// MergeMethod is how a pull request's commits reach its base.
type MergeMethod string

// The merge methods.
const (
	MergeCommit MergeMethod = "merge"
	Squash      MergeMethod = "squash"
	Rebase      MergeMethod = "rebase"
)

// CheckState is how a CI check stands.
type CheckState string

// A check that was skipped, or is allowed to fail, has passed. One that was cancelled or timed out has failed.
const (
	CheckPending CheckState = "pending"
	CheckPassed  CheckState = "passed"
	CheckFailed  CheckState = "failed"
)

// Check is one CI job or commit status.
type Check struct {
	// ID tells this result from that of a rerun, and lets CheckLog find the log.
	ID    string
	Name  string
	State CheckState
	// Summary is what the check says about itself.
	Summary string
	URL     string
}

// Delivery is what a webhook says has changed. It is only a hint to read the forge again, so a repeated or late one does no harm.
// Each implementation has a function ParseWebhook(header http.Header, body []byte, secret string) (Delivery, error),
// which fails with ErrBadSignature unless the secret vouches for the request.
type Delivery struct {
	// Repo is the repo's path.
	Repo string
	// Item is zero unless the event is about one issue or pull request.
	Item Item
	// Commit is set if the event is about the checks of a commit.
	Commit string
}
