package worktree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/changes"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Recorder takes the checkpoints of one run. They are snapshots, as saves are, but go to the caller as packs and not to the space's
// stores, and each holds only what those before it lack. It only reads the trees. It is not safe for concurrent use.
type Recorder struct {
	m       *Manager
	credit  Credit
	spaceID string
	// earlier are the checkpoints that have yet to be read into the stores.
	earlier []run.CheckpointContent
	// scratch holds a throwaway store for each repo.
	scratch string
	// last is the space as the last checkpoint has it or, before the first, as its last save does.
	last    manifest
	started bool
	// tracker is nil if the kernel cannot watch the trees. While current is set, it has seen every change since last.
	tracker *tracker
	current bool
}

// Taken is a checkpoint that the caller has yet to store.
type Taken struct {
	Changes run.Changes
	Trees   map[string]string
	Content run.CheckpointContent
}

// Record returns the Recorder for a run that has the given checkpoints so far. The caller must close it.
func (m *Manager) Record(spaceID string, earlier []run.CheckpointContent, credit Credit) *Recorder {
	return &Recorder{m: m, credit: credit, spaceID: spaceID, earlier: earlier, started: len(earlier) > 0}
}

// open makes the throwaway stores and the tracker, unless they are there.
func (rec *Recorder) open(ctx context.Context) (err error) {
	if rec.scratch != "" {
		return nil
	}
	if rec.started {
		rec.last, err = manifestOf(rec.earlier)
	} else {
		rec.last, _, err = rec.m.currentManifest(rec.spaceID)
	}
	if err != nil {
		return err
	}
	if rec.scratch, err = rec.m.bin.Scratch(); err != nil {
		return err
	}
	for _, r := range rec.last.Repos {
		err = errors.Join(err, rec.m.mirrors.InitBare(ctx, r.Mirror, rec.storeDir(r), rec.savedObjects(r)...))
		err = errors.Join(err, unpackChain(ctx, rec.store(r), rec.earlier, r.Work.Name))
	}
	if err != nil {
		rec.Close()
		return err
	}
	rec.earlier = nil
	work := filepath.Join(rec.m.root(rec.spaceID), workFolder)
	if watcher, err := changes.Watch(work); err == nil {
		rec.tracker = &tracker{watcher: watcher, work: work}
	}
	return nil
}

// Close frees what the Recorder holds.
func (rec *Recorder) Close() {
	if rec.tracker != nil {
		rec.tracker.watcher.Close()
	}
	if rec.scratch != "" {
		rec.m.bin.Release(rec.scratch)
	}
	rec.tracker = nil
	rec.scratch = ""
}

func (rec *Recorder) storeDir(r repo) string {
	return filepath.Join(rec.scratch, filepath.Base(rec.m.storeDir(rec.last.Space, r)))
}

func (rec *Recorder) store(r repo) git.Git { return git.Bare(rec.storeDir(r)) }

// savedObjects returns the object folder of a repo's saved work, if it has any.
func (rec *Recorder) savedObjects(r repo) []string {
	if stored := filepath.Join(rec.m.storeDir(rec.last.Space, r), "objects"); source.IsRealDir(stored) {
		return []string{stored}
	}
	return nil
}

// Take records the trees as they are now. changed is false if they are as the last checkpoint has them, unless always is set.
// The caller must store each checkpoint before it takes the next.
func (rec *Recorder) Take(ctx context.Context, always bool) (taken Taken, changed bool, err error) {
	if err := rec.open(ctx); err != nil {
		return Taken{}, false, err
	}
	next, newObjects, err := rec.amend(ctx)
	if err != nil {
		next, err = rec.captureAll(ctx)
	}
	if err == nil && rec.started && !always && sameState(rec.last, next) {
		return Taken{}, false, nil
	}
	if err == nil {
		taken, err = rec.describe(ctx, next, newObjects)
	}
	if err != nil {
		rec.current = false
		return Taken{}, false, err
	}
	rec.last = next
	rec.started = true
	return taken, true, nil
}

func sameState(a, b manifest) bool {
	return slices.EqualFunc(a.Repos, b.Repos, func(x, y repo) bool {
		return x.State.Head == y.State.Head && x.State.Commit == y.State.Commit && x.State.Branch == y.State.Branch &&
			maps.Equal(x.State.Named(), y.State.Named()) && maps.Equal(x.State.Tags, y.State.Tags)
	})
}

// copyOfLast returns a manifest whose repos can be replaced.
func (rec *Recorder) copyOfLast() manifest {
	next := rec.last
	next.Repos = slices.Clone(next.Repos)
	return next
}

// amend is the quick way to a checkpoint: it reads only the files that have changed. It also returns the new objects of each repo.
// After any error, captureAll still gives the right result.
func (rec *Recorder) amend(ctx context.Context) (manifest, map[string][]string, error) {
	if rec.tracker == nil {
		return manifest{}, nil, snapshot.ErrNeedsTake
	}
	files, folders, plain := rec.tracker.changed()
	if !plain || !rec.current {
		return manifest{}, nil, snapshot.ErrNeedsTake
	}
	next := rec.copyOfLast()
	newObjects := map[string][]string{}
	for i, r := range next.Repos {
		ownFiles, ownFolders := below(r.Work.Name, files), below(r.Work.Name, folders)
		if len(ownFiles)+len(ownFolders) == 0 {
			continue
		}
		if r.Parent != "" {
			return manifest{}, nil, snapshot.ErrNeedsTake // Its parent must point at a new commit.
		}
		amended, err := rec.amendRepo(ctx, r, ownFiles, ownFolders)
		if err != nil {
			return manifest{}, nil, err
		}
		next.Repos[i].State = amended.Snapshot
		newObjects[r.Work.Name] = amended.Objects
	}
	return next, newObjects, nil
}

// below returns the paths that lie in a folder, as paths from there.
func below(folder string, paths []string) []string {
	var found []string
	for _, name := range paths {
		if rest, inside := strings.CutPrefix(name, folder+"/"); inside {
			found = append(found, rest)
		}
	}
	return found
}

func (rec *Recorder) amendRepo(ctx context.Context, r repo, files, folders []string) (amended snapshot.Amendment, err error) {
	err = rec.withCapture(ctx, rec.last, r, func(capture snapshot.Capture) error {
		inFolders, err := rec.tracker.watchNew(ctx, r.Work.Name, capture, folders)
		if err != nil {
			return err
		}
		files = append(files, inFolders...)
		settings := r.Git.Settings
		attributes := rec.tracker.attributes + settings.Attributes + settings.GlobalAttributes
		fromSetup := slices.ContainsFunc(files, func(name string) bool { return r.Prepared[name] != "" })
		if fromSetup || len(files) > maxTrackedChanges || !arePlain(files) || specialAttributes.MatchString(attributes) {
			return snapshot.ErrNeedsTake
		}
		amended, err = capture.Amend(ctx, rec.storeDir(r), files, attributes != "" || settings.NormalizeLineEnds)
		return err
	})
	return amended, err
}

// withCapture calls use with the description of a repo's capture into its throwaway store.
func (rec *Recorder) withCapture(ctx context.Context, mf manifest, r repo, use func(snapshot.Capture) error) error {
	scratch, err := os.MkdirTemp(rec.scratch, "capture-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	capture, err := rec.m.newCapture(ctx, mf, r, rec.credit, scratch, rec.storeDir(r), rec.savedObjects(r)...)
	if err != nil {
		return err
	}
	return use(capture)
}

// captureAll compares every file, as a save does, and then brings the tracker up to date.
func (rec *Recorder) captureAll(ctx context.Context) (next manifest, err error) {
	// Folders are watched before they are read, so that a change in between is seen next time.
	_, watchErr := rec.watch(ctx, rec.last)
	next = rec.copyOfLast()
	for i, r := range slices.Backward(next.Repos) {
		if next.Repos[i], err = rec.m.capture(ctx, next, r, rec.credit, rec.storeDir(r), rec.savedObjects(r)...); err != nil {
			return next, fmt.Errorf("read %s: %w", r.Work.Name, err)
		}
	}
	missed := false
	if watchErr == nil && !sameState(rec.last, next) {
		// A file in an ignored folder may have been added by force.
		missed, watchErr = rec.watch(ctx, next)
	}
	rec.current = watchErr == nil && !missed
	return next, nil
}

// watch has the tracker watch all the repos, and reports whether any folder was not watched before.
func (rec *Recorder) watch(ctx context.Context, mf manifest) (grew bool, err error) {
	if rec.tracker == nil {
		return false, errors.ErrUnsupported
	}
	// This shows when a whole tree is replaced.
	if _, err := rec.tracker.watcher.Add("."); err != nil {
		return false, err
	}
	for _, r := range mf.Repos {
		if _, present := rec.m.repoDir(mf.Space, r); !present && r.Parent != "" {
			continue
		}
		err := rec.withCapture(ctx, mf, r, func(capture snapshot.Capture) error {
			more, err := rec.tracker.watchRepo(ctx, r.Work.Name, capture)
			grew = grew || more
			return err
		})
		if err != nil {
			return false, err
		}
	}
	return grew, nil
}

// describe packs what next adds to the last checkpoint, and counts its changes. newObjects is nil if git must find those.
func (rec *Recorder) describe(ctx context.Context, next manifest, newObjects map[string][]string) (Taken, error) {
	taken := Taken{Trees: map[string]string{}, Content: run.CheckpointContent{Packs: map[string][]byte{}}}
	stored := manifest{Space: next.Space, Absorbed: next.Absorbed}
	var packs archiveBuffer
	for i, r := range next.Repos {
		before := rec.last.Repos[i]
		if write := rec.packer(ctx, before, r, newObjects); write != nil {
			taken.Content.Packs[r.Work.Name] = packs.add(write)
		}
		tree, err := publisher{store: rec.store(r)}.treeOf(ctx, r.State.Head)
		if err != nil {
			return Taken{}, err
		}
		taken.Trees[r.Work.Name] = tree
		if rec.started {
			changed, err := changesBetween(ctx, rec.store(r), before, r, len(next.Repos) > 1)
			if err != nil {
				return Taken{}, err
			}
			taken.Changes.Add(changed)
			r = r.withConstantsOf(repo{})
		}
		stored.Repos = append(stored.Repos, r)
	}
	taken.Content.Manifest = stored.content()
	return taken, packs.err
}

// packer returns the function that packs a repo's new objects, or nil if it has none.
func (rec *Recorder) packer(ctx context.Context, before, r repo, newObjects map[string][]string) func(io.Writer) error {
	if objects := newObjects[r.Work.Name]; len(objects) > 0 {
		return func(w io.Writer) error {
			// The first line lets git store each object as its difference from the one that had its path before.
			listing := "-" + before.State.Head + "\n" + strings.Join(objects, "\n") + "\n"
			return rec.store(r).Stream(ctx, strings.NewReader(listing), w, "pack-objects", "--quiet", "--threads=1", "--stdout")
		}
	}
	known := []string{r.Work.Base}
	if rec.started && before.State.Head != "" {
		known = slices.Concat(known, before.ownTips(), []string{before.State.Head + "^{tree}"})
	}
	tips := slices.DeleteFunc(r.ownTips(), func(id string) bool { return slices.Contains(known, id) })
	if len(tips) == 0 {
		return nil
	}
	return func(w io.Writer) error { return rec.store(r).Pack(ctx, w, tips, known) }
}

// changesBetween counts the differences between two states of a repo. With named, each path starts with the repo's name.
func changesBetween(ctx context.Context, store git.Git, before, after repo, named bool) (run.Changes, error) {
	var changed run.Changes
	if after.State.Commit != before.State.Commit {
		changed.Head = after.State.Commit
	}
	if after.State.Head == before.State.Head {
		return changed, nil
	}
	from, to, err := diffEnds(ctx, store, run.Work{Base: before.State.Head, Head: after.State.Head})
	if err != nil {
		return changed, err
	}
	lines, err := store.Records(ctx, "diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", from, to)
	// Git first gives two records for each file, ":MODE MODE ID ID STATUS" and its path, and then one with its counts.
	versions := map[string]string{}
	for ; len(lines) > 1 && strings.HasPrefix(lines[0], ":"); lines = lines[2:] {
		versions[lines[1]] = fmt.Sprintf("%.8s", strings.Fields(lines[0])[3])
	}
	for _, line := range lines {
		insertions, rest, _ := strings.Cut(line, "\t")
		deletions, name, _ := strings.Cut(rest, "\t")
		version := versions[name]
		if named {
			name = after.Work.Name + "/" + name
		}
		name = run.QuotePath(name)
		file := run.Changes{FilesChanged: 1, Files: []string{name}, Versions: map[string]string{name: version}}
		// A binary file has "-" in place of the numbers, and counts no lines.
		file.Insertions, _ = strconv.Atoi(insertions)
		file.Deletions, _ = strconv.Atoi(deletions)
		changed.Add(file)
	}
	return changed, err
}
