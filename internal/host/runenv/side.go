package runenv

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/gateway/egress"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/toolenv"
	"github.com/dispatch/dispatch/internal/platform/unixsock"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Side is a sandbox beside a space's agents. It has their network, through a proxy of its own, but no model, no tools and no git upstream.
type Side struct {
	// Policy is the sandbox's. The caller may add to it.
	Policy sandbox.Policy
	// Scratch is a folder for the caller's own files, which the sandbox does not see.
	Scratch string
	// GatewaySocket is where the proxy listens.
	GatewaySocket string

	host   *local.Host
	cancel context.CancelFunc
	server *http.Server
	proxy  *egress.Proxy
	// releaseTrees, if it is set, lets the space be parked again.
	releaseTrees func()
}

// SideSpec describes a Side.
type SideSpec struct {
	// Policy has the sandbox's folders and limits, and Cache is its folder of package caches.
	Policy sandbox.Policy
	Cache  string
	// Run says whose network rules apply. For a setup command, only its workspace is set.
	Run         run.Run
	Environment environment.Environment
	// Secrets has the values of Environment.Secrets.
	Secrets map[string]string
	// ServicesDoor, if it is set, leads to the sandbox that has the services. Otherwise the Side starts its own.
	ServicesDoor string
}

// OpenSide prepares a Side. The caller must close it once its command has ended.
func (s *Service) OpenSide(ctx context.Context, spec SideSpec) (_ *Side, err error) {
	if err := s.Host.CheckSandbox(); err != nil {
		return nil, err
	}
	lists, err := s.NetworkLists(ctx, spec.Run, spec.Environment)
	if err != nil {
		return nil, err
	}
	address, err := s.Host.Sandbox.GatewayAddress()
	if err != nil {
		return nil, err
	}

	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	side := &Side{host: s.Host, cancel: cancel, Scratch: filepath.Join(s.Host.ScratchDir(), rand.Text())}
	defer func() {
		if err != nil {
			side.Close()
		}
	}()
	sockets := filepath.Join(side.Scratch, "gateway")
	side.GatewaySocket = filepath.Join(sockets, "socket")
	if err := errors.Join(os.MkdirAll(sockets, 0o700), os.MkdirAll(spec.Cache, 0o700)); err != nil {
		return nil, fmt.Errorf("make a sandbox's folders: %w", err)
	}

	token := run.NewGatewayToken()
	if err := side.serveProxy(egress.Config{Token: token, Lists: lists, Host: s.Host.Network.Host, Permit: s.permitEgress(spec.Run)}); err != nil {
		return nil, err
	}
	if err := s.ServePorts(lifetime, sockets, spec.Environment, spec.ServicesDoor); err != nil {
		return nil, err
	}

	networkEnv, certificates, err := s.Host.Network.Sandbox(toolenv.Spec{
		GatewayURL: "http://" + address,
		Token:      token,
		Dir:        spec.Policy.Dir,
		Cache:      spec.Cache,
		Config:     sockets,
	})
	if err != nil {
		return nil, err
	}
	policy := spec.Policy
	policy.Home = cmp.Or(policy.Home, filepath.Join(side.Scratch, "home"))
	policy.Temp = cmp.Or(policy.Temp, filepath.Join(side.Scratch, "tmp"))
	policy.Gateway = address
	policy.Env = slices.Concat(policy.Env, networkEnv)
	policy.Writable = slices.Concat(policy.Writable, []string{spec.Cache})
	policy.ReadOnly = slices.Concat(policy.ReadOnly, certificates, []string{sockets})
	side.Policy = s.Equip(policy, Equipment{
		Environment:       spec.Environment,
		Secrets:           spec.Secrets,
		SocketDir:         sockets,
		ServiceDir:        filepath.Join(side.Scratch, "services"),
		ServicesElsewhere: spec.ServicesDoor != "",
	})
	return side, nil
}

// OpenInSpace prepares a Side in a space's worktrees, with the environment of one of its runs.
func (s *Service) OpenInSpace(ctx context.Context, r run.Run, policy sandbox.Policy, resolved Resolved) (*Side, error) {
	folder, built := s.Trees.Lookup(r.SpaceID)
	if !built {
		return nil, run.Invalidf("the space %s has no worktree: start a run there first", r.SpaceName)
	}
	if err := s.KeepOutOfWork(r.SpaceID, Values(resolved.Secrets, resolved.Environment.Secrets, false)); err != nil {
		return nil, err
	}
	release, err := s.Trees.Unpark(ctx, r.SpaceID)
	if err != nil {
		return nil, err
	}
	side, err := s.OpenInFolder(ctx, r, folder, policy, resolved)
	if err != nil {
		release()
		return nil, err
	}
	side.releaseTrees = release
	return side, nil
}

// OpenInFolder is OpenInSpace for any worktrees. Whatever is written there must never be saved.
func (s *Service) OpenInFolder(ctx context.Context, r run.Run, folder worktree.Space, policy sandbox.Policy, resolved Resolved) (*Side, error) {
	secrets := Values(resolved.Secrets, resolved.Environment.Secrets, false)
	policy.Limits = s.Host.Limits.For(r)
	return s.OpenSide(ctx, SideSpec{Policy: policy, Cache: folder.Cache(), Run: r, Environment: resolved.Environment, Secrets: secrets})
}

// NetworkLists returns the lists that say which hosts a run may reach: the workspace's, the agent's and the repos'.
func (s *Service) NetworkLists(ctx context.Context, r run.Run, env environment.Environment) ([]team.Network, error) {
	workspace, err := s.DB.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return nil, fmt.Errorf("read the workspace's network rules: %w", err)
	}
	if r.AgentID == "" {
		return []team.Network{workspace.Network, env.Network}, nil
	}
	agent, err := s.DB.Agent(ctx, r.WorkspaceID, r.AgentID)
	if err != nil {
		return nil, fmt.Errorf("read the agent's network rules: %w", err)
	}
	return []team.Network{workspace.Network, agent.Network, env.Network}, nil
}

// permitEgress applies a run's rule on the network to a Side, which may run code that the agent wrote. Nobody can be asked there,
// so a rule that asks refuses.
func (s *Service) permitEgress(r run.Run) func(context.Context, string) error {
	if r.AgentID == "" {
		return nil
	}
	return func(ctx context.Context, _ string) error {
		rules, err := s.DB.Rules(ctx, r.WorkspaceID, r.AgentID, r.SpaceID)
		if err != nil {
			return fmt.Errorf("read the policy's rules: %w", err)
		}
		if decision := policy.DecideClass(policy.Context{Rules: rules}, policy.NetworkEgress); decision.Effect != policy.Allow {
			return errors.New(decision.Reason())
		}
		return nil
	}
}

func (side *Side) serveProxy(config egress.Config) error {
	listener, err := unixsock.Listen(side.GatewaySocket)
	if err != nil {
		return fmt.Errorf("open a sandbox's proxy: %w", err)
	}
	side.proxy = egress.New(config)
	side.server = &http.Server{Handler: side.proxy, ReadHeaderTimeout: time.Minute}
	go side.server.Serve(listener) //nolint:errcheck // If the proxy fails, the command fails too, and its output says why.
	return nil
}

// Command returns a command that runs in the sandbox, once its services are up. It is killed when ctx ends.
func (side *Side) Command(ctx context.Context, argv ...string) (*exec.Cmd, error) {
	address, err := netip.ParseAddrPort(side.Policy.Gateway)
	if err != nil {
		return nil, err
	}
	policy := side.Policy
	policy.Surroundings.Bridges = append(slices.Clone(policy.Surroundings.Bridges), sandbox.Bridge{Port: int(address.Port()), Socket: side.GatewaySocket})
	return side.host.Sandbox.Command(ctx, policy, argv...)
}

// Close ends the proxy and the forwarded ports, and deletes the services' files.
func (side *Side) Close() {
	side.cancel()
	if side.releaseTrees != nil {
		side.releaseTrees()
	}
	if side.server != nil {
		_ = side.server.Close()
		_ = side.proxy.Close()
	}
	_ = os.RemoveAll(side.Scratch) // What is left is deleted at the server's next start.
}

// OpenForSetup prepares the Side of a setup command. That may run ahead of any request, so it gets only what the repo's own file
// gives: its plain variables, and the hosts that the owner has accepted.
func (s *Service) OpenForSetup(ctx context.Context, job worktree.Job) (*Side, error) {
	r := run.Run{Log: run.Log{WorkspaceID: job.Scope}}
	repo := environment.Repo{Root: job.Dir, Setup: job.Setup, Stranger: job.Pull}
	if err := s.addAccepted(ctx, job.Scope, job.Location, &repo); err != nil {
		return nil, err
	}
	noSecrets := func(string, bool) bool { return false }
	whole := environment.Resolve(environment.Input{Run: r, Repos: []environment.Repo{repo}, HasSecret: noSecrets})

	return s.OpenSide(ctx, SideSpec{
		Policy:      sandbox.Policy{Dir: job.Dir, Writable: []string{job.Dir}, ReadOnly: job.ReadOnly, Limits: s.Host.Limits.Run},
		Cache:       job.Cache,
		Run:         r,
		Environment: environment.Environment{Variables: whole.Variables, Network: whole.Network},
	})
}
