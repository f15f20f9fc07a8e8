// Package snapshot captures all the work in a tree that an agent has used, and puts it back in a
// fresh one.
package snapshot

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/git"
	"github.com/dispatch/dispatch/internal/run"
)

// Refs is where a repo's refs stand.
type Refs struct {
	// Commit is HEAD, or empty before the first commit.
	Commit string `json:"commit,omitempty"`
	// Branch is empty if HEAD is detached.
	Branch   string            `json:"branch,omitempty"`
	Branches map[string]string `json:"branches,omitempty"`
	// Stashes has the newest first.
	Stashes []string `json:"stashes,omitempty"`
}

// Snapshot is the state of a tree.
type Snapshot struct {
	Refs
	// Head is Commit, or a commit on top of it that holds the uncommitted work.
	Head string `json:"head,omitempty"`
}

// At is the snapshot of an untouched checkout.
func At(commit, branch string) Snapshot {
	s := Snapshot{Refs: Refs{Commit: commit, Branch: branch}, Head: commit}
	if commit != "" && branch != "" {
		s.Branches = map[string]string{branch: commit}
	}
	return s
}

// Tips lists the commits that reach all of the snapshot, sorted.
func (s Snapshot) Tips() []string {
	tips := slices.Concat([]string{s.Head}, s.Stashes, slices.Collect(maps.Values(s.Branches)))
	slices.Sort(tips)
	return slices.DeleteFunc(slices.Compact(tips), func(id string) bool { return id == "" })
}

// Named returns the branches and stashes, each under a name that a branch can have.
func (s Snapshot) Named() map[string]string {
	named := map[string]string{}
	for _, id := range s.Stashes {
		named["stash-"+id[:8]] = id
	}
	maps.Copy(named, s.Branches)
	return named
}

// Capture is one job of taking a snapshot.
type Capture struct {
	// Dir is the tree. It is only read, and its configuration, hooks and filters play no part in
	// what is stored.
	Dir string
	// Launch starts git where it can read Dir and write the repos from NewRepo, and do no harm.
	Launch git.Launcher
	// NewRepo makes a throwaway bare repo that has the objects of Last and of any further folders.
	NewRepo func(ctx context.Context, further ...string) (gitDir string, err error)
	// Store receives the objects. It has those of Last.
	Store git.Git
	// Last is the snapshot before this one.
	Last Snapshot
	// Origin is a further commit that Store has, or empty. Its history is not stored again.
	Origin string
	// Submodules gives the commit to record for each submodule that is saved on its own, by path.
	Submodules map[string]string
	// Omit has the tracked files whose unstaged changes are not work.
	Omit map[string]bool
	// Rules has lines that count as the last ones of the tree's info/exclude.
	Rules string
	Credit
}

// Credit says whom the commit of uncommitted work names.
type Credit struct {
	Author   run.GitIdentity
	CoAuthor *run.GitIdentity
}

// Take stores the tree's state. Damage to its .git costs as little as it can: first the branches
// and stashes that cannot be read, then the commits since Last, and never the files.
func (c Capture) Take(ctx context.Context) (Snapshot, error) {
	refs, err := c.readRefs(ctx)
	if err == nil {
		var taken Snapshot
		if taken, err = c.store(ctx, refs, true); !damaged(err) {
			return taken, err
		}
		if refs, err = c.soundRefs(ctx, refs); err == nil {
			if taken, err = c.store(ctx, refs, true); !damaged(err) {
				return taken, err
			}
		}
	}
	if !damaged(err) {
		return Snapshot{}, err
	}
	return c.store(ctx, c.Last.Refs, false)
}

// damaged tells a fault of the repo from one of the host, which must fail the save.
func damaged(err error) bool {
	return git.Refusal(err) != nil && !slices.ContainsFunc([]string{
		"No space left", "Out of diskspace", "quota exceeded", "Input/output error", "ut of memory",
		"Cannot allocate", "Too many open files", "temporarily unavailable", "bwrap:", "exit status 137",
	}, func(cause string) bool { return strings.Contains(err.Error(), cause) })
}

func (c Capture) store(ctx context.Context, refs Refs, readable bool) (Snapshot, error) {
	var further []string
	message := "Save uncommitted work\n\nThe worktree's .git could not be read, so this also holds whatever was committed there since the last save."
	if readable {
		further, message = []string{c.Dir + "/.git/objects"}, "Save uncommitted work"
	}
	gitDir, err := c.NewRepo(ctx, further...)
	if err != nil {
		return Snapshot{}, err
	}
	repo := git.Through(c.Launch, c.Dir).With("GIT_DIR="+gitDir, "GIT_WORK_TREE="+c.Dir)
	start := c.Last.Head
	if readable {
		start = refs.Commit
	}
	tree, err := c.writeTree(ctx, repo, gitDir, start, readable)
	if err != nil {
		return Snapshot{}, err
	}
	taken := Snapshot{Refs: refs}
	if taken.Head, err = c.commit(ctx, repo, tree, refs.Commit, message); err != nil {
		return Snapshot{}, err
	}
	known := c.Last.Tips()
	if slices.Equal(taken.Tips(), known) {
		return taken, nil
	}
	if err := repo.Transfer(ctx, c.Store, taken.Tips(), append(known, c.Origin)); err != nil {
		return Snapshot{}, err
	}
	var pins strings.Builder
	for _, id := range taken.Tips() {
		fmt.Fprintf(&pins, "update refs/heads/%s-pin %s\n", id, id) // only a commit can be a branch
	}
	return taken, c.Store.Stream(ctx, strings.NewReader(pins.String()), nil, "update-ref", "--stdin")
}

// commit returns a commit of tree on top of parent, or parent itself if it has that tree. Work
// that has not changed keeps its commit.
func (c Capture) commit(ctx context.Context, repo git.Git, tree, parent, message string) (string, error) {
	candidates := []string{parent}
	if parent == c.Last.Commit && parent != c.Last.Head {
		candidates = append(candidates, c.Last.Head)
	}
	for _, candidate := range candidates {
		args := []string{"rev-parse", "--verify", candidate + "^{tree}"}
		if candidate == "" {
			args = []string{"hash-object", "-t", "tree", "--stdin"}
		}
		reader := repo
		if slices.Contains([]string{"", c.Last.Commit, c.Last.Head}, candidate) {
			reader = c.Store // which takes no sandbox
		}
		if has, err := reader.Output(ctx, args...); err != nil || has == tree {
			return candidate, err
		}
	}
	args := []string{"commit-tree", "-m", message, tree}
	if parent != "" {
		args = append(args, "-p", parent)
	}
	if c.CoAuthor != nil {
		args = append(args, "-m", c.CoAuthor.Trailer())
	}
	return repo.As(c.Author.Name, c.Author.Email).Output(ctx, args...)
}
