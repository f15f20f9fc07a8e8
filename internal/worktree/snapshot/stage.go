package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// maxSplits bounds the bisection for files that git refuses. It is enough to find a few dozen among a million.
const maxSplits = 256

type untrackedFile struct {
	path string
	size int64
}

// stage adds the changed and the untracked files to the index, and records in leftOut those that it cannot add.
func (a *attempt) stage(ctx context.Context, changed, untracked []string) error {
	var present, deleted []string
	for _, name := range changed {
		info, gone := a.inspect(name)
		if gone {
			deleted = append(deleted, name)
		} else if info != nil {
			present = append(present, name)
		}
	}
	var files []untrackedFile
	for _, name := range untracked {
		info, _ := a.inspect(name)
		if info == nil {
			continue
		}
		reason := screen(a.root, name, info)
		if reason == run.OmittedTooLarge && a.isLFS(ctx, name) {
			reason = ""
		}
		if reason != "" {
			a.leftOut.Add(run.Omission{Path: name, Reason: reason})
		} else {
			files = append(files, untrackedFile{name, info.Size()})
		}
	}
	if _, err := updateIndex(ctx, a.files, deleted, "--force-remove", "--stdin"); err != nil {
		return err
	}
	return a.add(ctx, append(present, a.fitRoom(files)...))
}

// isLFS reports whether a file is tracked by Git LFS. A commit then holds only a pointer to it, so its size does not matter.
func (a *attempt) isLFS(ctx context.Context, name string) bool {
	answer, err := a.files.Records(ctx, "check-attr", "-z", "filter", "--", name)
	return err == nil && len(answer) == 3 && answer[2] == "lfs"
}

// inspect returns the status of a file that git can read. For any other path it returns nil, and either reports the file as
// gone or records it in leftOut.
func (a *attempt) inspect(name string) (info fs.FileInfo, gone bool) {
	if isUnder(name, a.named) {
		return nil, false
	}
	info, err := a.root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrPermission):
		a.leftOut.Add(run.Omission{Path: name, Reason: run.OmittedUnreadable})
	case errors.Is(err, fs.ErrNotExist) || !source.IsRealDir(filepath.Dir(filepath.Join(a.Dir, name))):
		return nil, true
	case err != nil:
		a.leftOut.Add(run.Omission{Path: name, Reason: run.OmittedUnreadable, Detail: err.Error()})
	case info.IsDir():
		return nil, true
	case isSpecial(info.Mode()):
		a.leftOut.Add(run.Omission{Path: name, Reason: run.OmittedSpecial})
	case info.Mode()&0o400 == 0:
		a.leftOut.Add(run.Omission{Path: name, Reason: run.OmittedUnreadable})
	default:
		return info, false
	}
	return nil, false
}

// fitRoom returns the paths of the untracked files that fit into Room. It leaves out the largest files first.
func (a *attempt) fitRoom(files []untrackedFile) []string {
	var total int64
	for _, file := range files {
		total += file.size
	}
	slices.SortStableFunc(files, func(x, y untrackedFile) int { return cmp.Compare(y.size, x.size) })
	var paths []string
	for _, file := range files {
		if total > a.Room {
			a.leftOut.Add(run.Omission{Path: file.path, Reason: run.OmittedNoRoom})
			total -= file.size
		} else {
			paths = append(paths, file.path)
		}
	}
	slices.Sort(paths)
	return paths
}

// add stages files. Git fails the whole list at the first file that it cannot convert, so a list that fails is split in half
// and each half is tried again, until the bad files are isolated.
func (a *attempt) add(ctx context.Context, paths []string) error {
	report, err := updateIndex(ctx, a.files, paths, "--add", "--remove", "--replace", "--verbose", "--stdin")
	if err != nil && !isDamage(err) {
		return err
	}
	if err != nil && len(paths) > 1 && a.splits < maxSplits {
		a.splits++
		if err := a.add(ctx, paths[:len(paths)/2]); err != nil {
			return err
		}
		return a.add(ctx, paths[len(paths)/2:])
	}
	for _, name := range paths {
		var added bool
		// Git silently skips a name that it forbids, such as GIT~1, so check its report for each file.
		report, added = strings.CutPrefix(report, "add '"+name+"'\n")
		if err != nil {
			a.leftOut.Add(run.Omission{Path: name, Reason: run.OmittedRefused, Detail: complaint(err)})
		} else if !added {
			a.leftOut.Add(run.Omission{Path: name, Reason: run.OmittedRefused, Detail: "its name is reserved"})
		}
	}
	return nil
}

// complaint returns the last line of git's error output, which says why it failed.
func complaint(err error) string {
	refusal := git.Refusal(err)
	if refusal == nil {
		return err.Error()
	}
	last := refusal.Stderr[strings.LastIndex(refusal.Stderr, "\n")+1:]
	return strings.TrimPrefix(last, "fatal: ")
}

// updateIndex feeds records to `git update-index`, and returns its output. It does nothing if there are no records.
func updateIndex(ctx context.Context, repo git.Git, records []string, flags ...string) (string, error) {
	if len(records) == 0 {
		return "", nil
	}
	var out strings.Builder
	input := strings.NewReader(strings.Join(records, "\x00") + "\x00")
	err := repo.Stream(ctx, input, &out, append([]string{"update-index", "-z"}, flags...)...)
	return out.String(), err
}
