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

// findOddities lists what git passes over without a word: folders that it cannot read, pipes, and all that is named .git.
func (c Capture) findOddities(ctx context.Context) ([]run.Omission, error) {
	var found []run.Omission
	err := filepath.WalkDir(c.Dir, func(full string, entry fs.DirEntry, err error) error {
		if full == c.Dir {
			return err
		}
		name := filepath.ToSlash(full[len(c.Dir)+1:])
		_, isSubmodule := c.Submodules[name]
		switch {
		case errors.Is(err, fs.ErrNotExist): // an agent is at work
			return nil
		case name == ".git" || isSubmodule:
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

// canList goes by the owner's permissions, which bind the sandbox even where the server runs as root.
func canList(dir fs.DirEntry) bool {
	info, err := dir.Info()
	return err != nil || info.Mode()&0o500 == 0o500
}

func isSpecial(mode fs.FileMode) bool {
	return mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0
}

// releaseReaders keeps git from waiting for ever on a pipe that has the name of a file which it always opens.
// Until stop is called, whoever opens such a pipe soon reads its end.
func releaseReaders(root *os.Root, oddities []run.Omission) (stop func()) {
	done := make(chan struct{})
	var workers sync.WaitGroup
	for _, odd := range oddities {
		if !slices.Contains([]string{".gitignore", ".gitattributes", ".gitmodules"}, path.Base(odd.Path)) {
			continue
		}
		if info, err := root.Lstat(odd.Path); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
			continue
		}
		workers.Go(func() {
			for {
				if pipe, err := root.OpenFile(odd.Path, os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
					_ = pipe.Close() // nothing was written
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

// nameOddities names the oddities that are neither ignored nor part of a submodule.
func (a *attempt) nameOddities(ctx context.Context) error {
	var query, answer strings.Builder
	oddities := slices.DeleteFunc(slices.Clone(a.oddities), func(odd run.Omission) bool { return isUnder(odd.Path, a.gitlinks) })
	if len(oddities) == 0 {
		return nil
	}
	for _, odd := range oddities {
		query.WriteString("./" + path.Clean(odd.Path) + "\x00") // the dot keeps a colon from starting a pathspec's magic
	}
	// The exit status is 1 if none is ignored.
	err := a.history.Stream(ctx, strings.NewReader(query.String()), &answer, "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && !damaged(err) {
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
