package worktree

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/rebase"
)

// treeUpdate is what brings one repo's tree from its state before a sync to the state in the manifest. Applying it again does no harm.
type treeUpdate struct {
	Repo string `json:"repo"`
	// From is the git tree of the files before the sync.
	From string `json:"from"`
	// Needs lists further commits to copy into the tree: those that its new view may lack, and one with each side of each conflict.
	Needs []string `json:"needs"`
	// OwnRefs and SourceRefs are commands for `git update-ref --stdin`, and Unmerged is the input of `git update-index -z --index-info`.
	// They are bytes because names need not be UTF-8.
	OwnRefs    []byte `json:"ownRefs"`
	SourceRefs []byte `json:"sourceRefs,omitempty"`
	Unmerged   []byte `json:"unmerged,omitempty"`
	// LFS is set if the new base may have Git LFS files.
	LFS bool `json:"lfs,omitempty"`
}

// planTreeUpdate describes the way from one state of a repo to the next. It refuses to overwrite a file that the save left out.
func (m *Manager) planTreeUpdate(ctx context.Context, objects git.Git, old, moved repo, result rebase.Result) (update treeUpdate, err error) {
	update = treeUpdate{Repo: old.Work.Name, Needs: []string{old.State.Head, old.Work.Base, old.Origin.Commit}}
	if update.From, err = (publisher{store: objects}).treeOf(ctx, old.State.Head); err != nil {
		return update, err
	}
	if err := refuseOverwritingLeftOut(ctx, objects, old, update.From, moved.State.Head); err != nil {
		return update, err
	}
	update.OwnRefs = fmt.Appendf(nil, "update HEAD %s\n", moved.State.Commit)
	for name, commit := range moved.State.Branches {
		if name != moved.State.Branch && commit != old.State.Branches[name] {
			update.OwnRefs = fmt.Appendf(update.OwnRefs, "update refs/heads/%s %s\n", name, commit)
		}
	}
	if update.SourceRefs, err = m.sourceRefUpdates(ctx, old, moved); err != nil {
		return update, err
	}
	if result.Clean() {
		return update, nil
	}
	sides, err := commitOfSides(ctx, objects, result.Unmerged)
	update.Needs = append(update.Needs, sides)
	// An entry with the mode 0 removes a path from the index, which makes room for its unmerged entries.
	for _, path := range result.Conflicts {
		update.Unmerged = fmt.Appendf(update.Unmerged, "0 %s\t%s\x00", update.From, path)
	}
	update.Unmerged = append(update.Unmerged, strings.Join(result.Unmerged, "\x00")+"\x00"...)
	return update, err
}

func refuseOverwritingLeftOut(ctx context.Context, objects git.Git, r repo, from, to string) error {
	if r.Work.LeftOut.Count() == 0 {
		return nil
	}
	changed, err := objects.Records(ctx, "diff-tree", "-r", "-z", "--name-only", from, to)
	if err != nil {
		return fmt.Errorf("list the files that the sync changes: %w", err)
	}
	for _, omission := range r.Work.LeftOut.Items {
		// The save has the content of a file that was only masked, or that a filter failed on.
		if omission.Path == "" || omission.Reason == run.OmittedToken || omission.Reason == run.OmittedFilter {
			continue
		}
		unsaved := strings.TrimSuffix(run.UnquotePath(omission.Path), "/") + "/"
		overlaps := func(path string) bool {
			return strings.HasPrefix(path+"/", unsaved) || strings.HasPrefix(unsaved, path+"/")
		}
		if slices.ContainsFunc(changed, overlaps) {
			return run.Invalidf("the new base would overwrite %s in %s, which is not saved: have the agent move or delete it, or do that with `dispatch takeover`",
				omission.Path, r.Work.Name)
		}
	}
	return nil
}

// sourceRefUpdates returns the commands that give a tree the source's tags and default branch as a new tree would have them.
func (m *Manager) sourceRefUpdates(ctx context.Context, old, moved repo) (commands []byte, err error) {
	before, err := m.baseTags(ctx, old)
	if err != nil {
		return nil, err
	}
	after, err := m.baseTags(ctx, moved)
	if err != nil {
		return nil, err
	}
	for _, ref := range slices.Sorted(maps.Keys(before)) {
		if after[ref] == "" {
			commands = fmt.Appendf(commands, "delete %s\n", ref)
		}
	}
	for _, ref := range slices.Sorted(maps.Keys(after)) {
		if after[ref] != before[ref] {
			commands = fmt.Appendf(commands, "update %s %s\n", ref, after[ref])
		}
	}
	if origin := moved.Origin; origin.Commit != "" && origin != old.Origin {
		commands = fmt.Appendf(commands, "update refs/remotes/origin/%s %s\n", origin.Branch, origin.Commit)
	}
	return commands, nil
}

// baseTags returns the objects of the source's tags in the history of a repo's base, by ref. It leaves out names that the agent has used.
func (m *Manager) baseTags(ctx context.Context, r repo) (map[string]string, error) {
	contents, err := m.mirrors.Contents(ctx, r.Mirror, r.Work.Base)
	tags := map[string]string{}
	for line := range strings.Lines(contents.Tags) {
		id, ref, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if r.State.Tags[strings.TrimPrefix(ref, "refs/tags/")] == "" {
			tags[ref] = id
		}
	}
	return tags, err
}

// commitOfSides returns a commit that has the blobs of some unmerged index entries, so that they can be copied like any commit.
func commitOfSides(ctx context.Context, objects git.Git, unmerged []string) (string, error) {
	const gitlink = "160000"
	var listing, tree strings.Builder
	for i, entry := range unmerged {
		if fields := strings.Fields(entry); fields[0] != gitlink {
			fmt.Fprintf(&listing, "100644 blob %s\t%d\n", fields[1], i)
		}
	}
	if err := objects.Stream(ctx, strings.NewReader(listing.String()), &tree, "mktree"); err != nil {
		return "", fmt.Errorf("keep the sides of the conflicts: %w", err)
	}
	return rebase.Repo{Git: objects}.Graft(ctx, strings.TrimSpace(tree.String()))
}

// supplyBaseLFS copies the LFS objects of a new base into the repo's tree. That may need the network, so it comes before the sync takes effect.
func (m *Manager) supplyBaseLFS(ctx context.Context, mf manifest, moved *movedRepo) (err error) {
	dir, present := m.repoDir(mf.Space, moved.repo)
	if !present || !lfs.Installed() {
		return nil
	}
	if moved.update.LFS, err = usesFilters(ctx, m.mirrors.Git(moved.repo.Mirror), moved.repo, nil); err != nil {
		return err
	}
	if !moved.update.LFS {
		return nil
	}
	work := filepath.Join(m.root(mf.Space), workFolder)
	launch := m.launcher(sandbox.Policy{Dir: work, Writable: []string{work}})
	return giveLFSObjects(ctx, launch, work, dir, func(aside lfs.Store) error {
		failure, err := m.collectBaseLFS(ctx, moved.repo, aside)
		if failure != "" {
			moved.repo.Git.Warning = "Some Git LFS files that came with a sync may be pointers in the worktree, not their content" + failure + "."
		}
		return err
	})
}

// lockForWork is lockAndVerify for a caller that reads or changes the space's trees. It also finishes a sync that was interrupted.
func (m *Manager) lockForWork(ctx context.Context, spaceID string) (release func(), err error) {
	if release, err = m.lockAndVerify(ctx, spaceID); err != nil {
		return nil, err
	}
	if err := m.finishSync(ctx, spaceID); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// finishSync brings a locked space's trees to the state that a sync has recorded, if they have yet to get there.
// It is safe to repeat after a crash at any step. A tree that is gone needs nothing, since it is rebuilt in that state.
func (m *Manager) finishSync(ctx context.Context, spaceID string) error {
	mf, _, err := readManifest(m.latestFile(spaceID))
	if err != nil {
		return err
	}
	updates := mf.Unfinished
	if len(updates) == 0 {
		return nil
	}
	mf.Unfinished = nil
	if _, built := m.Lookup(spaceID); built {
		if err := writeManifest(filepath.Join(m.root(spaceID), manifestFile), mf); err != nil {
			return fmt.Errorf("record the space's new bases: %w", err)
		}
	}
	for _, update := range updates {
		r := mf.Repos[slices.IndexFunc(mf.Repos, func(r repo) bool { return r.Work.Name == update.Repo })]
		if err := m.updateTree(ctx, mf, r, update); err != nil {
			return fmt.Errorf("the rebased work is saved, but the worktree %s cannot follow it; the next sync or run tries again: %w", update.Repo, err)
		}
	}
	return writeManifestDurably(m.latestFile(spaceID), mf)
}

// updateTree applies an update to a repo's tree, all inside the sandbox.
func (m *Manager) updateTree(ctx context.Context, mf manifest, r repo, update treeUpdate) error {
	dir, present := m.repoDir(mf.Space, r)
	if !present {
		return nil
	}
	work := filepath.Join(m.root(mf.Space), workFolder)
	launch := m.launcher(sandbox.Policy{Dir: work, Writable: []string{work}, ReadOnly: m.describe(mf).ReadOnly})
	if err := m.prepareForCommits(ctx, launch, r, work); err != nil {
		return err
	}
	if err := runScript(ctx, launch, m.borrowedObjects(r)+"\n", nil, `cat > "$0/.git/objects/info/alternates"`, dir); err != nil {
		return fmt.Errorf("give it the new history: %w", err)
	}
	tree := git.Through(launch, dir).With("GIT_DIR=.git", "GIT_WORK_TREE=.", "GIT_LFS_SKIP_SMUDGE=1").As("Dispatch", "dispatch@localhost")
	tips := slices.Concat(r.State.Tips(), update.Needs)
	if err := m.store(mf.Space, r).Transfer(ctx, tree, tips, []string{r.Work.Base, r.Origin.Commit}); err != nil {
		return fmt.Errorf("copy the rebased commits: %w", err)
	}
	if err := r.State.MoveFiles(ctx, tree, dir, update.From); err != nil {
		return err
	}
	if err := tree.Stream(ctx, bytes.NewReader(update.OwnRefs), nil, "update-ref", "-m", "dispatch sync", "--stdin"); err != nil {
		return fmt.Errorf("move its branches: %w", err)
	}
	// Git may refuse the next two steps, as when the name of a new tag clashes with one of the agent's. The work is whole without them.
	if len(update.SourceRefs) > 0 {
		if err := tree.Stream(ctx, bytes.NewReader(update.SourceRefs), nil, "update-ref", "-m", "dispatch sync", "--stdin"); err != nil && git.Refusal(err) == nil {
			return err
		}
	}
	if update.LFS {
		if err := tree.Run(ctx, "lfs", "checkout"); err != nil && git.Refusal(err) == nil {
			return err
		}
	}
	if len(update.Unmerged) == 0 {
		return nil
	}
	return tree.Stream(ctx, bytes.NewReader(update.Unmerged), nil, "update-index", "-z", "--index-info")
}
