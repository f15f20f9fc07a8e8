package shim

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

const (
	maxDenials = 100
	// maxDenialsInFolder keeps one `rm *` from using up a run's share.
	maxDenialsInFolder = 10
)

// Denial is a write that a read-only mount of the sandbox refused. A run reports each path once.
type Denial struct {
	// Call is the system call, such as "openat".
	Call string `json:"call"`
	// Path is absolute, with links resolved. The agent chose it, so it may hold any text.
	Path string `json:"path"`
	// Last means that the run has reached its limit, and reports no more.
	Last bool `json:"last,omitempty"`
}

// Explain words the denial, with the setting that would allow the write. It takes the paths, without links, of the
// worktrees that the run's mode made read-only.
func (d Denial) Explain(readOnlyTrees []string) string {
	why := "it is outside the worktrees. If it belongs to a repo, add that repo to the space; otherwise only `--sandbox off` allows it"
	if slices.ContainsFunc(readOnlyTrees, func(tree string) bool { return strings.HasPrefix(d.Path+"/", path.Clean(tree)+"/") }) {
		why = "the worktree is read-only in this mode. `--mode chat` allows it"
	}
	text := fmt.Sprintf("The sandbox refused a write to %q (%s): %s.", d.Path, d.Call, why)
	if d.Last {
		text += fmt.Sprintf(" That makes %d; further refused writes of this run are not reported.", maxDenials)
	}
	return text
}

// tally decides which denials are news.
type tally struct {
	paths   map[string]bool
	folders map[string]int
}

func newTally() *tally { return &tally{paths: map[string]bool{}, folders: map[string]int{}} }

func (t *tally) full() bool { return len(t.paths) >= maxDenials }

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
