package spaces

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// MarkTakeOver records how a space's files stand at the start of a person's take-over, once its agent has come to a standstill.
// TakeOverReport later compares against that. Worktrees that were dropped are rebuilt first. A second call changes nothing.
func (m *Manager) MarkTakeOver(ctx context.Context, space run.Space, userID string) error {
	if err := m.host.CheckSandbox(); err != nil {
		return err
	}
	takeOver := *space.TakeOver
	if takeOver.Still {
		return nil
	}
	if _, built := m.trees.Lookup(space.ID); !built {
		trees, sources := m.treesFor(ctx, forgeauth.Actor{UserID: userID}, space)
		if _, err := trees.Provision(ctx, space.ID, sources); err != nil {
			return run.Invalidf("the worktrees of the space %s cannot be rebuilt: %v", space.Name, err)
		}
	}
	if err := m.trees.Visit(ctx, space.ID); err != nil {
		return run.Invalidf("the worktrees of the space %s cannot be brought back: %v", space.Name, err)
	}
	// A failed save is no error here: a space that cannot be saved is just what a person may need to get into.
	takeOver.Before, _ = m.trees.Save(ctx, space.ID, takeOver.ID, dispatchCredit)
	m.trees.Forget(takeOver.ID)
	takeOver.Still = true

	err := m.db.Write(ctx, func(tx *store.Tx) error {
		current, err := tx.LockSpace(ctx, space.ID)
		if err != nil {
			return err
		}
		if current.TakeOver == nil || current.TakeOver.ID != takeOver.ID || current.TakeOver.Still {
			return nil // The take-over has ended meanwhile, or another request has marked it.
		}
		current.TakeOver = &takeOver
		return tx.PutSpace(ctx, current)
	})
	if err != nil {
		return fmt.Errorf("record the take-over of the space %s: %w", space.Name, err)
	}
	return nil
}

// TakeOverReport saves what a person did during a take-over, and returns a message from them to the agent that lists the
// changed files. It returns "" if they changed nothing.
func (m *Manager) TakeOverReport(ctx context.Context, space run.Space) string {
	const maxStatBytes = 8 << 10
	if !space.TakeOver.Still || m.host.SandboxErr != nil {
		return ""
	}
	var stat strings.Builder
	saveErr := m.Checkpoint(ctx, space.ID)
	diffErr := m.trees.Peek(ctx, space.ID, worktree.DiffOptions{Stat: true, Since: space.TakeOver.Before}, &stat)
	if saveErr != nil || diffErr != nil {
		return "I took over the worktree and may have changed files. Check `git status` before you go on."
	}
	if stat.Len() == 0 {
		return ""
	}
	return "I took over the worktree and changed these files. Read them again before you edit them.\n" + run.Clip(stat.String(), maxStatBytes)
}

// Shell returns a command that runs a person's shell in a space, in a sandbox like that of its last run, with services of its own.
// The shell ends with ctx, and the caller must call release after that.
// terminal is the value for $TERM. If it is not empty, the caller must start the command on a terminal.
func (m *Manager) Shell(ctx context.Context, space run.Space, userID string, person run.GitIdentity, terminal string) (cmd *exec.Cmd, release func(), err error) {
	folder, built := m.trees.Lookup(space.ID)
	last, found, err := m.db.LastProvisioned(ctx, space.ID)
	if err != nil {
		return nil, nil, fmt.Errorf("find the last run of the space %s: %w", space.Name, err)
	}
	if !built || !found {
		return nil, nil, run.Invalidf("the space %s has no worktree: start a run there first", space.Name)
	}

	// The shell of a member has none of the ports and secrets that another user gave their run.
	if userID != run.Owner {
		runs.ActFor(&last, runs.Caller{UserID: userID})
	}
	last.Compaction = false
	resolved, err := m.environments.Resolve(ctx, last, folder, nil)
	if err != nil {
		return nil, nil, err
	}

	policy := SandboxPolicy(folder, "human", false)
	if terminal != "" {
		policy.Terminal = true
		policy.Env = []string{"TERM=" + terminal, `PS1=(sandbox) \W \$ `}
	}
	if person.Valid() {
		policy.Env = append(policy.Env, git.Identity(person.Name, person.Email)...)
	}
	side, err := m.environments.OpenInSpace(ctx, last, policy, resolved)
	if err != nil {
		return nil, nil, err
	}
	if cmd, err = side.Command(ctx, "bash", "--norc"); err != nil {
		side.Close()
		return nil, nil, err
	}
	return cmd, side.Close, nil
}
