package journal

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Denial is a write that a read-only mount of the sandbox refused. A run reports each path once.
type Denial struct {
	// Call is the system call, such as "openat".
	Call string `json:"call"`
	// Path is absolute, with links resolved. The agent chose it, so it may hold any text.
	Path string `json:"path"`
	// Last is true if the run has reached its limit of denials, so that no more are reported.
	Last bool `json:"last,omitempty"`
}

// Explain describes the denial for the user, and names the setting that would allow the write. readOnlyTrees are the paths,
// with symlinks resolved, of the worktrees that the run's mode made read-only.
func (d Denial) Explain(readOnlyTrees []string) string {
	why := "it is outside the worktrees. If it belongs to a repo, add that repo to the space; otherwise only `--sandbox off` allows it"
	if slices.ContainsFunc(readOnlyTrees, func(tree string) bool { return strings.HasPrefix(d.Path+"/", path.Clean(tree)+"/") }) {
		why = "the worktree is read-only in this mode. `--mode chat` allows it"
	}
	text := fmt.Sprintf("The sandbox refused a write to %q (%s): %s.", d.Path, d.Call, why)
	if d.Last {
		text += " Further refused writes of this run are not reported."
	}
	return text
}
