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
	gitlink    = "160000"
	maxNesting = 32
	// The limits on what is read from the agent's .git are far above the largest repos' needs.
	maxIndex   = 1 << 30
	maxExclude = 16 << 20
)

// indexEntry is a line of `git ls-files --stage -v`.
type indexEntry struct {
	// flag is H for a plain entry, M for a conflict and S for one that a sparse checkout skips. Lower case means "assume unchanged".
	flag, mode, id, stage, path string
}

// listing is how the files stand against the index.
type listing struct {
	entries []indexEntry
	// changed has the tracked paths that may differ from their entries. In untracked, a nested repo ends in a slash.
	changed, untracked []string
}

// writeTree stores the files as `git add --all` would, in the staging repo's own index, and returns their tree.
// Unlike that command it loses no edit to an index flag or to a nested repo, and no file to another that is odd.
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
	if err := a.nameOddities(ctx); err != nil {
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
		entry := indexEntry{fields[0], fields[1], fields[2], fields[3], path}
		modified := strings.EqualFold(entry.flag, "C")
		if !modified {
			files.entries = append(files.entries, entry)
		}
		if entry.mode == gitlink || a.sparse[path] {
			continue
		}
		if entry.stage != "0" || (modified || a.trust != trustIndex) && !a.Omit[path] {
			files.changed = append(files.changed, path)
		}
	}
	files.changed = slices.Compact(files.changed)
	return files, nil
}

// loadIndex starts from a copy of the agent's index, which knows what is tracked though ignored
// and spares git from reading unchanged files. Failing that, it starts from the commit start, or else from the last save.
func (a *attempt) loadIndex(ctx context.Context, start string) (listing, error) {
	if _, err := a.copyGitFile("info/exclude", a.gitDir, maxExclude); err != nil {
		return listing{}, err
	}
	if err := appendFile(filepath.Join(a.gitDir, "info/exclude"), a.Rules); err != nil {
		return listing{}, err
	}
	if a.trust != trustNothing {
		copied, err := a.copyGitFile("index", a.gitDir, maxIndex)
		if err != nil {
			return listing{}, err
		}
		if copied {
			// If the comparison of files is what fails, the next attempt can still use the index.
			if files, err := a.list(ctx); !damaged(err) || a.trust == trustIndex {
				return files, err
			}
		}
	}
	if err := os.RemoveAll(filepath.Join(a.gitDir, "index")); err != nil {
		return listing{}, err
	}
	err := a.history.Run(ctx, "read-tree", cmp.Or(start, "--empty"))
	if damaged(err) {
		err = a.history.Run(ctx, "read-tree", cmp.Or(a.Last.Head, "--empty"))
	}
	if err != nil {
		return listing{}, err
	}
	return a.list(ctx)
}

// forgetFileStatus makes the index anew without the files' times and sizes, so that git reads and stores each file again.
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

// copyGitFile keeps the file's time, by which git knows which entries of an index to distrust.
func (c Capture) copyGitFile(name, gitDir string, limit int64) (copied bool, err error) {
	target := filepath.Join(gitDir, name)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return false, err
	}
	file, err := os.Create(target)
	if err != nil {
		return false, err
	}
	info, unreadable := c.readGitFile(name, file, limit)
	if err := file.Close(); err != nil || info == nil {
		return false, err
	}
	return true, errors.Join(unreadable, os.Chtimes(target, info.ModTime(), info.ModTime()))
}

// prepareIndex clears the flags that hide edits, and decides what stands for each submodule.
func (a *attempt) prepareIndex(ctx context.Context, entries []indexEntry) error {
	var updates []string
	for _, e := range entries {
		if e.mode == gitlink {
			commit, err := a.submodule(ctx, e.path, e.id)
			if err != nil {
				return err
			}
			if commit == "" {
				e.mode = "0"
			} else {
				e.id = commit
				a.gitlinks[e.path] = true
			}
		} else if e.flag == "H" || e.flag == "M" {
			continue
		} else if _, err := a.root.Lstat(e.path); err != nil && e.flag != "h" {
			a.sparse[e.path] = true
			continue
		}
		updates = append(updates, fmt.Sprintf("%s %s\t%s", e.mode, e.id, e.path))
	}
	if _, err := updateIndex(ctx, a.files, updates, "--index-info"); err != nil {
		return err
	}
	// Git would otherwise look into each submodule to see whether it has changed.
	var settled []string
	for path := range a.gitlinks {
		settled = append(settled, path)
	}
	_, err := updateIndex(ctx, a.files, settled, "--assume-unchanged", "--stdin")
	return err
}

// submodule returns the commit that stands for the folder at path. It returns "" if no commit that
// can be had elsewhere does, so that whatever is there is stored as plain files.
func (a *attempt) submodule(ctx context.Context, path, recorded string) (string, error) {
	if commit, ok := a.Submodules[path]; ok {
		return commit, nil
	}
	dir := filepath.Join(a.Dir, path)
	if info, missing := os.Lstat(dir); missing == nil && info.IsDir() {
		files, unreadable := os.ReadDir(dir)
		if unreadable != nil {
			a.leftOut.Add(run.Omission{Path: path + "/", Reason: run.OmittedUnreadable})
		}
		if len(files) == 0 {
			return recorded, nil
		}
		for _, args := range [][]string{{"status", "--porcelain"}, {"rev-list", "-1", "HEAD", "--branches", "--glob=refs/stash*", "--not", "--remotes"}} {
			if own, err := a.repoAt(dir).Output(ctx, args...); own != "" || damaged(err) {
				return "", nil
			} else if err != nil {
				return "", err
			}
		}
		return a.repoAt(dir).Commit(ctx, "HEAD")
	}
	return "", nil
}

// exposeNestedRepos makes git treat untracked repos as plain folders, which it does once the index has a path
// inside them. Staging drops those paths again, as no such files exist. It returns the listing after that.
func (a *attempt) exposeNestedRepos(ctx context.Context, files listing) (listing, error) {
	isRepo := func(path string) bool { return strings.HasSuffix(path, "/") }
	anyID := strings.Repeat("1", 2*newHash(a.Format).Size())
	for range maxNesting {
		var updates []string
		for _, path := range files.changed {
			// Git does not list a repo that has taken the place of a tracked file.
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
