package runner

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// snapshotAuthor signs the commits that hold a space's uncommitted work around a take-over.
var snapshotAuthor = run.GitIdentity{Name: "Dispatch", Email: "dispatch@agents.control-center.local"}

// MarkTakeOver records, once, how a space stood when its agent came to a standstill.
func (h *Runner) MarkTakeOver(ctx context.Context, space run.Space) error {
	if h.NoBox != nil {
		return h.Fit()
	}
	hold := *space.TakeOver
	if hold.Still {
		return nil
	}
	// A space that cannot be saved is just what a human may need to get into, so that is no error.
	hold.Before, _ = h.Trees.Save(ctx, space.ID, hold.ID, snapshotAuthor)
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
	id := run.DerivedID(hold.ID, "after")
	var stat strings.Builder
	if _, _, err := h.save(ctx, space.ID, id, snapshotAuthor, true); err != nil {
		return unknown
	}
	if _, built := h.Trees.Lookup(space.ID); built && h.Trees.Diff(ctx, id, worktree.DiffOptions{Stat: true, Since: hold.Before}, &stat) != nil {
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
	if p.Terminal = terminal != ""; p.Terminal {
		p.Env = []string{"TERM=" + terminal, `PS1=(sandbox) \W \$ `}
	}
	if human.Valid() {
		p.Env = append(p.Env, gitEnvironment(human)...)
	}
	return h.Box.Command(ctx, p, "bash", "--norc")
}
