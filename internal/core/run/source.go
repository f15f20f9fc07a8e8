package run

import (
	"fmt"
	"regexp"
	"strconv"
)

// Source says where a space gets one of its repos.
type Source struct {
	// Name is the name of the linked repo, if it is one. It becomes the name of the worktree's folder.
	Name string `json:"name,omitempty"`
	// Location is an absolute local path or a git URL. In a request it may also be a linked repo's name.
	Location string `json:"location"`
	// Ref is a branch, tag, full ref name or commit. Empty means the default branch.
	Ref string `json:"ref,omitempty"`
	// IncludeChanges carries over a local checkout's uncommitted changes.
	IncludeChanges bool `json:"includeChanges,omitempty"`
	// Carry lists ignored folders of a local checkout that the worktree gets too, such as node_modules.
	Carry []string `json:"carry,omitempty"`
	// Setup is a shell command that runs in the sandbox, in a new worktree, before any agent gets it.
	Setup string `json:"setup,omitempty"`
	// Issue is the number of the issue that the space was made for, which its pull request closes.
	Issue int `json:"issue,omitempty"`
	// Pin is where Ref pointed in a local repo, or in any repo of an attempt set, when the request was accepted. The space is built from that commit,
	// even if the user has since committed or switched branches. For a pull request it may have only the name of the branch.
	Pin Pin `json:"pin,omitzero"`
}

// Pin is a commit, and the branch that pointed at it, if any.
type Pin struct {
	Commit string `json:"commit"`
	Branch string `json:"branch,omitempty"`
}

// PullRef returns the name of the ref at the head of a pull request.
func PullRef(number int) string { return fmt.Sprintf("refs/pull/%d/head", number) }

// MergeRequestRef is PullRef on GitLab.
func MergeRequestRef(number int) string { return fmt.Sprintf("refs/merge-requests/%d/head", number) }

var pullRef = regexp.MustCompile(`^refs/(?:pull|merge-requests)/(\d{1,9})/`)

// PullNumber returns the number of the pull request whose ref the source is, or 0.
func (s Source) PullNumber() int {
	match := pullRef.FindStringSubmatch(s.Ref)
	if match == nil {
		return 0
	}
	number, _ := strconv.Atoi(match[1]) // The pattern allows only up to nine digits.
	return number
}

// IsPull reports whether the source is a pull request's ref. Such a ref exists on the forge, and not in a local checkout.
func (s Source) IsPull() bool { return s.PullNumber() != 0 }

// Remote is the real upstream of one worktree. The worktree's own origin is the run's gateway, which forwards to it.
type Remote struct {
	// Name is the worktree's folder in the space, and Upstream the repo's URL.
	Name     string `json:"name"`
	Upstream string `json:"upstream"`
	// PullRequests is set when the run has a credential that may open a pull request there.
	PullRequests bool `json:"pullRequests,omitempty"`
}
