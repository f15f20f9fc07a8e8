package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/git"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/index"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Credit says whom the commit of uncommitted work names.
type Credit = snapshot.Credit

// Save stores all that a space's trees hold as the work of a run, and changes nothing in them. With an
// agent at work it may fail, or catch a change half made. It returns one Work for each tree, followed by one
// for each of its submodules that changed, named TREE/PATH. A space that was never provisioned has none.
//
// It can be repeated. Once a later run of the space is saved, a run's work is final.
func (m *Manager) Save(ctx context.Context, spaceID, runID string, credit Credit) ([]run.Work, error) {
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

	// Submodules go first, so that their parents can point at what was saved of them.
	for i, r := range slices.Backward(mf.Repos) {
		if _, ok := m.present(spaceID, r); !ok {
			continue
		}
		if err = m.openStore(ctx, spaceID, r); err == nil {
			mf.Repos[i], err = m.capture(ctx, mf, r, credit, m.storeDir(spaceID, r))
		}
		if err != nil {
			return nil, fmt.Errorf("save %s: %w", r.Work.Name, err)
		}
	}
	mf.Run = runID
	if err := m.markUsed(mf); err != nil {
		return nil, err
	}
	if err := writeJSON(m.latestFile(spaceID), mf); err != nil {
		return nil, err
	}
	return mf.works(), writeJSON(m.runFile(runID), mf)
}

func (mf manifest) works() []run.Work {
	var works []run.Work
	for _, r := range mf.Repos {
		if r.Parent == "" || r.Work.Changed() {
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
	dir, ok := m.present(mf.Space, r)
	if !ok || r.isNew() && index.Untouched(ctx, dir, r.Mirror.Format, r.Seal) {
		return r, nil
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return r, err
	}
	defer m.bin.Release(scratch)
	stored := filepath.Join(store, "objects")
	unedited, edited := compare(dir, r.Prepared)
	capture := snapshot.Capture{
		Dir: dir, Launch: m.confine(mf, scratch, scratch, append(further, stored)...), Store: git.Bare(store), Last: r.State, Credit: credit,
		Origin: r.Origin.Commit, Submodules: map[string]string{}, Omit: unedited, Rules: unignoreRules(edited),
		NewRepo: func(ctx context.Context, further ...string) (string, error) {
			gitDir, err := os.MkdirTemp(scratch, "repo-")
			if err != nil {
				return "", err
			}
			return gitDir, m.mirrors.InitBare(ctx, r.Mirror, gitDir, append([]string{stored, m.borrowed(r)}, further...)...)
		},
	}
	for _, sub := range mf.Repos {
		if _, ok := m.present(mf.Space, sub); ok && sub.Parent == r.Work.Name {
			capture.Submodules[strings.TrimPrefix(sub.Work.Name, sub.Parent+"/")] = sub.Work.Head
		}
	}
	if r.State, err = capture.Take(ctx); err != nil {
		return r, err
	}
	r.Work, err = summarize(ctx, capture.Store, r)
	return r, err
}

// isNew reports whether no save has found a change.
func (r repo) isNew() bool { return reflect.DeepEqual(r.State, snapshot.At(r.Work.Base, r.Branch)) }

func (m *Manager) openStore(ctx context.Context, spaceID string, r repo) error {
	dir := m.storeDir(spaceID, r)
	if err := git.ClearLocks(dir, "."); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return err
	}
	defer m.bin.Release(scratch)
	aside := filepath.Join(scratch, "store")
	if err := errors.Join(m.mirrors.InitBare(ctx, r.Mirror, aside), os.MkdirAll(filepath.Dir(dir), 0o700)); err != nil {
		return err
	}
	return os.Rename(aside, dir)
}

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
