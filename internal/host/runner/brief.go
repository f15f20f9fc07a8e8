package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/host/models"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/atomicfile"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree"
)

// brief records all that an agent was started with. It is written to the run's folder once, before the start. A later server
// reads it back, so the journal is always replayed against the very same launch, whatever has changed in the database since.
type brief struct {
	Launch adapter.Launch `json:"launch"`
	// Opening is the agent's first message.
	Opening adapter.Message `json:"opening"`
	// Session is the agent's session as it will stand once the agent has read the opening.
	Session run.Session `json:"session"`
	// SteersMidTurn is set if the agent takes a new message while it is in the middle of a turn.
	SteersMidTurn bool           `json:"steersMidTurn"`
	Policy        sandbox.Policy `json:"policy"`
	// Sandboxed is false if the server was told to run agents without a sandbox.
	Sandboxed bool `json:"sandboxed"`
	// Trees names the worktrees.
	Trees []string `json:"trees"`
	// Cache is the folder of the agent's package caches.
	Cache string `json:"cache"`
	// Objects are the folders of the mirrors from which the worktrees borrow git objects.
	Objects []string `json:"objects"`
	// Environment is what the sandbox gets from the request and the repos. It holds no secret's value.
	Environment environment.Environment `json:"environment,omitzero"`
	// Task is the task as the user wrote it, if a hook is to read that.
	Task string `json:"task,omitempty"`
	// Network holds the workspace's, the agent's and the repos' rules on which hosts may be reached.
	Network []team.Network `json:"network"`
	// OwnCache is set if Cache belongs to the space alone. It is false in a brief of data format 1, whose Cache is the whole workspace's.
	OwnCache bool `json:"ownCache"`
}

// policyContext tells the policy where the agent works, so that it can judge the paths in a tool call.
func (b brief) policyContext() policy.Context {
	return policy.Context{
		RepoRules: b.Environment.Rules,
		ReadOnly:  b.Launch.ReadOnly,
		Dir:       b.Launch.Dir,
		Roots:     b.Launch.Roots,
		Home:      b.Launch.Home,
		Scratch:   []string{b.Launch.Home, b.Policy.Temp, b.Cache},
	}
}

// loadOrCreateBrief returns the brief in a run's folder, and writes a new one if there is none and the agent has not been started.
func (rn *Runner) loadOrCreateBrief(ctx context.Context, r run.Run, plan models.Plan, started bool) (brief, error) {
	b, err := readBrief(rn.folderOf(r.ID))
	switch {
	case started && err != nil:
		return brief{}, run.Failf(run.ProcessLost, "The record of the agent's launch cannot be read: %v", err)
	case started:
		return b, nil
	case err == nil && b.OwnCache:
		// An earlier attempt wrote the brief, and did not get as far as the start.
		// One of data format 1 is not reused, since no new agent may get the shared cache.
		return b, nil
	}
	return rn.createBrief(ctx, r, plan)
}

func readBrief(folder runFolder) (brief, error) {
	data, err := os.ReadFile(folder.brief())
	if err != nil {
		return brief{}, err
	}
	var b brief
	err = json.Unmarshal(data, &b)
	return b, err
}

// createBrief works out how a run's agent is to be started, and writes that to the run's folder.
func (rn *Runner) createBrief(ctx context.Context, r run.Run, plan models.Plan) (brief, error) {
	if rn.host.SandboxErr != nil {
		return brief{}, launchFailure(ctx, rn.host.SandboxErr)
	}
	space, built := rn.trees.Lookup(r.SpaceID)
	if !built {
		return brief{}, launchFailure(ctx, errors.New("its worktree is gone"))
	}
	alias, err := rn.aliasOf(ctx, r, space)
	if err != nil {
		return brief{}, err
	}
	b := rn.newBrief(r, space, alias)
	space = seenThrough(alias, space)
	resolved, err := rn.environments.Resolve(ctx, r, space, nil)
	if err != nil {
		return brief{}, err
	}
	if err := rn.confineReplay(ctx, r, &resolved.Environment); err != nil {
		return brief{}, err
	}
	rn.addEnvironment(r, resolved.Environment, &b)
	own := plan.Targets[0]
	b.Launch.Subscription = own.Upstream.Subscription
	b.Launch.Traits = own.Entry.Traits
	b.Launch.ContextTokens = plan.ContextTokens
	b.Launch.StandardAPI = plan.UsesCloud()
	if err := rn.addPrompt(ctx, r, space, resolved.Repos, &b); err != nil {
		return brief{}, err
	}
	if err := rn.addGateway(r, &b); err != nil {
		return brief{}, launchFailure(ctx, err)
	}
	if err := writeBrief(rn.folderOf(r.ID), b); err != nil {
		return brief{}, launchFailure(ctx, err)
	}
	return b, nil
}

// newBrief returns the part of a brief that says where the agent works, and what it may touch.
func (rn *Runner) newBrief(r run.Run, space worktree.Space, alias sandbox.Alias) brief {
	b := brief{
		Policy:    spaces.SandboxPolicy(space, r.Occupant(), r.ReadOnly()),
		Sandboxed: rn.host.Sandbox.Enabled(),
		Cache:     space.Cache(),
		OwnCache:  true,
		Objects:   space.ReadOnly,
	}
	b.Policy.Alias = alias
	space = seenThrough(alias, space)
	b.Launch = adapter.Launch{
		RunID:       r.ID,
		Dir:         space.Dir,
		Home:        rn.host.Sandbox.HomeInside(b.Policy),
		ConfigDir:   rn.folderOf(r.ID).config(),
		Model:       r.Model.Plain(),
		Command:     r.Command,
		ServerTools: r.ServerTools(),
		ReadOnly:    r.ReadOnly(),
		// Without a sandbox, nothing would keep a read-only run's shell from writing.
		NoShell: r.ReadOnly() && !b.Sandboxed,
	}
	for _, tree := range space.Trees {
		b.Trees = append(b.Trees, tree.Name)
		b.Launch.Roots = append(b.Launch.Roots, tree.Path)
	}
	if len(space.Trees) == 0 {
		b.Launch.Roots = []string{space.Dir}
	}
	return b
}

// addEnvironment gives a brief its environment, and tells the agent of the parts that it needs to know.
func (rn *Runner) addEnvironment(r run.Run, env environment.Environment, b *brief) {
	b.Environment = env
	for _, server := range env.MCP {
		b.Launch.MCPServers = append(b.Launch.MCPServers, server.Name)
	}

	b.Launch.Setup.Rules = env.Rules
	if acpagent.IsClaudeCode(r.Choice) {
		b.Launch.Setup.Hooks = env.Hooks
		b.Launch.Setup.Skills = env.Offered()
		b.Launch.Setup.Subagents = env.Subagents
	}

	b.Launch.Readable = []string{b.Policy.Alias.Inside(rn.attachmentsDir(r))}
	if len(env.Services) > 0 {
		b.Launch.Readable = append(b.Launch.Readable, b.Policy.Alias.Inside(sandbox.ServiceLogs(rn.serviceDir(r))))
	}
}

// serviceOwner returns the id of the run in whose sandbox a run's services are. A subagent uses those of its topmost ancestor.
func serviceOwner(r run.Run) string {
	if r.Subagent() {
		return r.Terms.Ancestors[0]
	}
	return r.ID
}

func (rn *Runner) serviceDir(r run.Run) string {
	return runenv.ServiceDir(rn.trees.Root(r.SpaceID), serviceOwner(r))
}

// addGateway completes a brief with the address and the token of the run's gateway, and has the adapter check the finished launch.
func (rn *Runner) addGateway(r run.Run, b *brief) error {
	address, err := rn.host.Sandbox.GatewayAddress()
	if err != nil {
		return fmt.Errorf("choose an address for the gateway: %w", err)
	}
	b.Launch.Gateway = "http://" + address
	b.Launch.Token = run.NewGatewayToken()
	process, err := rn.adapters[r.Adapter].Process(b.Launch)
	if err != nil {
		return err
	}
	b.SteersMidTurn = process.SteersMidTurn
	return nil
}

// writeBrief makes the folders that a launch needs, and then stores the brief.
func writeBrief(folder runFolder, b brief) error {
	for _, dir := range append([]string{folder.shim(), folder.config(), folder.gateway(), b.Cache}, b.Launch.Readable...) {
		if err := os.MkdirAll(b.Policy.Alias.OnHost(dir), 0o700); err != nil {
			return fmt.Errorf("make the run's folders: %w", err)
		}
	}
	data, err := json.Marshal(b)
	if err != nil {
		return fmt.Errorf("encode the record of the launch: %w", err)
	}
	if err := atomicfile.Write(folder.brief(), data, atomicfile.Options{}); err != nil {
		return fmt.Errorf("write the record of the launch: %w", err)
	}
	return nil
}
