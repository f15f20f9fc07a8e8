// Package adapter is the contract between the driver and every kind of agent.
// An adapter only translates a wire protocol: steering, approvals, the
// watchdog and every other control live in the driver.
package adapter

import (
	"github.com/dispatch/dispatch/internal/core/run"
)

// Adapter knows how to start one kind of agent and how to talk to it.
type Adapter interface {
	// Process says what to start. An error, such as a missing program, fails the run with no retry.
	Process(Launch) (Process, error)
	// Codec returns a fresh translator for the process.
	Codec(Launch) Codec
}

// Codec translates lines of stdio. After a server restart a new Codec is shown
// the whole journal again, so its state must follow from the calls to Decode
// and Sent alone: no clock, no randomness, no I/O.
type Codec interface {
	// Open returns the first line to send, or nil.
	Open() []byte
	// Decode translates one line of stdout. It accepts any bytes. A keep-alive yields nothing.
	Decode(line []byte) []Signal
	// Encode returns the line for a command, without its newline. It changes no state.
	Encode(Command) []byte
	// Sent reports that a command's line was written.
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

	Model run.Model `json:"model"`
	// ContextTokens is the size of the model's context; zero leaves it to the agent.
	ContextTokens int `json:"contextTokens,omitempty"`
	// System is the stable part of the prompt.
	System string `json:"system"`
	// Resume is a session that an earlier run reported; empty starts a fresh one.
	Resume string `json:"resume,omitempty"`

	// Gateway is the base URL of /anthropic, /openai/v1, /gemini and /mcp. Token stands in for every key.
	Gateway string `json:"gateway"`
	Token   string `json:"token"`
	// Subscription is set when the real credential is an OAuth token, not an API key.
	Subscription bool `json:"subscription,omitempty"`
	// ServerTools names what /mcp serves to this run.
	ServerTools []string `json:"serverTools,omitempty"`

	// ReadOnly takes away the tools that write files, and NoShell the shell.
	ReadOnly bool `json:"readOnly,omitempty"`
	NoShell  bool `json:"noShell,omitempty"`
	// Command is the command line, or the preset, of an adapter that takes one.
	Command []string `json:"command,omitempty"`
}

// Process is a program to run in the sandbox.
type Process struct {
	Argv []string
	// Env is added to the sandbox's allow-list, as KEY=VALUE.
	Env []string
	// Files are written into Launch.ConfigDir, by name.
	Files map[string][]byte
	// Mounts are further host paths that the program needs to read, such as its own package.
	Mounts []string
	// SteersMidTurn is set when the agent takes a message while it works. Others get it once Idle.
	SteersMidTurn bool
}
