package spaces

import (
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree"
)

// SandboxPolicy returns what one occupant of a space can see: the worktrees, and a home and a temp folder of its own.
// An occupant is an agent, a subagent, or a person who has taken the space over.
func SandboxPolicy(folder worktree.Space, occupant string, readOnly bool) sandbox.Policy {
	policy := sandbox.Policy{
		Dir:      folder.Dir,
		ReadOnly: slices.Clone(folder.ReadOnly),
		Home:     filepath.Join(folder.Root, "home", occupant),
		Temp:     filepath.Join(folder.Root, "tmp", occupant),
	}
	trees := []string{folder.Dir}
	if len(folder.Trees) > 1 {
		// The folder that holds the trees is read-only, and each tree is mounted by itself. So a tree cannot be
		// swapped for a symbolic link, and nothing can be written beside the trees, where no save would find it.
		policy.ReadOnly = append(policy.ReadOnly, folder.Dir)
		trees = nil
		for _, tree := range folder.Trees {
			trees = append(trees, tree.Path)
		}
	}
	if readOnly {
		policy.ReadOnly = append(policy.ReadOnly, trees...)
	} else {
		policy.Writable = trees
	}
	return policy
}
