package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/store"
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
	gitEnv, files := gitgate.Env(gitgate.Client{
		GatewayURL: b.Launch.Gateway, Token: b.Launch.Token, Work: filepath.Dir(b.Launch.Roots[0]), ConfigDir: f.config(),
	}, gitRepos(r, b)...)
	for _, set := range []map[string][]byte{files, process.Files} {
		for name, content := range set {
			if err := os.WriteFile(filepath.Join(f.config(), name), content, 0o600); err != nil {
				return err
			}
		}
	}
	networkEnv, certificates := h.Network.Sandbox(b.Launch.Gateway, b.Launch.Token, b.Cache)
	ownEnv, secrets, err := h.settingsEnvironment(ctx, r, b.Launch.Dir)
	if err != nil {
		return err
	}
	p := b.Policy
	p.Limits = h.Limits.For(r)
	p.Writable = slices.Concat(p.Writable, []string{b.Cache})
	p.ReadOnly = slices.Concat(p.ReadOnly, process.Mounts, certificates, []string{f.config(), f.gateway()})
	p.Env = slices.Concat(ownEnv, networkEnv, gitEnv, environment(r), process.Env)
	p.Gateway = strings.TrimPrefix(b.Launch.Gateway, "http://")
	spec := shim.Spec{GatewaySocket: f.socket(), Secrets: secrets, Unobserved: h.Unobserved}
	h.countInTotal(&spec)
	// An agent can do its work without the token, so GitHub's being away does not stop it.
	if token, err := h.Forge.ReadToken(ctx, r); token != "" {
		if err := h.Trees.NoteToken(r.SpaceID, token); err != nil {
			return fmt.Errorf("keep GH_TOKEN out of saved work: %w", err)
		}
		p.Env = append(p.Env, "GH_TOKEN="+token)
		spec.Secrets = append(spec.Secrets, token)
	} else if err != nil {
		note := run.Debug(run.CodeGuard, "the agent starts without GH_TOKEN: %v", err)
		_ = h.DB.Write(ctx, func(tx *store.Tx) error { return tx.Append(ctx, r.ID, note) })
	}
	if spec.Command, err = h.Box.Wrap(p, process.Argv); err != nil {
		return err
	}
	return shim.Start(ctx, h.Shim, f.shim(), spec)
}

// environment carries the wake context and the git identity.
func environment(r run.Run) []string {
	env := append(git.Identity(r.Terms.Author.Name, r.Terms.Author.Email),
		"DISPATCH_WAKE_REASON="+string(r.WakeReason), "DISPATCH_RUN_ID="+r.ID, "DISPATCH_AGENT_ID="+r.AgentID,
		"DISPATCH_WORKSPACE_ID="+r.WorkspaceID, "DISPATCH_SPACE_ID="+r.SpaceID, "DISPATCH_MESSAGE_ID="+r.MessageID,
		"DISPATCH_TICKET_ID="+r.TicketID, "DISPATCH_PIPELINE_RUN_ID="+r.PipelineRunID,
	)
	if r.Terms.CoAuthor != nil {
		env = append(env, "DISPATCH_GIT_COAUTHOR="+r.Terms.CoAuthor.Trailer())
	}
	return slices.DeleteFunc(env, func(pair string) bool { return strings.HasSuffix(pair, "_ID=") })
}
