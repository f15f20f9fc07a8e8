// Package acpagent lists the Agent Client Protocol agents that Dispatch has presets for, and recognises
// them in a command line. How each one is configured and driven is up to the acp adapter.
package acpagent

import (
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
)

// The names of the presets, which a user may give in place of a command line.
const (
	Claude   = "claude"
	OpenCode = "opencode"
	Gemini   = "gemini"
	Codex    = "codex"
)

// Agent is the agent that a command line starts.
type Agent struct {
	// Preset is one of the names above, or empty for any other agent.
	Preset string
	// Argv is the command line that starts the agent in ACP mode.
	Argv []string
	// Providers are the model APIs that the agent can use, best first.
	Providers []run.Provider
}

type preset struct {
	name, program string
	// acpArgument makes the program speak ACP. It is empty if the program always does.
	acpArgument string
	providers   []run.Provider
}

var allProviders = []run.Provider{run.Anthropic, run.OpenAI, run.Gemini}

var presets = []preset{
	{name: Claude, program: "claude-agent-acp", providers: []run.Provider{run.Anthropic}},
	{name: OpenCode, program: "opencode", acpArgument: "acp", providers: allProviders},
	{name: Gemini, program: "gemini", acpArgument: "--acp", providers: []run.Provider{run.Gemini}},
	{name: Codex, program: "codex-acp", providers: []run.Provider{run.OpenAI}},
}

// Presets returns the names of the presets.
func Presets() []string {
	var names []string
	for _, known := range presets {
		names = append(names, known.name)
	}
	return names
}

// Resolve identifies the agent of a command, whose first word may be a preset's name or the path of a
// preset's program. Any other command is kept as it is, and is assumed to work with every provider.
func Resolve(command []string) Agent {
	if len(command) == 0 {
		return Agent{Providers: slices.Clone(allProviders)}
	}
	for _, known := range presets {
		argv := slices.Clone(command)
		if argv[0] == known.name {
			argv[0] = known.program
		}
		if filepath.Base(argv[0]) != known.program {
			continue
		}
		if known.acpArgument != "" && !slices.Contains(argv, known.acpArgument) {
			argv = slices.Insert(argv, 1, known.acpArgument)
		}
		return Agent{Preset: known.name, Argv: argv, Providers: slices.Clone(known.providers)}
	}
	return Agent{Argv: command, Providers: slices.Clone(allProviders)}
}

// IsClaudeCode reports whether a choice runs Claude Code, by its own adapter or behind its ACP bridge.
func IsClaudeCode(choice run.Choice) bool {
	return choice.Adapter == run.Claude || (choice.Adapter == run.ACP && Resolve(choice.Command).Preset == Claude)
}
