// Package adapter is the contract between the driver and every kind of agent.
// An adapter only translates a wire protocol: steering, approvals, the
// watchdog and every other control live in the driver.
package adapter

import (
	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Adapter knows how to start one kind of agent and how to talk to it.
type Adapter interface {
	// Process describes the program to start. An error, such as a missing program, fails the run without a retry.
	Process(Launch) (Process, error)
	// Codec returns a new translator for the process's stdin and stdout.
	Codec(Launch) Codec
}

// Codec translates between an agent's lines of stdio and the driver's Signals and Commands.
//
// After a server restart, the driver replays the whole journal into a new Codec. So a Codec's state
// must follow from the calls to Decode and Sent alone: it may use no clock, no randomness and no I/O.
type Codec interface {
	// Open returns the first line to send, or nil.
	Open() []byte
	// Decode translates one line of stdout. It must accept any bytes. A line without meaning, such as a keep-alive, yields nothing.
	Decode(line []byte) []Signal
	// Encode returns the line for a command, without its newline. It changes no state.
	Encode(Command) []byte
	// Sent tells the codec that the line for a command has been written, so that it can update its state.
	Sent(Command)
}

// Launch is everything that an agent is started with. Paths are as the agent sees them.
type Launch struct {
	RunID string `json:"runId"`
	// Dir is the working directory, and Roots are the worktrees.
	Dir   string   `json:"dir"`
	Roots []string `json:"roots"`
	// Home is writable, and kept between the agent's runs in this space.
	Home string `json:"home"`
	// ConfigDir is read-only, and holds Process.Files.
	ConfigDir string `json:"configDir"`

	// Model is named as on its maker's own API, which is the one that the agent speaks. The gateway knows where it really is.
	Model run.Model `json:"model"`
	// ContextTokens is the size of the context that the user has set, or that the endpoint has reported. It is zero if neither has.
	ContextTokens int `json:"contextTokens,omitempty"`
	// Traits are what the catalogue knows of the model, for an agent that has no such knowledge of its own.
	Traits chat.Traits `json:"traits,omitzero"`
	// StandardAPI is set if a cloud may serve the model's calls. Clouds refuse the experimental features of the maker's API.
	StandardAPI bool `json:"standardApi,omitempty"`
	// System is the system prompt.
	System string `json:"system"`
	// Resume is the Ready.Session of an earlier run, to continue its conversation. If it is empty, a new one starts.
	Resume string `json:"resume,omitempty"`

	// Gateway is the URL under which /anthropic, /openai/v1, /gemini and /mcp are served.
	// The agent presents Token there in place of any API key.
	Gateway string `json:"gateway"`
	Token   string `json:"token"`
	// Subscription is set when the real credential is an OAuth token, not an API key.
	Subscription bool `json:"subscription,omitempty"`
	// ServerTools lists the tools that /mcp serves to this run.
	ServerTools []string `json:"serverTools,omitempty"`

	// MCPServers names the other MCP servers, which the gateway serves under /mcp/NAME.
	MCPServers []string `json:"mcpServers,omitempty"`
	// Setup is the part of the repos' set-up that the agent applies itself.
	Setup Setup `json:"setup,omitzero"`
	// Readable lists the folders outside the worktrees that the agent may read: those of attachments and of services' logs.
	Readable []string `json:"readable,omitempty"`
	// ReadOnly takes away the tools that write files, and NoShell the shell.
	ReadOnly bool `json:"readOnly,omitempty"`
	NoShell  bool `json:"noShell,omitempty"`
	// Command is the command line, or the preset, of an adapter that takes one.
	Command []string `json:"command,omitempty"`
}

// Setup holds a repo's rules and, for Claude Code alone, its hooks, skills and subagents. The driver and the gateway provide those to other agents.
type Setup struct {
	Rules     []policy.RepoRule     `json:"rules,omitempty"`
	Hooks     []agentsetup.Hook     `json:"hooks,omitempty"`
	Skills    []agentsetup.Skill    `json:"skills,omitempty"`
	Subagents []agentsetup.Subagent `json:"subagents,omitempty"`
}

// MCPEndpoint is an MCP server as the agent sees it.
type MCPEndpoint struct{ Name, URL string }

// MCPEndpoints lists the gateway's MCP servers: Dispatch's own if the run has any of its tools, and then the others.
func (l Launch) MCPEndpoints() []MCPEndpoint {
	var endpoints []MCPEndpoint
	if len(l.ServerTools) > 0 {
		endpoints = append(endpoints, MCPEndpoint{Name: team.OwnMCPServer, URL: l.Gateway + "/mcp"})
	}
	for _, name := range l.MCPServers {
		endpoints = append(endpoints, MCPEndpoint{Name: name, URL: l.Gateway + "/mcp/" + name})
	}
	return endpoints
}

// Limits returns the model's traits, with the size of the context that applies to this launch.
func (l Launch) Limits() chat.Traits { return chat.Traits{Context: l.ContextTokens}.Or(l.Traits) }

// Process is a program to run in the sandbox.
type Process struct {
	Argv []string
	// Env holds KEY=VALUE pairs to add to the sandbox's environment.
	Env []string
	// Files are written into Launch.ConfigDir, by their paths from there.
	Files map[string][]byte
	// Mounts are further host paths that the program needs to read, such as its own package.
	Mounts []string
	// SteersMidTurn is set if the agent accepts a message while it is working. Other agents are sent it once they are Idle.
	SteersMidTurn bool
}
