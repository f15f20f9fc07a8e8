package environment

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/teamfile"
)

// GrantKind says in which way a Grant widens the sandbox.
type GrantKind string

// The kinds of grant.
const (
	GrantHost    GrantKind = "host"
	GrantForward GrantKind = "forward"
	// GrantSecret gives a secret to the agent.
	GrantSecret GrantKind = "secret"
	// GrantMCP allows an MCP server that is remote, or that holds secrets.
	GrantMCP GrantKind = "mcp"
	// GrantCarry copies an ignored file or folder of the user's checkout, which may hold secrets.
	GrantCarry   GrantKind = "carry"
	GrantMemory  GrantKind = "memory"
	GrantSilence GrantKind = "silence"
)

// Grant is one thing in a repo's settings that widens the sandbox, and so needs the owner's consent.
// Consent is to the kind and the value, so any change of the value needs it again.
type Grant struct {
	Kind  GrantKind `json:"kind"`
	Value string    `json:"value"`
	// Secrets names the secrets that the grant uses.
	Secrets []string `json:"secrets,omitempty"`
}

// String says what the grant allows.
func (g Grant) String() string {
	switch g.Kind {
	case GrantHost:
		return "reach the host " + g.Value
	case GrantForward:
		return "reach port " + g.Value + " of the server's machine"
	case GrantSecret:
		return "give the agent the secret " + g.Value
	case GrantMCP:
		if len(g.Secrets) == 0 {
			return "use the MCP server " + g.Value
		}
		return "give " + strings.Join(g.Secrets, " and ") + " to the MCP server " + g.Value
	case GrantCarry:
		return "copy " + g.Value + " from the checkout"
	case GrantMemory:
		return "use " + g.Value + " of memory"
	default:
		return "be silent for " + g.Value
	}
}

// Grants is a list of grants, such as those that the owner has accepted for a repo.
type Grants []Grant

// Has reports whether the list holds a grant.
func (all Grants) Has(g Grant) bool {
	return slices.ContainsFunc(all, func(other Grant) bool { return other.Kind == g.Kind && other.Value == g.Value })
}

// With returns the list with those of more that it lacks.
func (all Grants) With(more ...Grant) Grants {
	all = slices.Clone(all)
	for _, g := range more {
		if !all.Has(g) {
			all = append(all, g)
		}
	}
	return all
}

// Secrets names the secrets that the grants use, sorted.
func (all Grants) Secrets() []string {
	var names []string
	for _, g := range all {
		names = append(names, g.Secrets...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// usualSilence is the longest silence that a repo may ask for without consent.
const usualSilence = run.Duration(15 * time.Minute)

// dependencyFolders hold what a package manager or a build has made. They are carried without consent.
var dependencyFolders = []string{"node_modules", "vendor", "target", "build", "dist", "deps", "_build", "Pods", ".next", ".turbo"}

// Wanted lists all in a repo's set-up that needs consent. usualMemory is the limit that a run gets anyway.
func Wanted(setup agentsetup.Setup, usualMemory run.Size) Grants {
	file := setup.File
	var wanted Grants
	for _, host := range file.Network.Allow {
		wanted = wanted.With(Grant{Kind: GrantHost, Value: host})
	}
	for _, port := range file.Forward {
		wanted = wanted.With(forwardGrant(port))
	}
	for _, name := range slices.Sorted(maps.Keys(file.Env)) {
		for _, secret := range secretsIn(file.Env[name], true, file.Env) {
			wanted = wanted.With(secretGrant(secret))
		}
	}
	servers := serversOf(setup)
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if grant, needed := mcpGrant(name, servers[name], file.Env); needed {
			wanted = wanted.With(grant)
		}
	}
	for _, name := range file.Carry {
		if grant, needed := carryGrant(name); needed {
			wanted = wanted.With(grant)
		}
	}
	if usualMemory > 0 && file.Limits.Memory > usualMemory {
		wanted = wanted.With(memoryGrant(file.Limits.Memory))
	}
	if file.Limits.Silence > usualSilence {
		wanted = wanted.With(silenceGrant(file.Limits.Silence))
	}
	return wanted
}

// Carry returns the files and folders of a repo's carry that may be copied.
func Carry(file teamfile.RepoFile, accepted Grants) []string {
	return slices.DeleteFunc(slices.Clone(file.Carry), func(name string) bool {
		grant, needed := carryGrant(name)
		return needed && !accepted.Has(grant)
	})
}

// serversOf returns a repo's MCP servers. Those of .dispatch.yaml replace those of .mcp.json with the same name.
func serversOf(setup agentsetup.Setup) map[string]team.MCPServer {
	servers := map[string]team.MCPServer{}
	maps.Copy(servers, setup.MCP)
	maps.Copy(servers, setup.File.MCP)
	return servers
}

func forwardGrant(port int) Grant { return Grant{Kind: GrantForward, Value: strconv.Itoa(port)} }

func secretGrant(name string) Grant {
	return Grant{Kind: GrantSecret, Value: name, Secrets: []string{name}}
}

func memoryGrant(size run.Size) Grant { return Grant{Kind: GrantMemory, Value: size.String()} }

func silenceGrant(limit run.Duration) Grant { return Grant{Kind: GrantSilence, Value: limit.String()} }

func carryGrant(name string) (grant Grant, needed bool) {
	name = path.Clean(name)
	return Grant{Kind: GrantCarry, Value: name}, !slices.Contains(dependencyFolders, path.Base(name))
}

// mcpGrant returns the grant for a server, with its plain variables filled in, so that consent is to the address that is really called.
func mcpGrant(name string, server team.MCPServer, plain map[string]string) (grant Grant, needed bool) {
	secrets := secretsOfServer(server, plain)
	grant = Grant{Kind: GrantMCP, Value: name + ": " + withVariables(server, plain).String(), Secrets: secrets}
	return grant, server.Remote() || len(secrets) > 0
}

// Trust is what the owner has accepted for one repo in one workspace.
type Trust struct {
	// Location is the top folder of a checkout, or a URL.
	Location string `json:"location"`
	Accepted Grants `json:"accepted"`
}

// TrustKey returns the form in which a location is looked up, which is the same for a URL with and without ".git".
func TrustKey(location string) string {
	if path.IsAbs(location) {
		return location
	}
	return strings.TrimSuffix(strings.TrimRight(location, "/"), ".git")
}
