package team

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// MaxMCPServers is how many MCP servers one run can have.
const MaxMCPServers = 20

// OwnMCPServer is the name under which agents know the server of Dispatch's own tools.
const OwnMCPServer = "dispatch"

// MCPServer says how to reach one MCP server: by starting a command, or at a URL. Its texts may refer to variables, as ${NAME}.
type MCPServer struct {
	// Command is a program. Without Args it may also be a whole shell line.
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`

	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// Type is the transport: stdio, http or sse. It is needed only for sse.
	Type string `json:"type,omitempty"`
}

// Remote reports whether the server is reached at a URL.
func (s MCPServer) Remote() bool { return s.URL != "" }

// IsShellLine reports whether Command is for a shell to read.
func (s MCPServer) IsShellLine() bool {
	return len(s.Args) == 0 && strings.ContainsAny(s.Command, " \t\n")
}

// String describes all that the server is started or called with, with its variables as they were written.
func (s MCPServer) String() string {
	var words []string
	if s.Remote() {
		words = append(words, s.URL)
		for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
			words = append(words, strconv.Quote(name+": "+s.Headers[name]))
		}
		return strings.Join(words, " ")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		words = append(words, name+"="+strconv.Quote(s.Env[name]))
	}
	for _, word := range append([]string{s.Command}, s.Args...) {
		if word == "" || strings.ContainsAny(word, " \t\n\"") {
			word = strconv.Quote(word)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

var (
	mcpName     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$`)
	unfitInName = regexp.MustCompile(`[^A-Za-z0-9-]+`)
)

// MCPName returns a server's name in a form that every model's API takes as part of a tool's name.
func MCPName(written string) string {
	return strings.Trim(unfitInName.ReplaceAllString(written, "_"), "_-")
}

// Validate checks a server and the name that it is given.
func (s MCPServer) Validate(name string) error {
	switch {
	case !mcpName.MatchString(name) || strings.Contains(name, "__"):
		return run.Invalidf("%q cannot be an MCP server's name: use up to 40 letters, digits and hyphens", run.Headline(name, 60))
	case strings.EqualFold(name, OwnMCPServer):
		return run.Invalidf("the name %s is that of Dispatch's own MCP server: choose another", name)
	case (s.Command == "") == (s.URL == ""):
		return run.Invalidf("the MCP server %s needs either a command or a url", name)
	case !slices.Contains([]string{"", "stdio", "http", "streamable-http", "sse"}, s.Type):
		return run.Invalidf("the MCP server %s has the type %q: choose stdio, http or sse", name, run.Headline(s.Type, 20))
	case s.Remote() && !strings.HasPrefix(s.URL, "http://") && !strings.HasPrefix(s.URL, "https://") && !strings.HasPrefix(s.URL, "$"):
		return run.Invalidf("the url of the MCP server %s must start with https:// or http://", name)
	}
	for variable := range s.Env {
		if !run.IsVariableName(variable) {
			return run.Invalidf("the MCP server %s sets %q, which is not a variable's name", name, run.Headline(variable, 40))
		}
	}
	return nil
}
