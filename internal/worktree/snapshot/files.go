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

	"github.com/dispatch/dispatch/internal/git"
)

const (
	gitlink    = "160000"
	maxNesting = 32
	// The limits on what is read from the agent's .git are far above the largest repos' needs.
	maxIndex   = 1 << 30
	maxExclude = 16 << 20
)

// writeTree stores the files as `git add --all` would, in repo's own index, and returns their tree.
// Unlike that command it loses no edit to an index flag or to a nested repo.
func (c Capture) writeTree(ctx context.Context, repo git.Git, gitDir, start string, readable bool) (string, error) {
	listing, err := c.loadIndex(ctx, repo, gitDir, start, readable)
	if err != nil {
		return "", err
	}
	entries, changed, plain := survey(listing)
	if !plain {
		if err := c.prepareIndex(ctx, repo, entries); err != nil {
			return "", err
		}
		if err := exposeNestedRepos(ctx, repo); err != nil {
			return "", err
		}
	}
	if changed || !plain {
		if err := c.omit(ctx, repo, entries); err != nil {
			return "", err
		}
		if err := repo.Run(ctx, "add", "--all"); err != nil {
			return "", err
		}
	}
	return repo.Output(ctx, "write-tree")
}

// omit makes `git add` pass over those files of Omit that are still tracked, and have no conflict.
func (c Capture) omit(ctx context.Context, repo git.Git, entries []string) error {
	var paths strings.Builder
	for _, entry := range entries {
		if meta, path, _ := strings.Cut(entry, "\t"); c.Omit[path] && strings.HasSuffix(meta, " 0") {
			paths.WriteString(path + "\x00")
		}
	}
	if paths.Len() == 0 {
		return nil
	}
	return repo.Stream(ctx, strings.NewReader(paths.String()), nil, "update-index", "--assume-unchanged", "-z", "--stdin")
}

// survey picks the index's entries out of loadIndex's listing. It says whether any file is changed
// or untracked, and whether the tree is plain: with no index flag, conflict, submodule or nested repo.
func survey(listing []string) (entries []string, changed, plain bool) {
	plain = true
	for _, line := range listing {
		switch tag, rest, _ := strings.Cut(line, " "); tag {
		case "?", "C", "c":
			changed = true
			plain = plain && !strings.HasSuffix(rest, "/")
		default:
			entries = append(entries, line)
			plain = plain && tag == "H" && !strings.HasPrefix(rest, gitlink)
		}
	}
	return entries, changed, plain
}

// loadIndex starts from a copy of the agent's index, which knows what is tracked though ignored
// and spares git from reading unchanged files. Failing that, it starts from the commit start.
// It lists the entries, and the files that differ from them.
func (c Capture) loadIndex(ctx context.Context, repo git.Git, gitDir, start string, readable bool) ([]string, error) {
	list := []string{"ls-files", "-z", "--stage", "-v", "--modified", "--others", "--exclude-standard"}
	if _, err := c.copyGitFile("info/exclude", gitDir, maxExclude); err != nil {
		return nil, err
	}
	if err := appendFile(filepath.Join(gitDir, "info/exclude"), c.Rules); err != nil {
		return nil, err
	}
	if readable {
		copied, err := c.copyGitFile("index", gitDir, maxIndex)
		if err != nil {
			return nil, err
		}
		if copied {
			if entries, err := repo.Records(ctx, list...); !damaged(err) {
				return entries, err
			}
		}
	}
	if err := os.RemoveAll(filepath.Join(gitDir, "index")); err != nil {
		return nil, err
	}
	if err := repo.Run(ctx, "read-tree", cmp.Or(start, "--empty")); err != nil {
		return nil, err
	}
	return repo.Records(ctx, list...)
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
func (c Capture) prepareIndex(ctx context.Context, repo git.Git, entries []string) error {
	var updates, settled strings.Builder
	for _, entry := range entries {
		meta, path, _ := strings.Cut(entry, "\t")
		fields := strings.Fields(meta)
		if len(fields) != 4 {
			return fmt.Errorf("unexpected index entry %q", entry)
		}
		flag, mode, id := fields[0], fields[1], fields[2]
		if mode == gitlink {
			commit, err := c.submodule(ctx, path, id)
			if err != nil {
				return err
			}
			if commit == "" {
				fmt.Fprintf(&updates, "0 %s\t%s\x00", id, path)
				continue
			}
			id = commit
			settled.WriteString(path + "\x00")
		} else if flag == "H" || flag == "M" {
			continue
		} else if _, err := os.Lstat(filepath.Join(c.Dir, path)); err != nil && flag != "h" {
			continue // left out by a sparse checkout, not deleted
		}
		fmt.Fprintf(&updates, "%s %s\t%s\x00", mode, id, path)
	}
	if updates.Len() == 0 {
		return nil
	}
	if err := repo.Stream(ctx, strings.NewReader(updates.String()), nil, "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	return repo.Stream(ctx, strings.NewReader(settled.String()), nil, "update-index", "--assume-unchanged", "-z", "--stdin")
}

// submodule returns the commit that stands for the folder at path. It returns "" if no commit that
// can be had elsewhere does, so that whatever is there is stored as plain files.
func (c Capture) submodule(ctx context.Context, path, recorded string) (string, error) {
	if commit, ok := c.Submodules[path]; ok {
		return commit, nil
	}
	dir := filepath.Join(c.Dir, path)
	if info, unreadable := os.Lstat(dir); unreadable == nil && info.IsDir() {
		if files, err := os.ReadDir(dir); err != nil || len(files) == 0 {
			return recorded, err
		}
		for _, args := range [][]string{{"status", "--porcelain"}, {"rev-list", "-1", "HEAD", "--not", "--remotes"}} {
			if own, err := c.repoAt(dir).Output(ctx, args...); own != "" || damaged(err) {
				return "", nil
			} else if err != nil {
				return "", err
			}
		}
		return c.repoAt(dir).Commit(ctx, "HEAD")
	}
	return "", nil
}

// exposeNestedRepos makes git treat untracked repos as plain folders, which it does once the index
// has a path inside them. `git add` drops those paths again, as no such files exist.
func exposeNestedRepos(ctx context.Context, repo git.Git) error {
	for range maxNesting {
		paths, err := repo.Records(ctx, "ls-files", "-z", "--others", "--exclude-standard")
		nested := slices.DeleteFunc(paths, func(path string) bool { return !strings.HasSuffix(path, "/") })
		if err != nil || len(nested) == 0 {
			return err
		}
		blob, err := repo.Output(ctx, "hash-object", "-w", "--stdin")
		if err != nil {
			return err
		}
		var updates strings.Builder
		for _, dir := range nested {
			fmt.Fprintf(&updates, "100644 %s\t%s.dispatch-placeholder\x00", blob, dir)
		}
		if err := repo.Stream(ctx, strings.NewReader(updates.String()), nil, "update-index", "-z", "--index-info"); err != nil {
			return err
		}
	}
	return fmt.Errorf("the tree has git repos nested more than %d deep: remove or ignore them", maxNesting)
}
