package runner

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// MarkTakeOver records, once, how a space stood when its agent came to a standstill. Worktrees that were dropped are rebuilt.
func (h *Runner) MarkTakeOver(ctx context.Context, space run.Space, userID string) error {
	if h.NoBox != nil {
		return h.Fit()
	}
	hold := *space.TakeOver
	if hold.Still {
		return nil
	}
	if _, built := h.Trees.Lookup(space.ID); !built {
		ctx, sources := fetching(ctx, forgeauth.Actor{UserID: userID}, space)
		if _, err := h.Trees.Provision(ctx, space.ID, sources); err != nil {
			return run.Invalidf("the worktrees of the space %s cannot be rebuilt: %v", space.Name, err)
		}
	}
	// A space that cannot be saved is just what a human may need to get into, so that is no error.
	hold.Before, _ = h.Trees.Save(ctx, space.ID, hold.ID, dispatchAuthor)
	h.Trees.Forget(hold.ID)
	hold.Still = true
	return h.DB.Write(ctx, func(tx *store.Tx) error {
		space, err := tx.LockSpace(ctx, space.ID)
		if err != nil || space.TakeOver == nil || space.TakeOver.ID != hold.ID || space.TakeOver.Still {
			return err
		}
		space.TakeOver = &hold
		return tx.PutSpace(ctx, space)
	})
}

// TakeOverReport saves a human's work, and words what they changed. It is empty if they changed nothing.
func (h *Runner) TakeOverReport(ctx context.Context, space run.Space) string {
	const unknown = "I took over the worktree and may have changed files. Check `git status` before you go on."
	hold := space.TakeOver
	if !hold.Still || h.NoBox != nil {
		return ""
	}
	var stat strings.Builder
	if cmp.Or(h.Checkpoint(ctx, space.ID), h.Trees.Peek(ctx, space.ID, worktree.DiffOptions{Stat: true, Since: hold.Before}, &stat)) != nil {
		return unknown
	}
	if stat.Len() == 0 {
		return ""
	}
	return fmt.Sprintf("I took over the worktree and changed these files. Read them again before you edit them.\n%s", run.Clip(stat.String(), 8<<10))
}

// Shell returns a human's shell in a space, under the same sandbox as its agents. It ends with ctx.
// With a terminal type, the caller must start it on a terminal.
func (h *Runner) Shell(ctx context.Context, space run.Space, human run.GitIdentity, terminal string) (*exec.Cmd, error) {
	if h.NoBox != nil {
		return nil, h.Fit()
	}
	folder, ok := h.Trees.Lookup(space.ID)
	if !ok {
		return nil, run.Invalidf("the space %s has no worktree: start a run there first", space.Name)
	}
	p := confine(folder, "human", false)
	p.Limits = h.Limits.Run
	if p.Terminal = terminal != ""; p.Terminal {
		p.Env = []string{"TERM=" + terminal, `PS1=(sandbox) \W \$ `}
	}
	if human.Valid() {
		p.Env = append(p.Env, git.Identity(human.Name, human.Email)...)
	}
	return h.Box.Command(ctx, p, "bash", "--norc")
}
