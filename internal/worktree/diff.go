package worktree

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// DiffOptions says how Diff prints.
type DiffOptions struct {
	// Stat prints a line for each file in place of a patch.
	Stat bool
	// Since is earlier saved work of the same space. If set, the diff starts from that and not from the base commits.
	Since []run.Work
	// Paths, if there are any, limit the diff to these git pathspecs. With several repos, each starts with its repo's name.
	Paths []string
}

// Validate checks options that came from a user.
func (o DiffOptions) Validate() error {
	const maxPaths, maxPathBytes = 200, 4096
	if len(o.Paths) > maxPaths {
		return run.Invalidf("%d paths is over the limit of %d: name their folder, or a pattern in quotes", len(o.Paths), maxPaths)
	}
	for _, name := range o.Paths {
		if !filepath.IsLocal(name) || len(name) > maxPathBytes || strings.ContainsRune(name, 0) {
			return run.Invalidf("%q is no path inside the repo: give it from the repo's top", run.Headline(name, 80))
		}
	}
	return nil
}

// Diff writes what changed from the space's start to the end of a run, as a patch that `git apply` takes.
// With several repos, each path starts with its repo's name.
func (m *Manager) Diff(ctx context.Context, runID string, opts DiffOptions, w io.Writer) error {
	mf, err := m.savedRun(runID)
	if err != nil {
		return err
	}
	return m.diffSaved(ctx, mf, opts, w)
}

func (m *Manager) diffSaved(ctx context.Context, mf manifest, opts DiffOptions, w io.Writer) error {
	return mf.diff(ctx, func(r repo) string { return m.storeDir(mf.Space, r) }, opts, w)
}

// diff writes the diff of each repo in turn. storeOf gives the folder of the store that holds a repo's commits.
func (mf manifest) diff(ctx context.Context, storeOf func(repo) string, opts DiffOptions, w io.Writer) error {
	several := len(mf.works()) > 1
	for _, r := range mf.Repos {
		if i := slices.IndexFunc(opts.Since, func(earlier run.Work) bool { return earlier.Name == r.Work.Name }); i >= 0 {
			r.Work.Base = opts.Since[i].Head
			r.Work.DiffBase = ""
		}
		if err := diffRepo(ctx, syncedStore(storeOf(r)), r.Work, opts, several, w); err != nil {
			return err
		}
	}
	return nil
}

// diffRepo writes the diff of one repo. With named, each path starts with the repo's name.
func diffRepo(ctx context.Context, store git.Git, work run.Work, opts DiffOptions, named bool, w io.Writer) error {
	if work.Head == work.DiffStart() {
		return nil
	}
	from, to, err := diffEnds(ctx, store, work)
	if err != nil {
		return err
	}
	if named {
		for _, end := range []*string{&from, &to} {
			if *end, err = nestTree(ctx, store, *end, work.Name); err != nil {
				return err
			}
		}
	}
	format := "--binary"
	if opts.Stat {
		format = "--stat=120"
	}
	args := []string{"-c", "core.quotePath=false", "diff-tree", "-r", "-M", format, from, to, "--"}
	err = store.Stream(ctx, nil, w, append(args, opts.Paths...)...)
	if refusal := git.Refusal(err); refusal != nil && strings.Contains(refusal.Stderr, "pathspec") {
		return run.Invalidf("git does not take those paths (%s): name files or folders", run.Headline(refusal.Stderr, 200))
	}
	return err
}

// nestTree returns a git tree that has the given one as its subfolder at path. Diffing such trees puts the prefix on
// every path. Git's --src-prefix and --dst-prefix would miss those in renames and statistics.
func nestTree(ctx context.Context, store git.Git, treeish, path string) (string, error) {
	tree, err := store.Output(ctx, "rev-parse", "--verify", treeish+"^{tree}")
	if err != nil {
		return "", err
	}
	for _, name := range slices.Backward(strings.Split(path, "/")) {
		var out strings.Builder
		if err := store.Stream(ctx, strings.NewReader("040000 tree "+tree+"\t"+name+"\x00"), &out, "mktree", "-z"); err != nil {
			return "", err
		}
		tree = strings.TrimSpace(out.String())
	}
	return tree, nil
}

// diffEnds returns the two sides of work's diff. For a repo that had no commits, from is the empty tree.
func diffEnds(ctx context.Context, store git.Git, work run.Work) (from, to string, err error) {
	from = work.DiffStart()
	if from == "" {
		from, err = store.Output(ctx, "mktree")
	}
	return from, work.Head, err
}

// countChanges fills in work's counts of changed files, insertions and deletions.
func countChanges(ctx context.Context, store git.Git, work *run.Work) error {
	if work.Head == work.DiffStart() {
		return nil
	}
	from, to, err := diffEnds(ctx, store, *work)
	if err != nil {
		return err
	}
	stats, err := store.Output(ctx, "diff-tree", "-r", "-M", "--numstat", from, to)
	for line := range strings.Lines(stats) {
		work.FilesChanged++
		for i, total := range []*int{&work.Insertions, &work.Deletions} {
			// A binary file has "-" in place of the numbers.
			if lines, err := strconv.Atoi(strings.Fields(line)[i]); err == nil {
				*total += lines
			}
		}
	}
	return err
}
