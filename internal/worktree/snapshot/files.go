package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// gitlink is the mode of a submodule's entry in an index or a tree.
	gitlink = "160000"
	// maxNesting is how deep untracked repos may be nested in one another.
	maxNesting = 32
	// These limit what is read from the agent's .git. They are far above what the largest repos need.
	maxIndex   = 1 << 30
	maxExclude = 16 << 20
)

// indexEntry is a line of `git ls-files --stage -v`.
type indexEntry struct {
	// flag is H for a plain entry, M for a conflict, and S for an entry that a sparse checkout skips. Lower case means that
	// the entry is marked "assume unchanged".
	flag, mode, id, stage, path string
}

// listing is the result of comparing the files with the index.
type listing struct {
	entries []indexEntry
	// changed lists the tracked paths that may differ from their entries.
	changed []string
	// untracked lists the other files that are not ignored. A nested repo is listed as a folder, with a final slash.
	untracked []string
}

// writeTree stages the files in the staging repo's index, much as `git add --all` would, and returns their git tree. Unlike
// that command, it also takes edits that an index flag hides and the files of nested repos, and one bad file does not fail
// the rest.
func (a *attempt) writeTree(ctx context.Context, start string) (string, error) {
	files, err := a.loadIndex(ctx, start)
	if err != nil {
		return "", err
	}
	if a.trust != trustIndex {
		if err := a.forgetFileStatus(ctx, files.entries); err != nil {
			return "", err
		}
	}
	if slices.ContainsFunc(files.entries, func(e indexEntry) bool { return e.flag != "H" || e.mode == gitlink }) {
		if err := a.prepareIndex(ctx, files.entries); err != nil {
			return "", err
		}
		if files, err = a.list(ctx); err != nil {
			return "", err
		}
	}
	if files, err = a.exposeNestedRepos(ctx, files); err != nil {
		return "", err
	}
	if err := a.reportOddities(ctx); err != nil {
		return "", err
	}
	if err := a.stage(ctx, files.changed, files.untracked); err != nil {
		return "", err
	}
	return a.files.Output(ctx, "write-tree", "--missing-ok")
}

// list compares the files with the index. Unless the index is trusted, every tracked file counts as changed.
func (a *attempt) list(ctx context.Context) (listing, error) {
	args := []string{"ls-files", "-z", "--stage", "-v", "--others", "--exclude-standard"}
	if a.trust == trustIndex {
		args = append(args, "--modified")
	}
	lines, err := a.history.Records(ctx, args...)
	if err != nil {
		return listing{}, err
	}
	var files listing
	for _, line := range lines {
		if path, untracked := strings.CutPrefix(line, "? "); untracked {
			files.untracked = append(files.untracked, path)
			continue
		}
		meta, path, _ := strings.Cut(line, "\t")
		fields := strings.Fields(meta)
		if len(fields) != 4 {
			return listing{}, fmt.Errorf("unexpected index entry %q", line)
		}
		entry := indexEntry{flag: fields[0], mode: fields[1], id: fields[2], stage: fields[3], path: path}
		// With --modified, git lists a changed file a second time, with the flag C.
		modified := strings.EqualFold(entry.flag, "C")
		if !modified {
			files.entries = append(files.entries, entry)
		}
		if entry.mode == gitlink || a.sparse[path] {
			continue
		}
		conflicted := entry.stage != "0"
		mayDiffer := modified || a.trust != trustIndex
		if conflicted || (mayDiffer && !a.Omit[path]) {
			files.changed = append(files.changed, path)
		}
	}
	files.changed = slices.Compact(files.changed)
	return files, nil
}

// loadIndex fills the staging index, and compares the files with it. It prefers a copy of the agent's index, which knows the
// files that are tracked although ignored, and spares git from reading unchanged files. If that is unusable, it builds an
// index from the commit start, or else from the last save.
func (a *attempt) loadIndex(ctx context.Context, start string) (listing, error) {
	if err := a.copyIgnoreRules(); err != nil {
		return listing{}, err
	}
	if a.trust != trustNothing {
		copied, err := a.copyGitFile("index", a.gitDir, maxIndex)
		if err != nil {
			return listing{}, err
		}
		if copied {
			// At trustIndex, damage fails the attempt. It may lie in the comparison of files and not in the index,
			// in which case the next attempt can still use the index.
			files, err := a.list(ctx)
			if !isDamage(err) || a.trust == trustIndex {
				return files, err
			}
		}
	}
	if err := os.RemoveAll(filepath.Join(a.gitDir, "index")); err != nil {
		return listing{}, err
	}
	err := a.history.Run(ctx, "read-tree", cmp.Or(start, "--empty"))
	if isDamage(err) {
		err = a.history.Run(ctx, "read-tree", cmp.Or(a.Last.Head, "--empty"))
	}
	if err != nil {
		return listing{}, err
	}
	return a.list(ctx)
}

// forgetFileStatus rebuilds the index without the files' times and sizes, so that git reads and stores each file again.
func (a *attempt) forgetFileStatus(ctx context.Context, entries []indexEntry) error {
	if err := os.RemoveAll(filepath.Join(a.gitDir, "index")); err != nil {
		return err
	}
	var records []string
	for _, e := range entries {
		records = append(records, fmt.Sprintf("%s %s %s\t%s", e.mode, e.id, e.stage, e.path))
	}
	_, err := updateIndex(ctx, a.files, records, "--index-info")
	return err
}

func appendFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// copyGitFile copies a file from the tree's .git into gitDir, and reports whether there was one. It keeps the file's
// modification time, because git uses an index's time to decide which of its entries may be out of date.
func (c Capture) copyGitFile(name, gitDir string, limit int64) (copied bool, err error) {
	target := filepath.Join(gitDir, name)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return false, err
	}
	file, err := os.Create(target)
	if err != nil {
		return false, err
	}
	info, readErr := c.readGitFile(name, file, limit)
	if err := file.Close(); err != nil {
		return false, err
	}
	if info == nil {
		return false, nil
	}
	return true, errors.Join(readErr, os.Chtimes(target, info.ModTime(), info.ModTime()))
}

// prepareIndex clears the index flags that would hide edits, and sets the commit of each submodule.
func (a *attempt) prepareIndex(ctx context.Context, entries []indexEntry) error {
	var updates []string
	for _, e := range entries {
		if e.mode == gitlink {
			commit, err := a.submodule(ctx, e.path, e.id)
			if err != nil {
				return err
			}
			if commit == "" {
				e.mode = "0" // This removes the entry, so that the folder's files are staged like any others.
			} else {
				e.id = commit
				a.gitlinks[e.path] = true
			}
		} else if e.flag == "H" || e.flag == "M" {
			continue
		} else if _, err := a.root.Lstat(e.path); err != nil && e.flag != "h" {
			// The entry is marked "skip worktree", and its file is absent.
			a.sparse[e.path] = true
			continue
		}
		updates = append(updates, fmt.Sprintf("%s %s\t%s", e.mode, e.id, e.path))
	}
	if _, err := updateIndex(ctx, a.files, updates, "--index-info"); err != nil {
		return err
	}
	// Mark the submodules as unchanged. Git would otherwise look inside each one to see whether it has changed.
	var settled []string
	for path := range a.gitlinks {
		settled = append(settled, path)
	}
	_, err := updateIndex(ctx, a.files, settled, "--assume-unchanged", "--stdin")
	return err
}

// submodule returns the commit to record for the submodule at path. It returns "" if the folder has changes or
// commits that exist nowhere else. Its contents are then saved as plain files, since a commit id would lose them.
func (a *attempt) submodule(ctx context.Context, path, recorded string) (string, error) {
	if commit, ok := a.Submodules[path]; ok {
		return commit, nil
	}
	dir := filepath.Join(a.Dir, path)
	info, err := os.Lstat(dir)
	isDir := err == nil && info.IsDir()
	if !isDir {
		return "", nil
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		a.leftOut.Add(run.Omission{Path: path + "/", Reason: run.OmittedUnreadable})
	}
	if len(files) == 0 {
		return recorded, nil
	}
	listUncommitted := []string{"status", "--porcelain"}
	listUnpushed := []string{"rev-list", "-1", "HEAD", "--branches", "--glob=refs/stash*", "--not", "--remotes"}
	for _, args := range [][]string{listUncommitted, listUnpushed} {
		ownWork, err := a.repoAt(dir).Output(ctx, args...)
		if ownWork != "" || isDamage(err) {
			return "", nil
		}
		if err != nil {
			return "", err
		}
	}
	return a.repoAt(dir).Commit(ctx, "HEAD")
}

// exposeNestedRepos makes git treat untracked repos as plain folders, so that their files are saved, and returns the new
// listing. Git does that once the index has a path inside the folder, so a placeholder entry is added for each. Staging
// drops the placeholders again, because no such files exist.
func (a *attempt) exposeNestedRepos(ctx context.Context, files listing) (listing, error) {
	isRepo := func(path string) bool { return strings.HasSuffix(path, "/") }
	anyID := strings.Repeat("1", 2*newHash(a.Format).Size())
	for range maxNesting {
		var updates []string
		for _, path := range files.changed {
			// Git does not list a repo that has replaced a tracked file, until that file's entry is removed.
			if info, err := a.root.Lstat(path); err == nil && info.IsDir() {
				updates = append(updates, fmt.Sprintf("0 %s\t%s", anyID, path))
			}
		}
		for _, path := range files.untracked {
			if isRepo(path) {
				updates = append(updates, fmt.Sprintf("100644 %s\t%s.dispatch-placeholder", anyID, path))
			}
		}
		if len(updates) == 0 {
			return files, nil
		}
		_, err := updateIndex(ctx, a.files, updates, "--index-info")
		if err != nil {
			return files, err
		}
		if files, err = a.list(ctx); err != nil {
			return files, err
		}
	}
	for _, path := range files.untracked {
		if isRepo(path) {
			a.leftOut.Add(run.Omission{Path: path, Reason: run.OmittedRefused, Detail: "a repo that is nested too deep, or has a reserved name"})
		}
	}
	files.untracked = slices.DeleteFunc(files.untracked, isRepo)
	return files, nil
}

// copyIgnoreRules gives the staging repo the tree's info/exclude, followed by Rules.
func (a *attempt) copyIgnoreRules() error {
	if _, err := a.copyGitFile("info/exclude", a.gitDir, maxExclude); err != nil {
		return err
	}
	return appendFile(filepath.Join(a.gitDir, "info/exclude"), a.Rules)
}
