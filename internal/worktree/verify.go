package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/repair"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

const (
	// powerCutFile, in a space's folder, holds what the space's next agent must be told of a power cut.
	powerCutFile = "power-cut.txt"
	// includedFile, in a space's folder, lists the paths that were changed to match a checkout's uncommitted changes.
	includedFile = "included"
	// maxNamed is how many files the note of a power cut names in one list.
	maxNamed = 50
)

// Flush puts all spaces on disk, so that a later power cut leaves less to verify. Unless agents are at work,
// it does nothing if no space has been used since the last time.
func (m *Manager) Flush(agentsAtWork bool) error {
	if written := m.written.Swap(false); !written && !agentsAtWork {
		return nil
	}
	return m.flushes.Flush(false)
}

// FlushForGood is the last Flush of a server. If it leaves no agent at work, the next server verifies nothing.
func (m *Manager) FlushForGood(agentsAtWork bool) error { return m.flushes.Flush(!agentsAtWork) }

// PowerCut verifies a space if that is due, and returns what a power cut may have cost it, in words for its agent.
// That is empty if there was no cut, or if all was on disk before it. It stays until AcknowledgePowerCut.
func (m *Manager) PowerCut(ctx context.Context, spaceID string) (string, error) {
	if err := m.verifyIfDue(ctx, spaceID); err != nil {
		return "", err
	}
	note, err := os.ReadFile(filepath.Join(m.root(spaceID), powerCutFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(note), err
}

// AcknowledgePowerCut drops the note that PowerCut returned.
func (m *Manager) AcknowledgePowerCut(spaceID string) error {
	return os.RemoveAll(filepath.Join(m.root(spaceID), powerCutFile))
}

// verifyIfDue is verify for a caller who does not hold the space.
func (m *Manager) verifyIfDue(ctx context.Context, spaceID string) error {
	if _, due := m.flushes.Unverified(spaceID); !due {
		return nil
	}
	release, err := m.takeSpace(ctx, spaceID)
	if err != nil {
		return err
	}
	release()
	return nil
}

// verify repairs a space that has not been looked at since a power cut. The caller holds the space.
func (m *Manager) verify(ctx context.Context, spaceID string) error {
	since, due := m.flushes.Unverified(spaceID)
	if !due {
		return nil
	}
	if err := m.repairSpace(ctx, spaceID, since); err != nil {
		return fmt.Errorf("verify the worktrees after a power cut: %w", err)
	}
	return m.flushes.Verified(spaceID)
}

func (m *Manager) repairSpace(ctx context.Context, spaceID string, since time.Time) error {
	if _, built := m.Lookup(spaceID); !built {
		return nil
	}
	root := m.root(spaceID)
	changed, err := repair.Changed(ctx, filepath.Join(root, workFolder), since)
	if err != nil {
		return err
	}
	doomed, err := changedSideFolders(ctx, root, since)
	if err != nil || len(changed)+len(doomed) == 0 {
		return err
	}
	// The note comes first, so that a crash during the repair cannot hide the cut.
	note := "The host lost power while this space was in use, so its latest changes may be lost. Check `git status` and `git log` before you go on."
	if err := durable.WriteFile(filepath.Join(root, powerCutFile), []byte(note)); err != nil {
		return err
	}
	for _, dir := range doomed {
		if err := m.bin.Discard(dir); err != nil {
			return err
		}
	}
	if len(changed) > 0 {
		details, err := m.repairTrees(ctx, spaceID, since, changed)
		if err != nil {
			return err
		}
		if err := durable.WriteFile(filepath.Join(root, powerCutFile), []byte(note+details)); err != nil {
			return err
		}
	}
	return m.flushes.Flush(false)
}

// changedSideFolders lists the folders beside a space's trees, such as its agents' homes and its package caches,
// in which something may be torn. Nothing tells what they should hold, and a space can do without them.
func changedSideFolders(ctx context.Context, root string, since time.Time) (dirs []string, err error) {
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.IsDir() || entry.Name() == workFolder {
			continue
		}
		dir := filepath.Join(root, entry.Name())
		changed, err := repair.Changed(ctx, dir, since)
		if err != nil {
			return nil, err
		}
		if len(changed) > 0 {
			dirs = append(dirs, dir)
		}
	}
	return dirs, nil
}

// repairTrees compares what has changed in a space's trees with new ones that it builds from the last save.
// It returns sentences on what it could not vouch for.
func (m *Manager) repairTrees(ctx context.Context, spaceID string, since time.Time, changed map[string]fs.FileInfo) (string, error) {
	mf, _, err := m.current(spaceID)
	if err != nil {
		return "", err
	}
	reference, err := m.bin.Scratch()
	if err != nil {
		return "", err
	}
	defer m.bin.Release(reference)
	files, err := m.describeRepair(mf, reference)
	if err != nil {
		return "", err
	}
	// What carry and setup made is in doubt only if the trees themselves are newer than the last flush.
	young := !files.Built.Before(since)
	repos := slices.Clone(mf.Repos)
	for i := range repos {
		if !young {
			repos[i].Carry = nil
		}
	}
	b := &builder{Manager: m, spaceID: spaceID, work: reference}
	if err := b.rebuild(ctx, repos); err != nil {
		return "", err
	}
	report, err := files.Mend(ctx, changed)
	if err != nil {
		return "", err
	}
	moved, err := m.repairGitDirs(ctx, mf, reference, changed)
	if err != nil {
		return "", err
	}
	if young {
		for i, r := range mf.Repos {
			mf.Repos[i].SetupDue = r.Setup != ""
		}
		if err := writeJSON(filepath.Join(m.root(spaceID), manifestFile), mf); err != nil {
			return "", err
		}
	}
	return nameAll("These files were damaged, and are back as they were last saved:", report.Reverted) +
		nameAll("These were written shortly before, and may be empty or cut short:", report.Doubtful) +
		nameAll("These refs lost their latest commits, whose changes may still be in the files:", moved), nil
}

// describeRepair gathers what is known of when a space's files were written.
func (m *Manager) describeRepair(mf manifest, reference string) (repair.Files, error) {
	root := m.root(mf.Space)
	files := repair.Files{
		Dir: filepath.Join(root, workFolder), Reference: reference,
		Synced: map[string]bool{}, Unsaved: map[string]bool{},
	}
	built, err := os.Stat(filepath.Join(root, manifestFile))
	if err != nil {
		return files, err
	}
	files.Built, files.Known = built.ModTime(), built.ModTime()
	if saved, err := os.Stat(m.latestFile(mf.Space)); err == nil && saved.ModTime().After(files.Known) {
		files.Known = saved.ModTime()
	}
	included, err := os.ReadFile(filepath.Join(root, includedFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return files, err
	}
	for name := range strings.SplitSeq(string(included), "\x00") {
		files.Synced[name] = true
	}
	for _, r := range mf.Repos {
		for _, omission := range r.Work.LeftOut.Items {
			files.Unsaved[r.Work.Name+"/"+run.UnquotePath(omission.Path)] = true
		}
		if r.Work.LeftOut.More > 0 {
			files.Known = files.Built // any file may be one that the save lacks
		}
	}
	return files, nil
}

// repairGitDirs mends the .git of each tree, and names the refs that lost commits.
func (m *Manager) repairGitDirs(ctx context.Context, mf manifest, reference string, changed map[string]fs.FileInfo) (moved []string, err error) {
	work := filepath.Join(m.root(mf.Space), workFolder)
	readOnly := m.describe(mf).ReadOnly
	for _, r := range mf.Repos {
		dir := filepath.Join(work, r.Work.Name)
		inside := map[string]fs.FileInfo{}
		for name, info := range changed {
			if rest, ok := strings.CutPrefix(name, r.Work.Name+"/.git/"); ok {
				inside[rest] = info
			}
		}
		if len(inside) == 0 || !source.IsRealDir(filepath.Join(dir, ".git")) {
			continue
		}
		launch := m.launcher(sandbox.Policy{Dir: dir, Writable: []string{dir}, ReadOnly: readOnly})
		job := repair.GitDir{
			Dir: filepath.Join(dir, ".git"), Reference: filepath.Join(reference, r.Work.Name, ".git"),
			Git: git.Through(launch, dir).With("GIT_DIR=.git"), Base: r.Work.Base, Saved: r.State.Branches,
		}
		refs, err := job.Mend(ctx, inside)
		if git.Refusal(err) != nil {
			b := &builder{Manager: m, spaceID: mf.Space, work: work}
			refs, err = []string{"HEAD"}, b.rebuildGitDir(ctx, r)
		}
		if err != nil {
			return nil, err
		}
		for _, ref := range refs {
			moved = append(moved, r.Work.Name+": "+ref)
		}
	}
	return moved, nil
}

// nameAll is a line that quotes names, which agents chose. It is empty if there are none.
func nameAll(lead string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	line := fmt.Sprintf("\n%s %q", lead, names[:min(len(names), maxNamed)])
	if more := len(names) - maxNamed; more > 0 {
		line += fmt.Sprintf(" and %d more", more)
	}
	return line + "."
}
