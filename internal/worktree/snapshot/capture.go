package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// UncommittedSubject is the subject of a commit that holds uncommitted work.
const UncommittedSubject = "Save uncommitted work"

// maxRejected bounds how often one attempt sends its objects again, without one more that the store rejected.
const maxRejected = 32

// Capture is one job of taking a snapshot.
type Capture struct {
	// Dir is the tree. It is only read, and its configuration, hooks and filters play no part in
	// what is stored.
	Dir string
	// Format is the repo's hash function.
	Format string
	// Launch starts git where it can read Dir and write the repos from NewRepo, and do no harm.
	Launch git.Launcher
	// NewRepo makes a throwaway bare repo that has the objects of Last.
	NewRepo func(ctx context.Context) (gitDir string, err error)
	// Store receives the objects. It has those of Last.
	Store git.Git
	// Last is the snapshot before this one.
	Last Snapshot
	// Base is the commit that the tree started from, and Origin the source's default branch at that time. Store has both. Either may be empty.
	Base, Origin string
	// BaseTags has the tags that the tree started with, as lines of packed-refs.
	BaseTags string
	// UpstreamBranches names the branches of origin whose commits are not the space's work, once fetched and merged.
	UpstreamBranches []string
	// Submodules gives the commit to record for each submodule that is saved on its own, by path.
	Submodules map[string]string
	// Omit has the tracked files whose unstaged changes are not work.
	Omit map[string]bool
	// Rules has lines that count as the last ones of the tree's info/exclude.
	Rules string
	// Config has settings for reading the files, as KEY=VALUE.
	Config []string
	// GlobalIgnore, Attributes and GlobalAttributes are the text of core.excludesFile, info/attributes and core.attributesFile.
	GlobalIgnore, Attributes, GlobalAttributes string
	// Room is how many bytes of untracked files may be taken.
	Room   int64
	Masker *Masker
	Credit
}

// Credit says whom the commit of uncommitted work names.
type Credit struct {
	Author   run.GitIdentity
	CoAuthor *run.GitIdentity
}

// trust says how much of the agent's .git an attempt relies on.
type trust int

const (
	// trustIndex reads only the files that the index says have changed.
	trustIndex trust = iota
	// trustCommits reads every file again, which also makes up for lost objects, and takes the refs that are sound.
	trustCommits
	// trustNothing puts the files on top of the last save.
	trustNothing
)

// attempt is one try at a capture, with a staging repo of its own.
type attempt struct {
	Capture
	root     *os.Root
	oddities []run.Omission
	trust    trust

	gitDir string
	// history is the staging repo, with the agent's objects unless nothing is trusted. files has those only if the index is trusted.
	history, files git.Git
	// gitlinks are the paths that stay submodules, and sparse those that a sparse checkout left out.
	gitlinks, sparse map[string]bool
	// named has the oddities that are in leftOut. Nothing at or under them is staged.
	named map[string]bool
	// rejected has the store's complaint about each object that it did not take.
	rejected map[string]string
	splits   int
	leftOut  run.LeftOut
}

// Take stores the tree's state, and names what it leaves out. Damage to the tree's .git costs as little as it can:
// first the objects and refs that cannot be read, then the commits since Last, and never the files.
func (c Capture) Take(ctx context.Context) (Snapshot, run.LeftOut, error) {
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return Snapshot{}, run.LeftOut{}, err
	}
	defer root.Close()
	oddities, err := c.findOddities(ctx)
	if err != nil {
		return Snapshot{}, run.LeftOut{}, fmt.Errorf("list the files: %w", err)
	}
	defer releaseReaders(root, oddities)()

	var failure error
	for _, level := range []trust{trustIndex, trustCommits, trustNothing} {
		a := &attempt{
			Capture: c, root: root, oddities: oddities, trust: level,
			gitlinks: map[string]bool{}, sparse: map[string]bool{}, named: map[string]bool{}, rejected: map[string]string{},
		}
		if _, missing := root.Lstat(".git"); level == trustNothing && missing == nil {
			a.leftOut.Add(run.Omission{Path: ".git/", Reason: run.OmittedDamaged, Detail: "the files are saved, but no commit since the last save: " + complaint(failure)})
		}
		var taken Snapshot
		if taken, failure = a.run(ctx); !damaged(failure) {
			return taken, a.leftOut, failure
		}
	}
	return Snapshot{}, run.LeftOut{}, failure
}

// damaged tells a fault of the repo from one of the host, which must fail the save.
func damaged(err error) bool {
	if errors.Is(err, errBadObject) {
		return true
	}
	return git.Refusal(err) != nil && !slices.ContainsFunc([]string{
		"No space left", "Out of diskspace", "quota exceeded", "Input/output error", "ut of memory",
		"Cannot allocate", "Too many open files", "temporarily unavailable", "bwrap:", "exit status 137",
	}, func(cause string) bool { return strings.Contains(err.Error(), cause) })
}

func (a *attempt) run(ctx context.Context) (taken Snapshot, err error) {
	if err := a.openRepo(ctx); err != nil {
		return Snapshot{}, err
	}
	refs, start := a.Last.Refs, a.Last.Head
	if a.trust != trustNothing {
		if refs, err = a.readRefs(ctx, a.root, &a.leftOut); err != nil {
			return Snapshot{}, err
		}
		if a.trust == trustCommits {
			if refs, err = a.soundRefs(ctx, refs); err != nil {
				return Snapshot{}, err
			}
		}
		start = refs.Commit
	}
	tree, err := a.writeTree(ctx, start)
	if err != nil {
		return Snapshot{}, err
	}
	for {
		taken, err = a.store(ctx, refs, tree)
		if !damaged(err) || !a.noteRejected(err) {
			break
		}
	}
	if err != nil {
		return Snapshot{}, err
	}
	taken.Upstream, err = a.findUpstream(ctx, taken.Commit)
	return taken, err
}

// openRepo makes the staging repo.
func (a *attempt) openRepo(ctx context.Context) (err error) {
	if a.gitDir, err = a.NewRepo(ctx); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(a.gitDir, "info"), 0o700); err != nil {
		return err
	}
	for name, text := range map[string]string{"ignore": a.GlobalIgnore, "attributes": a.GlobalAttributes, "info/attributes": a.Attributes} {
		if err := os.WriteFile(filepath.Join(a.gitDir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	config := append([]string{"core.excludesFile=" + filepath.Join(a.gitDir, "ignore"), "core.attributesFile=" + filepath.Join(a.gitDir, "attributes")}, a.Config...)
	a.files = git.Through(a.Launch, a.Dir).With("GIT_DIR="+a.gitDir, "GIT_WORK_TREE="+a.Dir).Configured(config...)
	a.history = a.files
	if a.trust != trustNothing {
		a.history = a.files.With("GIT_ALTERNATE_OBJECT_DIRECTORIES=.git/objects")
	}
	if a.trust == trustIndex {
		a.files = a.history
	}
	return nil
}

// known lists what the store has. Git does not by itself pass over the files of a commit that is no
// ancestor of the new ones, so the last uncommitted work is also named by its tree.
func (c Capture) known() []string {
	known := append(c.Last.Tips(), c.Base, c.Origin)
	if c.Last.Head != "" {
		known = append(known, c.Last.Head+"^{tree}")
	}
	return known
}

// store sanitizes the refs and the tree of the files, and sends to the store what that lacks.
func (a *attempt) store(ctx context.Context, refs Refs, tree string) (Snapshot, error) {
	s, err := a.newSanitizer(ctx, append(refs.ids(), tree))
	if err != nil {
		return Snapshot{}, err
	}
	defer s.objects.close()
	var taken Snapshot
	if tree, err = s.rootTree(ctx, tree); err != nil {
		return Snapshot{}, err
	}
	if taken.Refs, err = s.refs(ctx, refs); err != nil {
		return Snapshot{}, err
	}
	if s.unreadable && a.trust == trustIndex {
		return Snapshot{}, errBadObject
	}
	message := UncommittedSubject
	if a.trust == trustNothing {
		message += "\n\nThe worktree's .git could not be read, so this also holds whatever was committed there since the last save."
	}
	if taken.Head, err = a.commit(ctx, a.history, tree, taken.Commit, message); err != nil {
		return Snapshot{}, err
	}
	taken.Screened = taken.Head != taken.Commit
	if !slices.Equal(taken.Tips(), a.Last.Tips()) {
		if err := a.history.Transfer(ctx, a.Store, taken.Tips(), a.known()); err != nil {
			return Snapshot{}, err
		}
	}
	a.leftOut.Merge(s.omissions)
	return taken, nil
}

var fsckComplaint = regexp.MustCompile(`error: object ([0-9a-f]{40,64}): (.*)`)

// noteRejected records the objects that the store's check complains of in err, and reports whether to try again without them.
func (a *attempt) noteRejected(err error) bool {
	before := len(a.rejected)
	for _, match := range fsckComplaint.FindAllStringSubmatch(err.Error(), -1) {
		a.rejected[match[1]] = match[2]
	}
	return len(a.rejected) > before && before < maxRejected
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
