package run

import (
	"fmt"
	"strings"
	"time"
)

// Source says where a space gets one of its repos.
type Source struct {
	// Name is a linked repo's, and becomes its worktree's folder.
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
	// Pin is where a local repo's Ref stood when the request was accepted. The user may move on before the space is built.
	Pin Pin `json:"pin,omitzero"`
}

// Pin is a commit, and the branch that it was reached by.
type Pin struct {
	Commit string `json:"commit"`
	Branch string `json:"branch,omitempty"`
}

const pullPrefix = "refs/pull/"

// PullRef is the head of a pull request.
func PullRef(number int) string { return fmt.Sprint(pullPrefix, number, "/head") }

// IsPull reports whether the source is pinned to a pull request, which only its upstream has.
func (s Source) IsPull() bool { return strings.HasPrefix(s.Ref, pullPrefix) }

// Remote is what a worktree's origin stands for.
type Remote struct {
	Name     string `json:"name"`
	Upstream string `json:"upstream"`
	// PullRequests is set when the run has a credential that may open one there.
	PullRequests bool `json:"pullRequests,omitempty"`
}

// Work is what was saved of one repo when a run ended.
type Work struct {
	// Name is the worktree's folder in the space.
	Name     string `json:"name"`
	Location string `json:"location"`
	// Base is the commit that the space started from, empty for a repo with no commits.
	Base string `json:"base"`
	// Head holds the agent's commits and, on top, its uncommitted work. It descends from the Head of the space's save before.
	Head string `json:"head"`
	// Others names saved branches and stashes that Head does not contain, and OtherHeads has the commit of each.
	Others     []string `json:"others,omitempty"`
	OtherHeads []string `json:"otherHeads,omitempty"`
	// Tags has the object of each tag that was made in the space, by name.
	Tags map[string]string `json:"tags,omitempty"`
	// Upstream has the newest of the source's commits that the space has merged or been rebased on.
	// DiffBase is then Base together with those, and the diff and the totals start from it.
	Upstream []string `json:"upstream,omitempty"`
	DiffBase string   `json:"diffBase,omitempty"`
	// LeftOut names what the tree holds and this work lacks.
	LeftOut LeftOut `json:"leftOut,omitzero"`

	FilesChanged int `json:"filesChanged"`
	Insertions   int `json:"insertions"`
	Deletions    int `json:"deletions"`
}

// Changed reports whether there is anything to fetch.
func (w Work) Changed() bool { return w.Head != w.Base || len(w.Others) > 0 || len(w.Tags) > 0 }

// DiffStart is the commit from which the space's own changes are counted.
func (w Work) DiffStart() string {
	if w.DiffBase != "" {
		return w.DiffBase
	}
	return w.Base
}

// Edit is a space's work as it was saved after a person had changed it, between two runs.
type Edit struct {
	Time  time.Time `json:"time"`
	Repos []Work    `json:"repos"`
	// Anew is set if the trees had been refreshed since the run, and so lack its work.
	Anew bool `json:"anew,omitempty"`
	// SavedAs and Parcel are as in Run.
	SavedAs   string `json:"savedAs"`
	ArchiveID string `json:"parcel,omitempty"`
}

// Edited returns the run with the work of its nth edit, counted from 1, in place of its own. With 0 it is as it was.
func (r Run) Edited(n int) Run {
	if n > 0 {
		edit := r.Edits[n-1]
		r.Repos, r.SavedAs, r.ArchiveID, r.SaveError = edit.Repos, edit.SavedAs, edit.ArchiveID, ""
	}
	return r
}

// Latest is the run with the work of its last edit, if it has one.
func (r Run) Latest() Run { return r.Edited(len(r.Edits)) }

// GitIdentity is an author or committer.
type GitIdentity struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

func (g GitIdentity) String() string { return g.Name + " <" + g.Email + ">" }

// Trailer credits the identity in a commit message.
func (g GitIdentity) Trailer() string { return "Co-Authored-By: " + g.String() }
