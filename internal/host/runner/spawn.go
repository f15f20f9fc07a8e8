package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/host/toolenv"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/store"
)

// spawn starts a run's agent in the sandbox, under a shim of its own.
// Its errors are quoted to the user, after "The agent could not be launched".
func (rn *Runner) spawn(ctx context.Context, r run.Run, b brief, found keyring.Secrets) error {
	if rn.host.SandboxErr != nil {
		return rn.host.SandboxErr
	}
	folder := rn.folderOf(r.ID)
	process, err := rn.adapters[r.Adapter].Process(b.Launch)
	if err != nil {
		return err
	}
	gitClient := gitgate.Client{
		GatewayURL: b.Launch.Gateway,
		Token:      b.Launch.Token,
		Work:       filepath.Dir(b.Launch.Roots[0]),
		ConfigDir:  folder.config(),
	}
	gitEnv, gitFiles := gitgate.Env(gitClient, gitRepos(r, b)...)
	if err := writeFiles(folder.config(), gitFiles); err != nil {
		return fmt.Errorf("write git's configuration: %w", err)
	}
	if err := writeFiles(folder.config(), process.Files); err != nil {
		return fmt.Errorf("write the agent's configuration: %w", err)
	}
	networkEnv, certificates, err := rn.host.Network.Sandbox(toolenv.Spec{
		GatewayURL: b.Launch.Gateway,
		Token:      b.Launch.Token,
		Dir:        b.Policy.Dir,
		Cache:      b.Cache,
		Config:     folder.config(),
	})
	if err != nil {
		return err
	}
	workspaceEnv, secrets, err := rn.workspaceEnv(ctx, r, b.Launch.Dir)
	if err != nil {
		return err
	}
	githubToken, err := rn.githubToken(ctx, r)
	if err != nil {
		return err
	}

	policy := b.Policy
	policy.Limits = rn.host.Limits.For(r)
	policy.Writable = slices.Concat(policy.Writable, []string{b.Cache})
	policy.ReadOnly = slices.Concat(policy.ReadOnly, process.Mounts, certificates, []string{folder.config(), folder.gateway()})
	for _, dir := range b.Launch.Readable {
		dir = policy.Alias.OnHost(dir)
		// The sandbox that has the services mounts their logs itself, for its shim to write.
		if r.Subagent() || dir != sandbox.ServiceLogs(rn.serviceDir(r)) {
			policy.ReadOnly = append(policy.ReadOnly, dir)
		}
	}
	own := slices.Concat(gitEnv, runEnv(r), process.Env)
	policy.Env = slices.Concat(workspaceEnv, networkEnv, own)
	policy.Gateway = strings.TrimPrefix(b.Launch.Gateway, "http://")
	if githubToken != "" {
		policy.Env = append(policy.Env, "GH_TOKEN="+githubToken)
		secrets = append(secrets, githubToken)
	}
	values := runenv.Values(found, b.Environment.Secrets, false)
	if err := rn.environments.KeepOutOfWork(r.SpaceID, values); err != nil {
		return err
	}
	secrets = slices.AppendSeq(secrets, maps.Values(values))
	policy = rn.environments.Equip(policy, runenv.Equipment{
		Environment:       b.Environment,
		Secrets:           values,
		TeamEnv:           sandbox.Without(workspaceEnv, networkEnv),
		SocketDir:         folder.gateway(),
		ServiceDir:        rn.serviceDir(r),
		ServicesElsewhere: r.Subagent(),
	})
	// No variable of a user or a repo replaces one that the agent itself needs.
	policy.UserEnv = sandbox.Without(policy.UserEnv, own)
	policy.Surroundings.Secrets = secrets

	command, err := rn.host.Sandbox.Wrap(policy, process.Argv)
	if err != nil {
		return err
	}
	spec := shim.Spec{Command: command, GatewaySocket: folder.socket(), Secrets: secrets, Unobserved: !rn.observeWrites}
	if spec.Fingerprints, err = rn.trees.Fingerprints(r.SpaceID); err != nil {
		return err
	}
	rn.host.ApplyTotalLimits(&spec)
	return shim.Start(ctx, rn.host.Shim, folder.shim(), spec)
}

// writeFiles writes files, given by their paths from dir.
func writeFiles(dir string, files map[string][]byte) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// githubToken returns the read-only token that a run's agent gets as GH_TOKEN, or "" if it gets none.
// An agent can do its work without one, so an outage of GitHub is only noted in the run's log.
func (rn *Runner) githubToken(ctx context.Context, r run.Run) (string, error) {
	if r.OnlyReplays() {
		return "", nil
	}
	token, err := rn.forge.ReadToken(ctx, r)
	if token == "" {
		if err != nil {
			note := run.Debug(run.CodeGuard, "the agent starts without GH_TOKEN: %v", err)
			_ = rn.db.Write(ctx, func(tx *store.Tx) error { return tx.Append(ctx, r.ID, note) })
		}
		return "", nil
	}
	if err := rn.trees.NoteToken(r.SpaceID, token); err != nil {
		return "", fmt.Errorf("keep GH_TOKEN out of saved work: %w", err)
	}
	return token, nil
}

// workspaceEnv returns the variables that a run's workspace sets for its adapter, and the secrets among their values,
// which the shim masks in the agent's output. workDir is the agent's working directory.
func (rn *Runner) workspaceEnv(ctx context.Context, r run.Run, workDir string) (env, secrets []string, err error) {
	workspace, err := rn.db.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return nil, nil, fmt.Errorf("read the run's workspace: %w", err)
	}
	env, secrets, err = rn.keys.Environment(r.Adapter, workspace.Adapters[r.Adapter])
	if err != nil {
		return nil, nil, err
	}
	// A value that is part of the worktree's path, such as $HOME, is no secret.
	// Masking it would also garble the paths in tool calls, which the policy must see whole.
	secrets = slices.DeleteFunc(secrets, func(secret string) bool { return strings.Contains(workDir, secret) })
	return env, secrets, nil
}

// runEnv returns the variables that give an agent its git identity, and tell it which run it is and why it was started.
func runEnv(r run.Run) []string {
	env := git.Identity(r.Terms.Author.Name, r.Terms.Author.Email)
	env = append(env,
		"DISPATCH_WAKE_REASON="+string(r.WakeReason),
		"DISPATCH_RUN_ID="+r.ID,
		"DISPATCH_AGENT_ID="+r.AgentID,
		"DISPATCH_WORKSPACE_ID="+r.WorkspaceID,
		"DISPATCH_SPACE_ID="+r.SpaceID,
		"DISPATCH_MESSAGE_ID="+r.MessageID,
		"DISPATCH_TICKET_ID="+r.TicketID,
		"DISPATCH_PIPELINE_RUN_ID="+r.PipelineRunID,
	)
	if r.Terms.CoAuthor != nil {
		env = append(env, "DISPATCH_GIT_COAUTHOR="+r.Terms.CoAuthor.Trailer())
	}
	// An id that the run does not have is left unset.
	return slices.DeleteFunc(env, func(pair string) bool { return strings.HasSuffix(pair, "_ID=") })
}
