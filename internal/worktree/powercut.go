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

// Flush writes all spaces to disk, so that there is less to verify after a later power cut. It does nothing if no agent is
// at work and no space has been used since the last flush.
func (m *Manager) Flush(agentsAtWork bool) error {
	written := m.written.Swap(false)
	if !written && !agentsAtWork {
		return nil
	}
	return m.flushes.Flush(false)
}

// FlushForGood is the Flush of a server that is shutting down. If it leaves no agent at work, nothing can change afterwards,
// and the next server has nothing to verify.
func (m *Manager) FlushForGood(agentsAtWork bool) error { return m.flushes.Flush(!agentsAtWork) }

// PowerCut verifies a space if that is due, and returns a note for its agent on what a power cut may have cost. The note is
// empty if there was no cut, or if everything was on disk before it. It is returned again until AcknowledgePowerCut is
// called.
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

// verifyIfDue is verify for a caller that has not locked the space.
func (m *Manager) verifyIfDue(ctx context.Context, spaceID string) error {
	if _, due := m.flushes.Unverified(spaceID); !due {
		return nil
	}
	release, err := m.lockAsItIs(ctx, spaceID)
	if err != nil {
		return err
	}
	release()
	return nil
}

// verify repairs a space that has not been checked since a power cut. The caller must have locked the space.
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

// repairSpace checks every file of a space that changed after since, the time of the last flush before the cut.
func (m *Manager) repairSpace(ctx context.Context, spaceID string, since time.Time) error {
	if _, built := m.Lookup(spaceID); !built {
		return nil
	}
	if err := m.unparkIfChanged(ctx, spaceID, since); err != nil {
		return err
	}
	root := m.root(spaceID)
	changed, err := repair.Changed(ctx, filepath.Join(root, workFolder), since)
	if err != nil {
		return err
	}
	sideFolders, err := changedSideFolders(ctx, root, since)
	if err != nil {
		return err
	}
	if len(changed) == 0 && len(sideFolders) == 0 {
		return nil
	}
	// The note is written first, so that the agent learns of the cut even if the server crashes during the repair.
	note := "The host lost power while this space was in use, so its latest changes may be lost. Check `git status` and `git log` before you go on."
	if err := durable.WriteFile(filepath.Join(root, powerCutFile), []byte(note)); err != nil {
		return fmt.Errorf("write the note for the agent: %w", err)
	}
	for _, dir := range sideFolders {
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

// changedSideFolders lists the folders beside a space's trees, such as its agents' homes and its package caches, that may
// have damaged files. There is no record to check them against, and a space can do without them, so the caller deletes them.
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

// repairTrees builds reference trees from the last save, and repairs the changed files of the space's trees against them. It
// returns sentences for the agent about the files and refs that it restored or could not check.
func (m *Manager) repairTrees(ctx context.Context, spaceID string, since time.Time, changed map[string]fs.FileInfo) (string, error) {
	mf, _, err := m.currentManifest(spaceID)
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
	// Carried folders and the output of the setup command are in doubt only if the trees were built after the last flush.
	builtSinceFlush := !files.Built.Before(since)
	repos := slices.Clone(mf.Repos)
	for i := range repos {
		if !builtSinceFlush {
			repos[i].Carry = nil
		}
	}
	b := &builder{Manager: m, spaceID: spaceID, work: reference}
	if err := b.rebuild(ctx, repos); err != nil {
		return "", fmt.Errorf("build the reference trees: %w", err)
	}
	report, err := files.Repair(ctx, changed)
	if err != nil {
		return "", err
	}
	moved, err := m.repairGitDirs(ctx, mf, reference, changed)
	if err != nil {
		return "", err
	}
	if builtSinceFlush {
		for i, r := range mf.Repos {
			mf.Repos[i].SetupDue = r.Setup != ""
		}
		if err := writeManifest(filepath.Join(m.root(spaceID), manifestFile), mf); err != nil {
			return "", err
		}
	}
	return listLine("These files were damaged, and are back as they were last saved:", report.Reverted) +
		listLine("These were written shortly before, and may be empty or cut short:", report.Doubtful) +
		listLine("These refs lost their latest commits, whose changes may still be in the files:", moved), nil
}

// describeRepair returns the inputs for repairing a space's files: when its trees were built and last saved, and which
// files were synced or left out of the save.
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
	files.Built = built.ModTime()
	files.Known = built.ModTime()
	// A space is saved before it is parked, so its trees are still those of that save when they come back.
	for _, record := range []string{m.latestFile(mf.Space), filepath.Join(root, unparkedFile)} {
		if info, err := os.Stat(record); err == nil && info.ModTime().After(files.Known) {
			files.Known = info.ModTime()
		}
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
			// The list of left-out files is incomplete, so any file may be one that the save lacks.
			files.Known = files.Built
		}
	}
	return files, nil
}

// repairGitDirs repairs the .git folder of each tree, and returns the refs that lost commits.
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
			Dir:       filepath.Join(dir, ".git"),
			Reference: filepath.Join(reference, r.Work.Name, ".git"),
			Git:       git.Through(launch, dir).With("GIT_DIR=.git"),
			Base:      r.Work.Base,
			Saved:     r.State.Branches,
		}
		refs, err := job.Repair(ctx, inside)
		if git.Refusal(err) != nil {
			// Git cannot make sense of the folder, so replace it with that of the last save.
			b := &builder{Manager: m, spaceID: mf.Space, work: work}
			refs = []string{"HEAD"}
			err = b.rebuildGitDir(ctx, r)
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

// listLine returns a line with lead and the names, or "" if there are none. The names are quoted, since agents chose them.
func listLine(lead string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	line := fmt.Sprintf("\n%s %q", lead, names[:min(len(names), maxNamed)])
	if more := len(names) - maxNamed; more > 0 {
		line += fmt.Sprintf(" and %d more", more)
	}
	return line + "."
}
