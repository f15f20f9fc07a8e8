package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/gateway/mcpproxy"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/sandbox/shim/door"
	"github.com/dispatch/dispatch/internal/store"
)

// mcpConfig configures the part of the gateway that serves a run's MCP servers. Events are stored for as long as lifetime lasts.
func (rn *Runner) mcpConfig(lifetime context.Context, r run.Run, b brief, g *runGateway) mcpproxy.Config {
	config := mcpproxy.Config{
		Guard:   g.guard,
		Secrets: g.masker,
		Tape:    g.tape,
		Failed: func(notice string) {
			if err := runs.RecordNotice(lifetime, rn.db, r.ID, notice); err != nil {
				slog.Warn("the failure of an MCP server could not be recorded", "run", r.ID, "error", err)
			}
		},
		Called: func(event run.Event) {
			if err := rn.db.Write(lifetime, func(tx *store.Tx) error { return tx.Append(lifetime, r.ID, event) }); err != nil {
				slog.Warn("a call to an MCP server could not be recorded", "run", r.ID, "error", err)
			}
		},
	}
	for _, server := range b.Environment.MCP {
		secrets := runenv.Values(g.secrets, server.Secrets, server.FromTeam)
		config.Servers = append(config.Servers, mcpproxy.Server{
			Name:    server.Name,
			Outside: !server.BesideAgent(),
			Open: func(ctx context.Context) (mcpproxy.Connection, error) {
				switch {
				case server.Remote():
					return mcpproxy.Remote(server.Expanded(environment.Builtins{}, secrets), rn.host.Network.Host, b.Network)
				case server.BesideAgent():
					return rn.startBesideAgent(ctx, r, b, server)
				default:
					return rn.startApart(ctx, r, b, server, secrets)
				}
			},
		})
	}
	return config
}

// startBesideAgent starts an MCP server in the agent's own sandbox, where it has the same files and services.
func (rn *Runner) startBesideAgent(ctx context.Context, r run.Run, b brief, server environment.Server) (mcpproxy.Connection, error) {
	root := cmp.Or(server.Root, b.Launch.Dir)
	expanded := server.Expanded(environment.Builtins{Path: sandbox.SearchPath(), Home: b.Launch.Home, Root: root}, nil)
	program := door.Program{Argv: append([]string{expanded.Command}, expanded.Args...), Env: serverEnv(expanded, root), Dir: root}
	process, err := door.Start(ctx, rn.folderOf(r.ID).door(), program)
	if err != nil {
		return mcpproxy.Connection{}, err
	}
	context.AfterFunc(ctx, process.Kill)
	return mcpproxy.Local(process, func(stdout, stderr io.Writer) error {
		status, err := process.Wait(stdout, stderr)
		return cmp.Or(err, fmt.Errorf("it exited with status %d", status))
	}), nil
}

// startApart starts an MCP server that holds secrets, in a sandbox of its own. That shares no writable folder with the agent,
// so the agent can neither read the secrets nor change the code that has them. It starts in a copy of the repo's starting commit.
func (rn *Runner) startApart(ctx context.Context, r run.Run, b brief, server environment.Server, secrets map[string]string) (mcpproxy.Connection, error) {
	spec, err := rn.apartSpec(ctx, r, b, server)
	if err != nil {
		return mcpproxy.Connection{}, err
	}
	side, err := rn.environments.OpenSide(ctx, spec)
	if err != nil {
		return mcpproxy.Connection{}, err
	}
	root := spec.Policy.Dir
	expanded := server.Expanded(environment.Builtins{Path: sandbox.SearchPath(), Home: spec.Policy.Home, Root: root}, secrets)
	side.Policy.UserEnv = serverEnv(expanded, root)

	cmd, stdin, err := prepareServer(ctx, side, append([]string{expanded.Command}, expanded.Args...))
	if err != nil {
		side.Close()
		return mcpproxy.Connection{}, err
	}
	return mcpproxy.Local(stdin, func(stdout, stderr io.Writer) error {
		defer side.Close()
		cmd.Stdout, cmd.Stderr = stdout, stderr
		return cmd.Run()
	}), nil
}

// apartSpec describes the sandbox of an MCP server that holds secrets. It reaches the run's hosts, forwarded ports and services.
func (rn *Runner) apartSpec(ctx context.Context, r run.Run, b brief, server environment.Server) (runenv.SideSpec, error) {
	folder, _ := rn.trees.Lookup(r.SpaceID)
	space, err := rn.db.Space(ctx, r.SpaceID)
	if err != nil {
		return runenv.SideSpec{}, fmt.Errorf("read the run's space: %w", err)
	}

	// Each user has folders of their own, since a server may write their secrets down.
	own := filepath.Join(rn.trees.Root(r.SpaceID), "mcp", server.Name+"-"+run.ShortID(run.DerivedID(r.ActingUserID)))
	policy := sandbox.Policy{Home: filepath.Join(own, "home"), Limits: rn.host.Limits.For(r)}
	policy.Dir = policy.Home
	for i, tree := range folder.Trees {
		if tree.Name != server.Tree {
			continue
		}
		if policy.Dir, err = rn.trees.PristineCopy(ctx, folder, tree, i < len(space.Repos) && space.Repos[i].IsPull()); err != nil {
			return runenv.SideSpec{}, err
		}
		policy.ReadOnly = []string{policy.Dir}
	}

	env := b.Environment
	return runenv.SideSpec{
		Policy:       policy,
		Cache:        filepath.Join(own, "cache"),
		Run:          r,
		Environment:  environment.Environment{Network: env.Network, Forward: env.Forward, Services: env.Services},
		ServicesDoor: rn.folderOf(serviceOwner(r)).door(),
	}, nil
}

// prepareServer returns a server's command, which has yet to be started, and its standard input.
// The shell looks the program up on the PATH of the server's own environment.
func prepareServer(ctx context.Context, side *runenv.Side, argv []string) (*exec.Cmd, io.WriteCloser, error) {
	cmd, err := side.Command(ctx, append([]string{proc.Shell, "-c", `exec "$@"`, "sh"}, argv...)...)
	if err != nil {
		return nil, nil, err
	}
	stdin, err := cmd.StdinPipe()
	return cmd, stdin, err
}

func serverEnv(server team.MCPServer, root string) []string {
	env := []string{"CLAUDE_PROJECT_DIR=" + root}
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		env = append(env, name+"="+server.Env[name])
	}
	return env
}
