// Package runenv gives a sandbox on this host its run's environment: variables, secrets, services, forwarded ports and network.
// Package environment decides what that is. This one gathers the facts for it, and applies the result.
//
// An agent's sandbox gets its network from the run's gateway. Every other sandbox of a space is a Side (side.go): a setup command,
// a check, a person's shell, a preview, or an MCP server that holds a secret.
package runenv

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/mask"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Service works out and applies the environments of one host's runs.
type Service struct {
	Host  *local.Host
	DB    *store.Store
	Keys  *keyring.Keyring
	Trees *worktree.Manager
}

// Resolved is a run's environment, with what it followed from.
type Resolved struct {
	environment.Environment
	// Repos has an entry for each worktree, in the same order.
	Repos []environment.Repo
	// Secrets finds the values of the run's secrets.
	Secrets keyring.Secrets
}

// Resolve works out a run's environment from its space's starting commits. brought are the keys of a person who asks for
// something in a run that may have ended, and whose own keys are then gone.
func (s *Service) Resolve(ctx context.Context, r run.Run, folder worktree.Space, brought credential.Set) (resolved Resolved, err error) {
	input := environment.Input{Run: r, Host: s.Host.Limits}
	if input.Workspace, err = s.DB.Workspace(ctx, r.WorkspaceID); err != nil {
		return Resolved{}, fmt.Errorf("read the run's workspace: %w", err)
	}
	if input.Repos, err = s.repos(ctx, r, folder); err != nil {
		return Resolved{}, err
	}

	// Most runs have no secret, and are spared the queries.
	var secretsErr error
	load := sync.OnceFunc(func() { resolved.Secrets, secretsErr = s.Keys.Secrets(ctx, s.DB.Reader, r, brought) })
	input.HasSecret = func(name string, fromTeam bool) bool {
		load()
		return resolved.Secrets.Value(name, fromTeam) != ""
	}
	resolved.Environment = environment.Resolve(input)
	resolved.Repos = input.Repos

	if !r.ReadOnly() {
		resolved.Notices = append(resolved.Notices, gitHookNotices(folder)...)
	}
	if runtime.GOOS == "windows" {
		resolved.dropLocalPrograms()
	}
	return resolved, secretsErr
}

func (s *Service) repos(ctx context.Context, r run.Run, folder worktree.Space) ([]environment.Repo, error) {
	space, err := s.DB.Space(ctx, r.SpaceID)
	if err != nil {
		return nil, fmt.Errorf("read the run's space: %w", err)
	}
	var repos []environment.Repo
	for i, tree := range folder.Trees {
		pull := i < len(space.Repos) && space.Repos[i].IsPull()
		setup, err := s.Trees.RepoSetup(ctx, tree, pull)
		if err != nil {
			return nil, err
		}
		repo := environment.Repo{Name: tree.Name, Root: tree.Path, Setup: setup, Stranger: pull}
		if err := s.addAccepted(ctx, r.WorkspaceID, tree.Location, &repo); err != nil {
			return nil, err
		}
		repos = append(repos, repo)
	}
	return repos, nil
}

func (s *Service) addAccepted(ctx context.Context, workspaceID, location string, repo *environment.Repo) (err error) {
	if len(environment.Wanted(repo.Setup, s.Host.Limits.Run.Memory)) > 0 {
		repo.Accepted, err = s.Accepted(ctx, workspaceID, location)
	}
	return err
}

// Accepted returns what the owner has agreed to for a repo.
func (s *Service) Accepted(ctx context.Context, workspaceID, location string) (environment.Grants, error) {
	trust, err := s.DB.Trusted(ctx, workspaceID, location)
	return trust.Accepted, err
}

// gitHookNotices says which of the git hooks that the user's checkouts have do not run in the worktrees.
func gitHookNotices(folder worktree.Space) []string {
	var notices []string
	for _, tree := range folder.Trees {
		if tree.Git.OutsideHooks != "" {
			notices = append(notices, fmt.Sprintf("The git hooks of %s (%s) are not in the repo, so they do not run: "+
				"track them and set core.hooksPath, or have the setup command install them.", tree.Name, tree.Git.OutsideHooks))
		}
		if _, err := os.Lstat(filepath.Join(tree.Path, tree.Git.HooksPath)); err != nil {
			notices = append(notices, fmt.Sprintf("The git hooks of %s do not run, since %s is not committed: have the setup command install them, as `npm ci` does for husky.",
				tree.Name, tree.Git.HooksPath))
		}
	}
	return notices
}

// dropLocalPrograms leaves out what needs the shim's door, which Windows lacks.
func (r *Resolved) dropLocalPrograms() {
	remote := slices.DeleteFunc(slices.Clone(r.MCP), func(server environment.Server) bool { return !server.Remote() })
	if len(r.Services) > 0 || len(r.Hooks) > 0 || len(remote) < len(r.MCP) {
		r.Notices = append(r.Notices, "Services, hooks and local MCP servers do not run on Windows: run Dispatch in WSL2 to have them.")
	}
	r.Services = nil
	r.Hooks = nil
	r.MCP = remote
}

// Values returns the values of those of the named secrets that have one.
func Values(secrets keyring.Secrets, names []string, fromTeam bool) map[string]string {
	values := map[string]string{}
	for _, name := range names {
		if value := secrets.Value(name, fromTeam); value != "" {
			values[name] = value
		}
	}
	return values
}

// Equipment is what Equip adds to a sandbox.
type Equipment struct {
	Environment environment.Environment
	// Secrets has the values of Environment.Secrets.
	Secrets map[string]string
	// TeamEnv holds the pairs of the team file, which come between the repos' and the request's.
	TeamEnv []string
	// SocketDir has the sockets of ServePorts, and ServiceDir gets the services' folders.
	SocketDir, ServiceDir string
	// ServicesElsewhere is set if the services run in another sandbox, to which their ports lead.
	ServicesElsewhere bool
}

// Equip returns a policy with an environment's variables, services and ports added.
func (s *Service) Equip(policy sandbox.Policy, e Equipment) sandbox.Policy {
	builtins := environment.Builtins{Path: sandbox.SearchPath(), Home: s.Host.Sandbox.HomeInside(policy)}
	ofRepos, ofRequest := e.Environment.Pairs(builtins, e.Secrets)
	policy.UserEnv = slices.Concat(ofRepos, e.TeamEnv, ofRequest)

	policy.Ports = slices.Concat(e.Environment.Forward, servicePorts(e.Environment))
	bridged := e.Environment.Forward
	if e.ServicesElsewhere {
		bridged = policy.Ports
	} else {
		policy.Surroundings.Services = e.Environment.Services
		policy.Surroundings.ServiceDir = e.ServiceDir
		policy.Surroundings.Secrets = slices.Collect(maps.Values(e.Secrets))
	}
	if s.Host.Sandbox.OwnNetwork() {
		for _, port := range bridged {
			policy.Surroundings.Bridges = append(policy.Surroundings.Bridges, sandbox.Bridge{Port: port, Socket: portSocket(e.SocketDir, port)})
		}
	}
	return policy
}

// KeepOutOfWork has a space's saves, and its later runs, mask the secrets. It must be called before any sandbox that can write there gets them.
func (s *Service) KeepOutOfWork(spaceID string, secrets map[string]string) error {
	for name, value := range secrets {
		for _, spelling := range mask.New([]string{value}).Spellings() {
			if err := s.Trees.NoteToken(spaceID, string(spelling)); err != nil {
				return fmt.Errorf("keep the secret %s out of saved work: %w", name, err)
			}
		}
	}
	return nil
}
