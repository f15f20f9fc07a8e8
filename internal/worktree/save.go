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

// untrackedShare limits untracked files to that fraction of the free disk, so that the rest of the work can always be saved.
// A save has two copies of each for a while.
const untrackedShare = 4

// Credit says whom the commit of uncommitted work names.
type Credit = snapshot.Credit

// Save stores all that a space's trees hold as the work of a run, and changes nothing in them. With an
// agent at work it may fail, or catch a change half made. It returns one Work for each tree, followed by one
// for each of its submodules that changed, named TREE/PATH. A space that was never provisioned has none.
//
// All is on disk when it returns. It can be repeated. Once a later run of the space is saved, a run's work is final.
func (m *Manager) Save(ctx context.Context, spaceID, runID string, credit Credit) ([]run.Work, error) {
	return m.save(ctx, spaceID, runID, credit, true)
}

// SaveInterim is Save for work that nobody fetches unless the space moves to another host. Later saves do not extend it.
func (m *Manager) SaveInterim(ctx context.Context, spaceID, runID string, credit Credit) ([]run.Work, error) {
	return m.save(ctx, spaceID, runID, credit, false)
}

func (m *Manager) save(ctx context.Context, spaceID, runID string, credit Credit, fetchable bool) ([]run.Work, error) {
	if err := checkID(runID); err != nil {
		return nil, err
	}
	release, err := m.takeSpace(ctx, spaceID)
	if err != nil {
		return nil, err
	}
	defer release()
	mf, known, err := m.current(spaceID)
	if !known {
		return nil, err
	}
	if earlier, saved, err := readManifest(m.runFile(runID)); err != nil || saved && mf.Run != runID {
		return earlier.works(), err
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
		return nil, err
	}
	if err := writeSaved(m.latestFile(spaceID), mf); err != nil {
		return nil, err
	}
	return mf.works(), writeSaved(m.runFile(runID), mf)
}

// saveRepo captures a repo into its store, and syncs what the store has gained since a time.
func (m *Manager) saveRepo(ctx context.Context, mf manifest, r repo, credit Credit, since time.Time) (repo, error) {
	if err := m.openStore(ctx, mf.Space, r); err != nil {
		return r, err
	}
	store := m.storeDir(mf.Space, r)
	r, err := m.capture(ctx, mf, r, credit, store)
	if err != nil {
		return r, errors.Join(err, removeTemporaryFiles(store))
	}
	return r, m.sealStore(mf.Space, r, since)
}

func (mf manifest) works() []run.Work {
	var works []run.Work
	for _, r := range mf.Repos {
		if r.Parent == "" || r.Work.Changed() || r.Work.LeftOut.Count() > 0 {
			works = append(works, r.Work)
		}
	}
	return works
}

// present reports whether a repo still has a folder. One that has none keeps its last save.
func (m *Manager) present(spaceID string, r repo) (dir string, ok bool) {
	dir = filepath.Join(m.root(spaceID), workFolder, r.Work.Name)
	return dir, source.IsRealDir(dir) && (r.Parent == "" || !isEmpty(dir))
}

// capture puts what a repo holds into the bare repo store, which borrows from any further object folders.
func (m *Manager) capture(ctx context.Context, mf manifest, r repo, credit Credit, store string, further ...string) (repo, error) {
	r.Work.LeftOut = run.LeftOut{}
	dir, ok := m.present(mf.Space, r)
	if !ok || r.isNew() && index.Untouched(ctx, dir, r.Mirror.Format, r.Seal) {
		return r, nil
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return r, err
	}
	defer m.bin.Release(scratch)
	masker, err := m.masker(mf.Space)
	if err != nil {
		return r, err
	}
	contents, err := m.mirrors.Contents(ctx, r.Mirror, r.Work.Base)
	if err != nil {
		return r, err
	}
	free, _, err := disk.Room(scratch)
	if err != nil {
		return r, err
	}
	stored := filepath.Join(store, "objects")
	lfsDir := filepath.Join(scratch, "lfs")
	unedited, edited := compare(dir, r.Prepared)
	capture := snapshot.Capture{
		Dir: dir, Launch: m.confine(mf, scratch, scratch, append(further, stored)...), Store: git.Bare(store), Last: r.State, Credit: credit,
		Format: r.Mirror.Format, Base: r.Work.Base, BaseTags: contents.Tags, UpstreamBranches: []string{r.Origin.Branch, r.Branch},
		Config: captureConfig(r, lfsDir), GlobalIgnore: r.Git.Settings.Ignore,
		Attributes: r.Git.Settings.Attributes, GlobalAttributes: r.Git.Settings.GlobalAttributes,
		Room: int64(free / untrackedShare), Masker: masker,
		Origin: r.Origin.Commit, Submodules: map[string]string{}, Omit: unedited, Rules: unignoreRules(edited),
		NewRepo: func(ctx context.Context) (string, error) {
			gitDir, err := os.MkdirTemp(scratch, "repo-")
			if err != nil {
				return "", err
			}
			return gitDir, m.mirrors.InitBare(ctx, r.Mirror, gitDir, stored, m.borrowed(r))
		},
	}
	for _, sub := range mf.Repos {
		if _, ok := m.present(mf.Space, sub); ok && sub.Parent == r.Work.Name {
			capture.Submodules[strings.TrimPrefix(sub.Work.Name, sub.Parent+"/")] = sub.Work.Head
		}
	}
	var leftOut run.LeftOut
	if r.State, leftOut, err = capture.Take(ctx); err != nil {
		return r, err
	}
	err = m.publish(ctx, mf.Space, &r, store, lfsDir, leftOut, credit)
	return r, err
}

// isNew reports whether no save has found a change.
func (r repo) isNew() bool { return reflect.DeepEqual(r.State, snapshot.At(r.Work.Base, r.Branch)) }

// confine returns a way to run programs that can read the space's trees and any further folders,
// and write only to a home in scratch and to the folder writable.
func (m *Manager) confine(mf manifest, scratch, writable string, further ...string) git.Launcher {
	space := m.describe(mf)
	return m.launcher(sandbox.Policy{
		Dir: writable, Writable: []string{writable},
		ReadOnly: slices.Concat(space.ReadOnly, further, []string{filepath.Join(space.Root, workFolder)}),
		Home:     filepath.Join(scratch, "home"), Temp: filepath.Join(scratch, "tmp"),
	})
}

func (m *Manager) launcher(policy sandbox.Policy) git.Launcher {
	return func(ctx context.Context, env []string, argv ...string) (*exec.Cmd, error) {
		policy := policy
		policy.Env = env
		return m.box.Command(ctx, policy, argv...)
	}
}
