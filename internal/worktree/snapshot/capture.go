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

// maxRejected is how many objects the store may reject before an attempt stops sending its objects again without them.
const maxRejected = 32

// Capture holds the inputs for taking one snapshot.
type Capture struct {
	// Dir is the tree. It is only read, and its configuration, hooks and filters play no part in
	// what is stored.
	Dir string
	// Format is the repo's hash function.
	Format string
	// Launch starts git in a sandbox that can read Dir, and write only to the repos from NewRepo.
	Launch git.Launcher
	// NewRepo makes a throwaway bare repo that can read the objects of Last.
	NewRepo func(ctx context.Context) (gitDir string, err error)
	// Store receives the new objects. It already has those of Last.
	Store git.Git
	// Last is the snapshot before this one.
	Last Snapshot
	// Base is the commit that the tree started from, and Origin is the tip of the source's default branch at that time.
	// Store has both. Either may be empty.
	Base, Origin string
	// BaseTags lists the tags that the tree started with, in the format of packed-refs.
	BaseTags string
	// UpstreamBranches names branches of origin. Commits that the agent fetches and merges from them do not count as its
	// work.
	UpstreamBranches []string
	// Submodules gives the commit to record for each submodule that is saved on its own, by path.
	Submodules map[string]string
	// Omit is the set of tracked files whose unstaged changes are not the agent's work.
	Omit map[string]bool
	// Rules holds ignore rules to apply after those in the tree's info/exclude.
	Rules string
	// Config holds git settings for reading the files, as KEY=VALUE.
	Config []string
	// GlobalIgnore, Attributes and GlobalAttributes are the text of core.excludesFile, info/attributes and core.attributesFile.
	GlobalIgnore, Attributes, GlobalAttributes string
	// Room is how many bytes of untracked files may be saved.
	Room int64
	// Masker removes Dispatch's tokens from all that is saved.
	Masker *Masker
	Credit
}

// Credit names the author and co-author of the commit that holds uncommitted work.
type Credit struct {
	Author   run.GitIdentity
	CoAuthor *run.GitIdentity
}

// trust is how much of the agent's .git an attempt relies on. Take tries each level in turn, until one meets no damage.
type trust int

const (
	// trustIndex relies on everything, and so reads only the files that the index says have changed.
	trustIndex trust = iota
	// trustCommits reads every file again, which also recreates lost objects, and keeps only the refs whose history is
	// readable.
	trustCommits
	// trustNothing ignores the .git folder, and commits the files on top of the last save.
	trustNothing
)

// attempt is one try at a capture, at one level of trust. It has a staging repo of its own.
type attempt struct {
	Capture
	root *os.Root
	// oddities are the paths that git would skip silently. See findOddities.
	oddities []run.Omission
	trust    trust

	// gitDir is the folder of the staging repo.
	gitDir string
	// history runs git in the staging repo. It can read the agent's objects, except at trustNothing.
	history git.Git
	// files is the git that stages files. It can read the agent's objects only at trustIndex. At the other levels it
	// therefore stores each file again, and does not rely on a copy that may be corrupt.
	files git.Git

	// gitlinks is the set of paths that are saved as submodules.
	gitlinks map[string]bool
	// sparse is the set of tracked paths that a sparse checkout left out. They do not count as deleted.
	sparse map[string]bool
	// named is the set of oddities that are in leftOut. Nothing at or under them is staged.
	named map[string]bool
	// rejected maps each object that the store refused to the reason that it gave.
	rejected map[string]string
	// splits counts how often add has halved a list of files.
	splits  int
	leftOut run.LeftOut
}

// Take stores the tree's state, and lists what it had to leave out. It loses as little as it can to damage in the tree's
// .git: first only the objects and refs that cannot be read, then the commits since Last, and never the files.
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
	stopReleasing := releaseReaders(root, oddities)
	defer stopReleasing()

	var failure error
	for _, level := range []trust{trustIndex, trustCommits, trustNothing} {
		a := &attempt{
			Capture:  c,
			root:     root,
			oddities: oddities,
			trust:    level,
			gitlinks: map[string]bool{},
			sparse:   map[string]bool{},
			named:    map[string]bool{},
			rejected: map[string]string{},
		}
		_, statErr := root.Lstat(".git")
		if level == trustNothing && statErr == nil {
			detail := "the files are saved, but no commit since the last save: " + complaint(failure)
			a.leftOut.Add(run.Omission{Path: ".git/", Reason: run.OmittedDamaged, Detail: detail})
		}
		var taken Snapshot
		taken, failure = a.run(ctx)
		if !isDamage(failure) {
			return taken, a.leftOut, failure
		}
	}
	return Snapshot{}, run.LeftOut{}, failure
}

// hostFailures are parts of git's messages that point at the host, and not at the repo.
var hostFailures = []string{
	"No space left", "Out of diskspace", "quota exceeded", "Input/output error", "ut of memory",
	"Cannot allocate", "Too many open files", "temporarily unavailable", "bwrap:", "exit status 137",
}

// isDamage reports whether err comes from damage in the agent's repo, which a capture works around. Any other error,
// such as a full disk, must fail the save: working around it would drop work that is intact.
func isDamage(err error) bool {
	if errors.Is(err, errBadObject) {
		return true
	}
	if git.Refusal(err) == nil {
		return false
	}
	return !slices.ContainsFunc(hostFailures, func(cause string) bool { return strings.Contains(err.Error(), cause) })
}

// run reads the refs, stages the files, and sends the new objects to the store.
func (a *attempt) run(ctx context.Context) (taken Snapshot, err error) {
	if err := a.openRepo(ctx); err != nil {
		return Snapshot{}, err
	}
	refs := a.Last.Refs
	start := a.Last.Head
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
	// If the store rejects objects, try again without them.
	for {
		taken, err = a.store(ctx, refs, tree)
		if !isDamage(err) || !a.noteRejected(err) {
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
	config := append([]string{
		"core.excludesFile=" + filepath.Join(a.gitDir, "ignore"),
		"core.attributesFile=" + filepath.Join(a.gitDir, "attributes"),
	}, a.Config...)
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

// known lists the revisions that the store already has. Git skips the files of a known commit only if it is an ancestor of
// the new ones. The last commit of uncommitted work is not, so its tree is listed as well.
func (c Capture) known() []string {
	known := append(c.Last.Tips(), c.Base, c.Origin)
	if c.Last.Head != "" {
		known = append(known, c.Last.Head+"^{tree}")
	}
	return known
}

// store sanitizes the refs and the tree of the files, and sends the store the objects that it lacks.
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
	// Fail, so that the next attempt reads the files again. That may recreate the missing objects.
	if s.unreadable && a.trust == trustIndex {
		return Snapshot{}, errBadObject
	}
	message := run.UncommittedSubject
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

// noteRejected records the objects that the store's fsck complains of in err, and reports whether to try again without them.
func (a *attempt) noteRejected(err error) bool {
	before := len(a.rejected)
	for _, match := range fsckComplaint.FindAllStringSubmatch(err.Error(), -1) {
		a.rejected[match[1]] = match[2]
	}
	return len(a.rejected) > before && before < maxRejected
}

// commit returns a commit of tree on top of parent, or parent itself if it has that tree. If the uncommitted work is the
// same as in the last save, it returns that save's commit.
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
			reader = c.Store // The store has these, and git starts faster outside the sandbox.
		}
		candidateTree, err := reader.Output(ctx, args...)
		if err != nil {
			return candidate, err
		}
		if candidateTree == tree {
			return candidate, nil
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
