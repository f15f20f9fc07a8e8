// Package observer reports the files that a sandbox's processes try to open for writing, and that its read-only mounts
// refuse. It uses seccomp's user notifications.
//
// It watches no other system call. A signal can interrupt a call while the kernel holds it for the observer. Programs expect
// that of open, and try again. They do not expect it of mkdir, unlink or rename, and would fail.
package observer

import (
	"path"
	"slices"
	"strings"
)

const (
	// MaxDenials is the most paths that one run reports.
	MaxDenials = 100
	// maxDenialsInFolder keeps one loop over a folder from using up all of MaxDenials.
	maxDenialsInFolder = 10
)

// tally counts the denials so far, to report each path once and to keep within the limits.
type tally struct {
	paths   map[string]bool
	folders map[string]int
}

func newTally() *tally { return &tally{paths: map[string]bool{}, folders: map[string]int{}} }

func (t *tally) full() bool { return len(t.paths) >= MaxDenials }

// admit counts a denied path, and reports whether it should be reported.
func (t *tally) admit(file string) bool {
	folder := path.Dir(file)
	if t.full() || t.paths[file] || t.folders[folder] >= maxDenialsInFolder {
		return false
	}
	t.paths[file] = true
	t.folders[folder]++
	return true
}

// optional reports whether a write is one that a program only tries in passing, such as a cache, and does its job without.
func optional(file string, argv func() []string) bool {
	for part := range strings.SplitSeq(file, "/") {
		if part == "__pycache__" || part == ".pytest_cache" || strings.HasPrefix(part, "pytest-cache-files-") {
			return true
		}
	}
	// Git takes this lock in passing for the commands below. For `git add` and `git commit` its refusal is worth a report.
	return path.Base(file) == "index.lock" && slices.Contains([]string{"status", "diff", "describe"}, gitCommand(argv()))
}

// gitCommand returns the subcommand in a git command line, such as "status".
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
