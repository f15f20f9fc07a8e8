// Package environment decides what a run's sandbox gets: variables, secrets, services, forwarded ports, hosts, MCP servers,
// limits, and its repos' own set-up for agents. It does no I/O, and holds no secret's value.
//
// One rule decides what a repo gets of what it asks for. Whatever runs inside the sandbox is on, since the agent could run it
// anyway. Whatever widens the sandbox is a Grant, and is on only once the owner has accepted it. The request wins over
// the team file, and that over the repo.
package environment

import (
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/teamfile"
)

// maxNotices is how many notices a run gets.
const maxNotices = 50

// Repo is one worktree, with its set-up.
type Repo struct {
	Name, Root string
	Setup      agentsetup.Setup
	// Accepted is what the owner has agreed to for this repo.
	Accepted Grants
	// Stranger is set if anybody may have written the worktree's code, as with a pull request. That code gets no secret and no port
	// of the host, even if the owner has accepted those for the repo.
	Stranger bool
}

// Input is all that an Environment follows from.
type Input struct {
	Run       run.Run
	Workspace team.Workspace
	Repos     []Repo
	Host      run.HostLimits
	// HasSecret reports whether the run can get the value of a secret. fromTeam says that the team file asks for it.
	HasSecret func(name string, fromTeam bool) bool
}

// Variable is an environment variable whose value may still refer to secrets and builtins.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Root is the worktree of the repo that sets it. It is empty for a variable of the request.
	Root string `json:"root,omitempty"`
}

// Server is an MCP server of a run. Its texts may still refer to secrets and builtins.
type Server struct {
	Name string `json:"name"`
	team.MCPServer
	// Tree names the worktree in which a local server starts, and Root is its path.
	Tree string `json:"tree,omitempty"`
	Root string `json:"root,omitempty"`
	// Secrets names the secrets that it holds.
	Secrets []string `json:"secrets,omitempty"`
	// FromTeam is set if the team file defines it.
	FromTeam bool `json:"fromTeam,omitempty"`
}

// BesideAgent reports whether the server runs in the agent's own sandbox. One that holds a secret gets a sandbox of its own.
func (s Server) BesideAgent() bool { return !s.Remote() && len(s.Secrets) == 0 }

// Expanded returns the server's definition with all its references filled in.
func (s Server) Expanded(builtins Builtins, secrets map[string]string) team.MCPServer {
	expanded := mapServer(s.MCPServer, func(text string, bare bool) string { return expand(text, bare, builtins, secrets) })
	if s.IsShellLine() {
		for _, name := range s.Secrets {
			expanded.Env[name] = secrets[name]
		}
		expanded.Command = "bash"
		expanded.Args = []string{"-c", s.Command}
	}
	return expanded
}

// Environment is what one run gets. It is stored with the record of the run's launch. Its paths are absolute.
type Environment struct {
	Variables []Variable `json:"variables,omitempty"`
	// Secrets names the secrets that the variables refer to, and that the agent can therefore read.
	Secrets  []string      `json:"secrets,omitempty"`
	Services []run.Service `json:"services,omitempty"`
	Forward  []int         `json:"forward,omitempty"`
	Network  team.Network  `json:"network,omitzero"`
	MCP      []Server      `json:"mcp,omitempty"`

	Rules     []policy.RepoRule     `json:"rules,omitempty"`
	Hooks     []agentsetup.Hook     `json:"hooks,omitempty"`
	Skills    []agentsetup.Skill    `json:"skills,omitempty"`
	Commands  []agentsetup.Skill    `json:"commands,omitempty"`
	Subagents []agentsetup.Subagent `json:"subagents,omitempty"`

	// Limits has those of the repos that apply. Each is zero where the run keeps its own.
	Limits teamfile.RepoLimits `json:"limits,omitzero"`
	// Notices say what the run goes without, and why.
	Notices []string `json:"notices,omitempty"`
}

// Pairs returns the variables as NAME=VALUE: first those of the repos, and then those of the request.
// It leaves out a variable whose secret has no value.
func (e Environment) Pairs(builtins Builtins, secrets map[string]string) (ofRepos, ofRequest []string) {
	for _, variable := range e.Variables {
		missing := func(name string) bool { return secrets[name] == "" }
		if slices.ContainsFunc(secretsIn(variable.Value, true, nil), missing) {
			continue
		}
		builtins.Root = variable.Root
		pair := variable.Name + "=" + expand(variable.Value, true, builtins, secrets)
		if variable.Root == "" {
			ofRequest = append(ofRequest, pair)
		} else {
			ofRepos = append(ofRepos, pair)
		}
	}
	return ofRepos, ofRequest
}

// Invoked returns the command or the skill that a message invokes, as in "/deploy staging", and the message's arguments.
func (e Environment) Invoked(message string) (invoked agentsetup.Skill, arguments string, found bool) {
	name, arguments, isCommand := directive.Command(message)
	if !isCommand {
		return agentsetup.Skill{}, "", false
	}
	all := slices.Concat(e.Skills, e.Commands)
	i := slices.IndexFunc(all, func(s agentsetup.Skill) bool { return s.Name == name })
	if i < 0 {
		// A command in a subfolder also answers to its own name alone.
		i = slices.IndexFunc(all, func(s agentsetup.Skill) bool { return strings.HasSuffix(s.Name, ":"+name) })
	}
	if i < 0 {
		return agentsetup.Skill{}, "", false
	}
	return all[i], arguments, true
}

// Offered returns the skills and the commands that the agent may use by itself.
func (e Environment) Offered() []agentsetup.Skill {
	return slices.DeleteFunc(slices.Concat(e.Skills, e.Commands), func(s agentsetup.Skill) bool { return s.Manual })
}
