package environment

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/hook"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/teamfile"
)

// resolver is the state of one Resolve.
type resolver struct {
	Input
	Environment
}

// Resolve works out a run's environment.
func Resolve(in Input) Environment {
	r := &resolver{Input: in}
	if in.Run.Compaction {
		return Environment{}
	}
	r.Forward = slices.Compact(slices.Sorted(slices.Values(in.Run.Terms.Environment.Forward)))
	r.addTeamServers()
	for _, repo := range in.Repos {
		r.reportUnaccepted(repo)
		r.addNetwork(repo)
		r.addVariables(repo)
		r.addServices(repo)
		r.addRepoServers(repo)
		r.addLimits(repo)
		r.addAgentSetup(repo)
	}
	r.addRequestVariables()

	if extra := len(r.Notices) - maxNotices; extra > 0 {
		r.Notices = append(r.Notices[:maxNotices], fmt.Sprintf("There are %d more such notices.", extra))
	}
	return r.Environment
}

func (r *resolver) notice(repo Repo, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if len(r.Repos) > 1 && repo.Name != "" {
		text = repo.Name + ": " + text
	}
	if text = run.Headline(text, 600); !slices.Contains(r.Notices, text) {
		r.Notices = append(r.Notices, text)
	}
}

// exposesHost reports whether a grant would give the worktree's code something that must not reach a stranger's.
func exposesHost(g Grant) bool {
	return g.Kind == GrantSecret || g.Kind == GrantForward || g.Kind == GrantCarry
}

func (repo Repo) allows(g Grant) bool {
	withheld := repo.Stranger && exposesHost(g)
	return repo.Accepted.Has(g) && !withheld
}

func (r *resolver) reportUnaccepted(repo Repo) {
	var unaccepted, withheld []string
	for _, grant := range Wanted(repo.Setup, r.Host.Run.Memory) {
		switch {
		case repo.Stranger && exposesHost(grant):
			withheld = append(withheld, grant.String())
		case !repo.Accepted.Has(grant):
			unaccepted = append(unaccepted, run.Headline(grant.String(), 120))
		}
	}
	if len(unaccepted) > 0 {
		r.notice(repo, "Until the owner accepts it with `dispatch trust`, the repo may not: %s.", strings.Join(unaccepted, "; "))
	}
	if len(withheld) > 0 {
		r.notice(repo, "Anybody can write a pull request, so without a flag its run may not: %s.", strings.Join(withheld, "; "))
	}
}

func (r *resolver) addNetwork(repo Repo) {
	file := repo.Setup.File
	r.Network.Deny = append(r.Network.Deny, file.Network.Deny...)
	for _, host := range file.Network.Allow {
		if repo.allows(Grant{Kind: GrantHost, Value: host}) {
			r.Network.Allow = append(r.Network.Allow, host)
		}
	}
	for _, port := range file.Forward {
		if repo.allows(forwardGrant(port)) && !r.portTaken(port) {
			r.Forward = append(r.Forward, port)
		}
	}
}

func (r *resolver) portTaken(port int) bool {
	return slices.Contains(r.Forward, port) || slices.ContainsFunc(r.Services, func(s run.Service) bool { return s.Port == port })
}

// plainVariables returns the variables that a repo's values may refer to: its own, as the request overrides them.
func (r *resolver) plainVariables(repo Repo) map[string]string {
	plain := maps.Clone(repo.Setup.File.Env)
	for name, value := range r.Run.Terms.Environment.Env {
		if isPlain(name, plain) {
			plain[name] = literal(value)
		}
	}
	return plain
}

func (r *resolver) addVariables(repo Repo) {
	for _, name := range slices.Sorted(maps.Keys(repo.Setup.Env)) {
		r.Variables = append(r.Variables, Variable{Name: name, Value: literal(repo.Setup.Env[name]), Root: repo.Root})
	}

	asked := r.Run.Terms.Environment
	plain := r.plainVariables(repo)
	env := repo.Setup.File.Env
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if _, overridden := asked.Env[name]; overridden {
			continue
		}
		secrets := secretsIn(env[name], true, env)
		// Naming a secret in the request is consent too, for that run.
		refused := func(secret string) bool {
			return !repo.allows(secretGrant(secret)) && !slices.Contains(asked.Secrets, secret)
		}
		if slices.ContainsFunc(secrets, refused) || !r.hasSecrets(repo, secrets, false, "The variable "+name+" is not set") {
			continue
		}
		r.Variables = append(r.Variables, Variable{Name: name, Value: withPlain(env[name], true, plain), Root: repo.Root})
		r.Secrets = append(r.Secrets, secrets...)
	}
}

// hasSecrets reports whether all the secrets have a value. If one has none, it gives a notice that starts with the consequence.
func (r *resolver) hasSecrets(repo Repo, secrets []string, fromTeam bool, consequence string) bool {
	for _, name := range secrets {
		if !r.HasSecret(name, fromTeam) {
			r.notice(repo, "%s, since the secret %s has no value of %d characters or more: "+
				"pass it with --secret %[2]s, or store it with `dispatch credentials set %[2]s --provider secret`.", consequence, name, run.MinSecretBytes)
			return false
		}
	}
	return true
}

// addRequestVariables adds the request's variables and secrets. A secret that an MCP server refers to is for that server alone,
// whether or not the server is used.
func (r *resolver) addRequestVariables() {
	asked := r.Run.Terms.Environment
	for _, name := range slices.Sorted(maps.Keys(asked.Env)) {
		r.Variables = append(r.Variables, Variable{Name: name, Value: literal(asked.Env[name])})
	}

	var forServers []string
	for _, server := range r.Workspace.MCP {
		forServers = append(forServers, secretsOfServer(server, nil)...)
	}
	for _, repo := range r.Repos {
		for _, server := range serversOf(repo.Setup) {
			forServers = append(forServers, secretsOfServer(server, repo.Setup.File.Env)...)
		}
	}
	for _, name := range asked.Secrets {
		if !slices.Contains(forServers, name) && r.hasSecrets(Repo{}, []string{name}, false, "The variable "+name+" is not set") {
			r.Variables = append(r.Variables, Variable{Name: name, Value: "${" + name + "}"})
			r.Secrets = append(r.Secrets, name)
		}
	}
	slices.Sort(r.Secrets)
	r.Secrets = slices.Compact(r.Secrets)
}

func (r *resolver) addServices(repo Repo) {
	for _, service := range repo.Setup.File.Services {
		service.Dir = repo.Root
		if slices.ContainsFunc(r.Services, func(other run.Service) bool { return other.Name == service.Name }) {
			service.Name = team.MCPName(repo.Name) + "-" + service.Name
		}
		switch {
		case service.Port != 0 && r.portTaken(service.Port):
			r.notice(repo, "The service %s is not started, since port %d is forwarded or is another service's.", service.Name, service.Port)
		case len(r.Services) >= run.MaxServices:
			r.notice(repo, "The service %s is not started, since a run has %d at most.", service.Name, run.MaxServices)
		default:
			r.Services = append(r.Services, service)
		}
	}
}

func (r *resolver) addTeamServers() {
	var first Repo
	if len(r.Repos) > 0 {
		first = r.Repos[0]
	}
	for _, name := range slices.Sorted(maps.Keys(r.Workspace.MCP)) {
		server := r.Workspace.MCP[name]
		r.addServer(Repo{}, Server{
			Name: name, MCPServer: withVariables(server, nil), Tree: first.Name, Root: first.Root, Secrets: secretsOfServer(server, nil), FromTeam: true,
		})
	}
}

func (r *resolver) addRepoServers(repo Repo) {
	servers := serversOf(repo.Setup)
	plain := repo.Setup.File.Env
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		grant, needed := mcpGrant(name, servers[name], plain)
		if _, replaced := r.Workspace.MCP[name]; replaced || (needed && !repo.allows(grant)) {
			continue
		}
		r.addServer(repo, Server{Name: name, MCPServer: withVariables(servers[name], plain), Tree: repo.Name, Root: repo.Root, Secrets: grant.Secrets})
	}
}

func (r *resolver) addServer(repo Repo, server Server) {
	consequence := "The MCP server " + server.Name + " is not used"
	switch {
	case slices.ContainsFunc(r.MCP, func(other Server) bool { return other.Name == server.Name }):
		r.notice(repo, "%s, since another repo has one of that name.", consequence)
	case len(r.MCP) >= team.MaxMCPServers:
		r.notice(repo, "%s, since a run has %d at most.", consequence, team.MaxMCPServers)
	case r.hasSecrets(repo, server.Secrets, server.FromTeam, consequence):
		r.MCP = append(r.MCP, server)
	}
}

// addLimits takes a repo's limits where the request and the team file have set none. Of several repos' limits, the first counts.
func (r *resolver) addLimits(repo Repo) {
	wanted := repo.Setup.File.Limits
	terms := r.Run.Terms

	usual := r.Host.Run.Memory
	if terms.Memory == 0 && (usual == 0 || wanted.Memory <= usual || repo.allows(memoryGrant(wanted.Memory))) {
		memory := min(wanted.Memory, cmp.Or(r.Host.TotalMemory, wanted.Memory))
		if memory < wanted.Memory {
			r.notice(repo, "The run gets %s of memory and not %s, since that is all that this host gives its runs.", memory, wanted.Memory)
		}
		r.Limits.Memory = cmp.Or(r.Limits.Memory, memory)
	}
	if terms.UsualSilence && (wanted.Silence <= usualSilence || repo.allows(silenceGrant(wanted.Silence))) {
		r.Limits.Silence = cmp.Or(r.Limits.Silence, wanted.Silence)
	}
	if terms.Ceiling.BudgetID == "" && !r.Run.Subagent() {
		r.Limits.BudgetCents = cmp.Or(r.Limits.BudgetCents, wanted.BudgetCents)
	}
}

// foreignSettings maps each ACP preset to the start of the names of the settings files that it would read outside Dispatch.
var foreignSettings = map[string]string{acpagent.Codex: ".codex/", acpagent.Gemini: ".gemini/", acpagent.OpenCode: "opencode."}

func (r *resolver) addAgentSetup(repo Repo) {
	setup := repo.Setup
	for _, notice := range setup.Notices {
		r.notice(repo, "%s", notice)
	}
	own, hasOwn := foreignSettings[acpagent.Resolve(r.Run.Command).Preset]
	for _, name := range setup.Foreign {
		if hasOwn && strings.HasPrefix(name, own) {
			r.notice(repo, "%s is not read, since it could lead the agent around the gateway: put its MCP servers in %s.", name, teamfile.RepoFileName)
		}
	}

	for _, rule := range setup.Rules {
		rule.Root = repo.Root
		r.Rules = append(r.Rules, rule)
	}
	for _, skill := range setup.Skills {
		skill.Folder = filepath.Join(repo.Root, skill.Folder)
		r.Skills = append(r.Skills, skill)
	}
	r.Commands = append(r.Commands, setup.Commands...)
	r.Subagents = append(r.Subagents, setup.Subagents...)

	native := acpagent.IsClaudeCode(r.Run.Choice)
	for _, h := range setup.Hooks {
		h.Root = repo.Root
		if native || hook.Portable(h) {
			r.Hooks = append(r.Hooks, h)
		} else {
			r.notice(repo, "A %s hook of .claude/settings.json does not run: it needs Claude Code.", h.Event)
		}
	}
	for _, subagent := range setup.Subagents {
		if !native && subagent.Model != "" && subagent.Model != "inherit" {
			r.notice(repo, "The repo's subagents use this run's model, and not their own: that needs Claude Code.")
		}
	}
}
