// Package observer reports the files that a sandbox's read-only mounts keep its processes from opening for writing.
//
// It watches no other call. A signal can interrupt a call while the kernel holds it for the observer. Programs expect
// that of open, and try again; they do not expect it of mkdir, unlink or rename, and would fail.
package observer

import (
	"path"
	"slices"
	"strings"
)

const (
	// MaxDenials is how many paths a run reports.
	MaxDenials = 100
	// maxDenialsInFolder keeps one loop over a folder from using up a run's share.
	maxDenialsInFolder = 10
)

// tally decides which denials are news.
type tally struct {
	paths   map[string]bool
	folders map[string]int
}

func newTally() *tally { return &tally{paths: map[string]bool{}, folders: map[string]int{}} }

func (t *tally) full() bool { return len(t.paths) >= MaxDenials }

func (t *tally) admit(file string) bool {
	folder := path.Dir(file)
	if t.full() || t.paths[file] || t.folders[folder] >= maxDenialsInFolder {
		return false
	}
	t.paths[file] = true
	t.folders[folder]++
	return true
}

// optional reports whether a program tries the write in passing, and does its job without it.
func optional(file string, argv func() []string) bool {
	for part := range strings.SplitSeq(file, "/") {
		if part == "__pycache__" || part == ".pytest_cache" || strings.HasPrefix(part, "pytest-cache-files-") {
			return true
		}
	}
	// The same lock stops `git add` and `git commit`, which is worth a report.
	return path.Base(file) == "index.lock" && slices.Contains([]string{"status", "diff", "describe"}, gitCommand(argv()))
}

func gitCommand(argv []string) string {
	for i := 1; i < len(argv); i++ {
		if slices.Contains([]string{"-c", "-C", "--git-dir", "--work-tree"}, argv[i]) {
			i++
		} else if !strings.HasPrefix(argv[i], "-") {
			return argv[i]
		}
	}
	return ""
}
