package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// findOddities lists the paths that git would skip without saying so: folders that it cannot read, special files such as
// pipes, and anything named .git below the top.
func (c Capture) findOddities(ctx context.Context) ([]run.Omission, error) {
	var found []run.Omission
	err := filepath.WalkDir(c.Dir, func(full string, entry fs.DirEntry, err error) error {
		if full == c.Dir {
			return err
		}
		name := filepath.ToSlash(full[len(c.Dir)+1:])
		_, isSubmodule := c.Submodules[name]
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil // An agent that is still at work has just deleted it.
		case name == ".git" || isSubmodule:
			// These are saved in their own ways, so skip them.
		case entry.Name() == ".git" && entry.IsDir():
			found = append(found, run.Omission{Path: name + "/", Reason: run.OmittedRefused, Detail: "the history of a nested repo; its files are saved"})
		case entry.Name() == ".git":
			found = append(found, run.Omission{Path: name, Reason: run.OmittedRefused})
		case entry.IsDir() && (err != nil || !canList(entry)):
			found = append(found, run.Omission{Path: name + "/", Reason: run.OmittedUnreadable})
		case isSpecial(entry.Type()):
			found = append(found, run.Omission{Path: name, Reason: run.OmittedSpecial})
		default:
			return ctx.Err()
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return found, err
}

// canList reports whether a folder's owner may list it. It goes by the permission bits, which bind the sandbox even when the
// server runs as root.
func canList(dir fs.DirEntry) bool {
	info, err := dir.Info()
	if err != nil {
		return true // Let the attempt to read it decide.
	}
	return info.Mode()&0o500 == 0o500
}

func isSpecial(mode fs.FileMode) bool {
	return mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0
}

// releaseReaders keeps git from hanging on a named pipe that is called .gitignore, .gitattributes or .gitmodules, which git
// always opens. Until stop is called, it keeps opening and closing each such pipe for writing, so that a reader soon gets
// the end of the file.
func releaseReaders(root *os.Root, oddities []run.Omission) (stop func()) {
	done := make(chan struct{})
	var workers sync.WaitGroup
	for _, odd := range oddities {
		if !slices.Contains([]string{".gitignore", ".gitattributes", ".gitmodules"}, path.Base(odd.Path)) {
			continue
		}
		info, err := root.Lstat(odd.Path)
		isPipe := err == nil && info.Mode().Type() == fs.ModeNamedPipe
		if !isPipe {
			continue
		}
		workers.Go(func() {
			for {
				if pipe, err := root.OpenFile(odd.Path, os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
					_ = pipe.Close()
				}
				select {
				case <-done:
					return
				case <-time.After(5 * time.Millisecond):
				}
			}
		})
	}
	return func() {
		close(done)
		workers.Wait()
	}
}

// reportOddities adds the oddities to leftOut, except for those that are ignored or are inside a submodule.
func (a *attempt) reportOddities(ctx context.Context) error {
	var query, answer strings.Builder
	oddities := slices.DeleteFunc(slices.Clone(a.oddities), func(odd run.Omission) bool { return isUnder(odd.Path, a.gitlinks) })
	if len(oddities) == 0 {
		return nil
	}
	for _, odd := range oddities {
		// The "./" keeps git from reading a leading colon as pathspec magic.
		query.WriteString("./" + path.Clean(odd.Path) + "\x00")
	}
	// check-ignore exits with 1 if no path is ignored. That counts as damage here, and so is not returned.
	err := a.history.Stream(ctx, strings.NewReader(query.String()), &answer, "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && !isDamage(err) {
		return err
	}
	ignored := map[string]bool{}
	for name := range strings.SplitSeq(answer.String(), "\x00") {
		ignored[path.Clean(name)] = true
	}
	for _, odd := range oddities {
		if !ignored[path.Clean(odd.Path)] {
			a.leftOut.Add(odd)
			a.named[path.Clean(odd.Path)] = true
		}
	}
	return nil
}

// isUnder reports whether name, or a folder that holds it, is among paths.
func isUnder(name string, paths map[string]bool) bool {
	for name = path.Clean(name); name != "." && name != "/"; name = path.Dir(name) {
		if paths[name] {
			return true
		}
	}
	return false
}
