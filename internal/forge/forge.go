// Package forge is what Dispatch needs of a code host. The packages github, gitea and gitlab implement it,
// and all of them pass the scenarios of the package forgetest.
//
// Everything that a forge returns was written by someone else, and is only text.
package forge

import (
	"context"
	"net/http"
	"time"
)

// Config says how to reach one repo on a forge. Each implementation has a function NewClient that takes it, and makes no request.
type Config struct {
	// BaseURL is the forge's web address.
	BaseURL string
	// Repo is the repo's path, such as acme/app. On GitLab it may have subgroups.
	Repo  string
	Token string
	// Login is whom the token acts as, if the token cannot ask that itself, as that of a GitHub App cannot.
	Login string
	// HTTP comes from NewHTTPClient. Clients that share it share its cache.
	HTTP *http.Client
}

// Client reads and changes one repo. It is safe for concurrent use.
//
// A method that lists returns every page, oldest first. No method repeats a request that changes something,
// since the first may have taken effect: a caller looks for that effect before it calls again.
// A failure that the forge reports is an *Error.
type Client interface {
	// Self returns the login that the client acts as.
	Self(ctx context.Context) (string, error)
	Repo(ctx context.Context) (Repo, error)
	// CanWrite reports whether a user may push to the repo. For an unknown user it is false.
	CanWrite(ctx context.Context, login string) (bool, error)
	// Fork returns the client's own fork of the repo, and makes it if there is none.
	Fork(ctx context.Context) (Repo, error)
	// BranchHead returns the commit of a branch, or "" if there is no such branch.
	BranchHead(ctx context.Context, branch string) (string, error)

	// Updated lists the issues and pull requests, in any state, that changed at or after since by the forge's clock.
	// A comment, a label, an assignment, a review and a push all count, but CI results and a push to the base do not.
	// While since stays the same and nothing changes, it costs one or two requests, which are conditional where the forge supports that.
	Updated(ctx context.Context, since time.Time) ([]Update, error)
	// Issue reads an issue, or the part of a pull request that is like one.
	Issue(ctx context.Context, item Item) (Issue, error)
	// Events lists who added a label, made an assignment or asked for a review.
	Events(ctx context.Context, item Item) ([]Event, error)
	// Comments lists the conversation, without the comments of reviews and without the forge's own notes.
	Comments(ctx context.Context, item Item) ([]Comment, error)
	PostComment(ctx context.Context, item Item, body string) error
	// Attachment downloads a file that was uploaded to the forge, by the address that an issue's text has for it.
	// It returns ErrNotAttachment, and makes no request, for any other address. It fails past MaxAttachmentBytes.
	Attachment(ctx context.Context, item Item, address string) ([]byte, error)

	PullRequest(ctx context.Context, number int) (PullRequest, error)
	// FindPullRequest returns the newest pull request from a branch, in any state. It reports false if there is none.
	// Here and in OpenPullRequest, a branch that names no repo is one of the client's.
	FindPullRequest(ctx context.Context, head Branch) (PullRequest, bool, error)
	OpenPullRequest(ctx context.Context, request NewPullRequest) (PullRequest, error)
	// SetDescription replaces a pull request's body.
	SetDescription(ctx context.Context, number int, body string) error
	// Diff returns a pull request's changes as a unified git diff. It fails past MaxDiffBytes.
	Diff(ctx context.Context, number int) (string, error)
	// Reviews lists the submitted reviews. Every comment on a line, a reply too, is in exactly one of them.
	// On GitLab a person's verdict is a review of its own, and their summary is among the Comments.
	Reviews(ctx context.Context, number int) ([]Review, error)
	// PostReview submits one review that neither approves nor asks for changes.
	// On Gitea and GitLab it is refused while the client's user has a pending review with other comments.
	PostReview(ctx context.Context, number int, review NewReview) error
	// Reply answers in the thread of a comment that Reviews returned.
	Reply(ctx context.Context, number int, to LineComment, body string) error
	// Merge merges a pull request only if its head is still the given commit. Otherwise it fails with ErrHeadMoved.
	Merge(ctx context.Context, number int, commit string, method MergeMethod) error

	// Checks lists the latest result of each CI check on a commit.
	Checks(ctx context.Context, commit string) ([]Check, error)
	// CheckLog returns the last MaxLogBytes of a check's log, or "" if the forge does not have it.
	// It never follows Check.URL to another server.
	CheckLog(ctx context.Context, check Check) (string, error)
}

// Limits on what a Client downloads.
const (
	MaxAttachmentBytes = 20 << 20
	MaxDiffBytes       = 32 << 20
	MaxLogBytes        = 4 << 20
)
