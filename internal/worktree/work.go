package worktree

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// DiffOptions says how Diff prints.
type DiffOptions struct {
	// Stat prints a line for each file in place of a patch.
	Stat bool
	// Since is earlier saved work of the same space, to start from in place of the bases.
	Since []run.Work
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

func (mf manifest) diff(ctx context.Context, storeOf func(repo) string, opts DiffOptions, w io.Writer) error {
	several := len(mf.works()) > 1
	for _, r := range mf.Repos {
		if i := slices.IndexFunc(opts.Since, func(earlier run.Work) bool { return earlier.Name == r.Work.Name }); i >= 0 {
			r.Work.Base, r.Work.DiffBase = opts.Since[i].Head, ""
		}
		if err := diffRepo(ctx, syncedStore(storeOf(r)), r.Work, opts.Stat, several, w); err != nil {
			return err
		}
	}
	return nil
}

func diffRepo(ctx context.Context, store git.Git, work run.Work, stat, named bool, w io.Writer) error {
	if work.Head == work.DiffStart() {
		return nil
	}
	from, to, err := diffEnds(ctx, store, work)
	if err != nil {
		return err
	}
	if named {
		for _, end := range []*string{&from, &to} {
			if *end, err = nest(ctx, store, *end, work.Name); err != nil {
				return err
			}
		}
	}
	format := "--binary"
	if stat {
		format = "--stat=120"
	}
	return store.Stream(ctx, nil, w, "-c", "core.quotePath=false", "diff-tree", "-r", "-M", format, from, to)
}

// nest returns a tree that has the given one at path. Unlike git's prefix options, that also
// reaches the paths of renames and of statistics.
func nest(ctx context.Context, store git.Git, treeish, path string) (string, error) {
	tree, err := store.Output(ctx, "rev-parse", "--verify", treeish+"^{tree}")
	for _, name := range slices.Backward(strings.Split(path, "/")) {
		if err != nil {
			break
		}
		var out strings.Builder
		err = store.Stream(ctx, strings.NewReader("040000 tree "+tree+"\t"+name+"\x00"), &out, "mktree", "-z")
		tree = strings.TrimSpace(out.String())
	}
	return tree, err
}

func diffEnds(ctx context.Context, store git.Git, work run.Work) (from, to string, err error) {
	from = work.DiffStart()
	if from == "" {
		from, err = store.Output(ctx, "mktree")
	}
	return from, work.Head, err
}

// Bundle writes a run's work on one repo as a git bundle, for userrepo.Fetch. Its one prerequisite is work.Base.
// If that is empty, it has the whole history.
func (m *Manager) Bundle(ctx context.Context, runID string, work run.Work, w io.Writer) error {
	mf, err := m.savedRun(runID)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(mf.Repos, func(r repo) bool { return r.Work.Name == work.Name && r.Work.Head != "" })
	if i < 0 {
		return run.Invalidf("run %s left no commit or file in %q: there is nothing to fetch", runID, work.Name)
	}
	r := mf.Repos[i]
	r.Work.Base = work.Base
	return bundle(ctx, m.store(mf.Space, r), r, w)
}

func bundle(ctx context.Context, store git.Git, r repo, w io.Writer) error {
	// `git bundle create` would refuse work with no new commit, and needs a ref for each name.
	header := "# v3 git bundle\n@object-format=" + r.Mirror.Format + "\n"
	if r.Work.Base != "" {
		header += "-" + r.Work.Base + " base\n"
	}
	header += r.Work.Head + " " + userrepo.BundleHeadRef + "\n"
	for i, name := range r.Work.Others {
		header += r.Work.OtherHeads[i] + " " + userrepo.BundleOthersPrefix + name + "\n"
	}
	for _, name := range slices.Sorted(maps.Keys(r.Work.Tags)) {
		header += r.Work.Tags[name] + " " + userrepo.BundleTagsPrefix + name + "\n"
	}
	if r.Git.LFS != "" {
		header += r.Git.LFS + " " + userrepo.BundleLFSRef + "\n"
	}
	if _, err := io.WriteString(w, header+"\n"); err != nil {
		return err
	}
	return store.Pack(ctx, w, r.fetchedTips(), []string{r.Work.Base})
}

func (m *Manager) savedRun(runID string) (manifest, error) {
	if err := checkID(runID); err != nil {
		return manifest{}, err
	}
	mf, found, err := readManifest(m.runFile(runID))
	if !found && err == nil {
		err = run.Invalidf("run %s has no saved work here: wait for it to end, or ask the host that ran it", runID)
	}
	return mf, err
}

// countChanges fills in the totals of work.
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
			if lines, binary := strconv.Atoi(strings.Fields(line)[i]); binary == nil {
				*total += lines
			}
		}
	}
	return err
}

// others names the branches and stashes that are not in the head, the base or the default branch.
func others(ctx context.Context, store git.Git, r repo) ([]string, error) {
	var revs, out strings.Builder
	named := r.State.Named()
	for _, id := range named {
		if id != r.State.Commit && id != r.Work.Base {
			fmt.Fprintln(&revs, id)
		}
	}
	if revs.Len() == 0 {
		return nil, nil
	}
	for _, id := range strings.Fields(r.State.Head + " " + r.Work.Base + " " + r.Origin.Commit) {
		fmt.Fprintln(&revs, "^"+id)
	}
	if err := store.Stream(ctx, strings.NewReader(revs.String()), &out, "rev-list", "--stdin"); err != nil {
		return nil, err
	}
	outside := strings.Fields(out.String())
	slices.Sort(outside)
	var names []string
	for name, id := range named {
		if _, ok := slices.BinarySearch(outside, id); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
