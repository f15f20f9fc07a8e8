package runner

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/shim"
	"github.com/dispatch/dispatch/internal/worktree"
)

// confine is what one occupant of a space can see: the worktrees, and a home and a temp folder of its own.
func confine(space worktree.Space, occupant string, readOnly bool) sandbox.Policy {
	p := sandbox.Policy{
		Dir: space.Dir, ReadOnly: slices.Clone(space.ReadOnly),
		Home: filepath.Join(space.Root, "home", occupant), Temp: filepath.Join(space.Root, "tmp", occupant),
	}
	// Each tree is mounted by itself, so that it cannot be swapped for a link, and nothing that would go unsaved can be written beside it.
	trees := []string{space.Dir}
	if len(space.Trees) > 1 {
		p.ReadOnly, trees = append(p.ReadOnly, space.Dir), nil
		for _, tree := range space.Trees {
			trees = append(trees, tree.Path)
		}
	}
	if readOnly {
		p.ReadOnly = append(p.ReadOnly, trees...)
	} else {
		p.Writable = trees
	}
	return p
}

func (h *Runner) spawn(ctx context.Context, r run.Run, b brief) error {
	if h.NoBox != nil {
		return h.NoBox
	}
	f := h.folder(r.ID)
	process, err := h.Adapters[r.Adapter].Process(b.Launch)
	if err != nil {
		return err
	}
	for name, content := range process.Files {
		if err := os.WriteFile(filepath.Join(f.config(), name), content, 0o600); err != nil {
			return err
		}
	}
	p := b.Policy
	p.ReadOnly = slices.Concat(p.ReadOnly, process.Mounts, []string{f.config(), f.gateway()})
	p.Env = slices.Concat(environment(r), process.Env)
	command, err := h.Box.Wrap(p, process.Argv)
	if err != nil {
		return err
	}
	return shim.Start(ctx, h.Shim, f.shim(), shim.Spec{
		Command: command, GatewaySocket: f.socket(), GatewayAddress: strings.TrimPrefix(b.Launch.Gateway, "http://"),
	})
}

// environment carries the wake context and the git identity.
func environment(r run.Run) []string {
	env := append(gitEnvironment(r.Terms.Author),
		"DISPATCH_WAKE_REASON="+string(r.WakeReason), "DISPATCH_RUN_ID="+r.ID, "DISPATCH_AGENT_ID="+r.AgentID,
		"DISPATCH_WORKSPACE_ID="+r.WorkspaceID, "DISPATCH_SPACE_ID="+r.SpaceID, "DISPATCH_MESSAGE_ID="+r.MessageID,
		"DISPATCH_TICKET_ID="+r.TicketID, "DISPATCH_PIPELINE_RUN_ID="+r.PipelineRunID,
	)
	if r.Terms.CoAuthor != nil {
		env = append(env, "DISPATCH_GIT_COAUTHOR="+r.Terms.CoAuthor.Trailer())
	}
	return slices.DeleteFunc(env, func(pair string) bool { return strings.HasSuffix(pair, "_ID=") })
}

func gitEnvironment(id run.GitIdentity) []string {
	return []string{"GIT_AUTHOR_NAME=" + id.Name, "GIT_AUTHOR_EMAIL=" + id.Email, "GIT_COMMITTER_NAME=" + id.Name, "GIT_COMMITTER_EMAIL=" + id.Email}
}
