package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/index"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// untrackedShare limits the untracked files of a save to 1/untrackedShare of the free disk, so that there is always room for
// the rest of the work. A save holds two copies of each file for a while.
const untrackedShare = 4

// Credit names the author and co-author of the commit that holds uncommitted work.
type Credit = snapshot.Credit

// Save stores everything in a space's trees as the work of a run, and changes nothing in the trees. If an agent is at work,
// it may fail or catch a change half made. It returns one Work for each tree, followed by one for each of its submodules
// that changed, named TREE/PATH. A space that was never provisioned has none.
//
// The work is on disk when Save returns. Saving a run again is allowed, and replaces its work, until a later run of the
// space has been saved. From then on it returns the earlier result.
func (m *Manager) Save(ctx context.Context, spaceID, runID string, credit Credit) ([]run.Work, error) {
	return m.save(ctx, spaceID, runID, credit, true)
}

// SaveInterim is Save for a run that is still going. The user cannot fetch that work unless the space moves to another host,
// so later saves need not descend from it.
func (m *Manager) SaveInterim(ctx context.Context, spaceID, runID string, credit Credit) ([]run.Work, error) {
	return m.save(ctx, spaceID, runID, credit, false)
}

func (m *Manager) save(ctx context.Context, spaceID, runID string, credit Credit, fetchable bool) ([]run.Work, error) {
	if err := checkID(runID); err != nil {
		return nil, err
	}
	release, err := m.lockToSave(ctx, spaceID)
	if err != nil {
		return nil, err
	}
	defer release()
	mf, known, err := m.currentManifest(spaceID)
	if err != nil {
		return nil, err
	}
	if !known {
		return nil, nil
	}
	earlier, savedBefore, err := readManifest(m.runFile(runID))
	if err != nil {
		return earlier.works(), err
	}
	if savedBefore && mf.Run != runID {
		return earlier.works(), nil // A later run has been saved, so this one's work is final.
	}

	since := m.lastSynced(spaceID)
	// Submodules go first, so that their parents can point at what was saved of them.
	for i, r := range slices.Backward(mf.Repos) {
		if mf.Repos[i], err = m.saveRepo(ctx, mf, r, credit, since); err != nil {
			return nil, fmt.Errorf("save %s: %w", r.Work.Name, err)
		}
		if fetchable {
			mf.Repos[i].markPublished()
		}
	}
	mf.Run = runID
	if err := m.markUsed(mf); err != nil {
		return nil, fmt.Errorf("mark the mirrors as used: %w", err)
	}
	if err := writeManifestDurably(m.latestFile(spaceID), mf); err != nil {
		return nil, fmt.Errorf("record the save: %w", err)
	}
	return mf.works(), writeManifestDurably(m.runFile(runID), mf)
}

// saveRepo captures a repo into its store, and syncs all that the store has gained since the given time.
func (m *Manager) saveRepo(ctx context.Context, mf manifest, r repo, credit Credit, since time.Time) (repo, error) {
	if err := m.openStore(ctx, mf.Space, r); err != nil {
		return r, err
	}
	store := m.storeDir(mf.Space, r)
	r, err := m.capture(ctx, mf, r, credit, store)
	if err != nil {
		return r, errors.Join(err, removeTemporaryFiles(store))
	}
	return r, m.syncStore(mf.Space, r, since)
}

// works returns the Work of each tree, and of each submodule that has something to report.
func (mf manifest) works() []run.Work {
	var works []run.Work
	for _, r := range mf.Repos {
		if r.Parent == "" || r.Work.Changed() || r.Work.LeftOut.Count() > 0 {
			works = append(works, r.Work)
		}
	}
	return works
}

// repoDir returns a repo's folder, and whether the repo is still there. One that has been deleted keeps its last save.
func (m *Manager) repoDir(spaceID string, r repo) (dir string, ok bool) {
	dir = filepath.Join(m.root(spaceID), workFolder, r.Work.Name)
	return dir, source.IsRealDir(dir) && (r.Parent == "" || !isEmpty(dir))
}

// capture puts a repo's present state into the bare repo at store, and returns the updated record. If store borrows from
// object folders other than the mirror's, further must list them.
func (m *Manager) capture(ctx context.Context, mf manifest, r repo, credit Credit, store string, further ...string) (repo, error) {
	if m.isParked(mf.Space) {
		return r, nil // It was saved before it was parked, and cannot have changed since.
	}
	r.Work.LeftOut = run.LeftOut{}
	dir, ok := m.repoDir(mf.Space, r)
	if !ok {
		return r, nil
	}
	if r.isNew() && index.Untouched(ctx, dir, r.Mirror.Format, r.Seal) {
		return r, nil
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return r, err
	}
	defer m.bin.Release(scratch)
	capture, err := m.newCapture(ctx, mf, r, credit, scratch, store, further...)
	if err != nil {
		return r, err
	}
	unedited, edited := compareDigests(dir, r.Prepared)
	// What the setup command wrote is not the agent's work, unless the agent has edited it since.
	capture.Omit = unedited
	capture.Rules = unignoreRules(edited)

	var leftOut run.LeftOut
	if r.State, leftOut, err = capture.Take(ctx); err != nil {
		return r, err
	}
	err = m.publish(ctx, mf.Space, &r, store, lfsFolderIn(scratch), leftOut, credit)
	return r, err
}

// lfsFolderIn returns the folder, in a capture's scratch folder, that gets the LFS objects.
func lfsFolderIn(scratch string) string { return filepath.Join(scratch, "lfs") }

// newCapture describes a capture of a repo into the bare repo at store, which works in the folder scratch.
func (m *Manager) newCapture(ctx context.Context, mf manifest, r repo, credit Credit, scratch, store string, further ...string) (snapshot.Capture, error) {
	dir, _ := m.repoDir(mf.Space, r)
	masker, err := m.masker(mf.Space)
	if err != nil {
		return snapshot.Capture{}, err
	}
	contents, err := m.mirrors.Contents(ctx, r.Mirror, r.Work.Base)
	if err != nil {
		return snapshot.Capture{}, err
	}
	free, _, err := disk.Room(scratch)
	if err != nil {
		return snapshot.Capture{}, fmt.Errorf("read the free disk space: %w", err)
	}
	stored := filepath.Join(store, "objects")
	borrowed := slices.Concat(further, []string{stored})
	capture := snapshot.Capture{
		Dir:              dir,
		Launch:           m.readOnlyLauncher(mf, scratch, scratch, borrowed...),
		Store:            git.Bare(store),
		Last:             r.State,
		Credit:           credit,
		Format:           r.Mirror.Format,
		Base:             r.Work.Base,
		BaseTags:         contents.Tags,
		UpstreamBranches: []string{r.Origin.Branch, r.Branch},
		Config:           captureConfig(r, lfsFolderIn(scratch)),
		GlobalIgnore:     r.Git.Settings.Ignore,
		Attributes:       r.Git.Settings.Attributes,
		GlobalAttributes: r.Git.Settings.GlobalAttributes,
		Room:             int64(free / untrackedShare),
		Masker:           masker,
		Origin:           r.Origin.Commit,
		Submodules:       map[string]string{},
		NewRepo: func(ctx context.Context) (string, error) {
			gitDir, err := os.MkdirTemp(scratch, "repo-")
			if err != nil {
				return "", err
			}
			return gitDir, m.mirrors.InitBare(ctx, r.Mirror, gitDir, stored, m.borrowedObjects(r))
		},
	}
	for _, sub := range mf.Repos {
		if _, ok := m.repoDir(mf.Space, sub); ok && sub.Parent == r.Work.Name {
			capture.Submodules[strings.TrimPrefix(sub.Work.Name, sub.Parent+"/")] = sub.Work.Head
		}
	}
	return capture, nil
}

// isNew reports whether the repo is still at its base, as far as the saves so far have found.
func (r repo) isNew() bool { return reflect.DeepEqual(r.State, snapshot.At(r.Work.Base, r.Branch)) }

// readOnlyLauncher returns a way to run programs in a sandbox that can read the space's trees and any further folders. They
// can write only to the folder writable, and to a home and a temp folder in scratch.
func (m *Manager) readOnlyLauncher(mf manifest, scratch, writable string, further ...string) git.Launcher {
	space := m.describe(mf)
	return m.launcher(sandbox.Policy{
		Dir:      writable,
		Writable: []string{writable},
		ReadOnly: slices.Concat(space.ReadOnly, further, []string{filepath.Join(space.Root, workFolder)}),
		Home:     filepath.Join(scratch, "home"),
		Temp:     filepath.Join(scratch, "tmp"),
	})
}

// launcher returns a way to run programs in a sandbox with the given policy.
func (m *Manager) launcher(policy sandbox.Policy) git.Launcher {
	return func(ctx context.Context, env []string, argv ...string) (*exec.Cmd, error) {
		policy := policy
		policy.Env = env
		return m.box.Command(ctx, policy, argv...)
	}
}
