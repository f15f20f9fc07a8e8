package run

import (
	"cmp"
	"slices"
	"strings"
)

// Adapter names the kind of program that runs an agent.
type Adapter string

// The adapters.
const (
	// Builtin is Dispatch's own harness, and the default.
	Builtin Adapter = "builtin"
	// Claude is the Claude Code CLI.
	Claude Adapter = "claude"
	// ACP is any program that speaks the Agent Client Protocol.
	ACP Adapter = "acp"
)

// Choice says which program runs the agent, and on which model. Any field may be empty.
type Choice struct {
	Adapter Adapter `json:"adapter,omitempty"`
	// Command is the acp adapter's command line, or the name of a preset.
	Command []string `json:"command,omitempty"`
	Model   Model    `json:"model,omitempty"`
	// Effort is how much the model thinks. Without it, the agent or the model decides.
	Effort Effort `json:"effort,omitempty"`
	// Fallbacks serve the model calls, in this order, while Model cannot.
	Fallbacks []Fallback `json:"fallbacks,omitempty"`
}

// withAdapterSpeltOut reads an agent's name in place of an adapter's: "codex" means the acp adapter with that preset.
func (c Choice) withAdapterSpeltOut() Choice {
	name := strings.ToLower(string(c.Adapter))
	switch {
	case name == "claude-code":
		c.Adapter = Claude
	case slices.Contains([]string{"codex", "gemini", "opencode"}, name) && len(c.Command) == 0:
		c.Adapter = ACP
		c.Command = []string{name}
	}
	return c
}

// Or fills the empty fields of c from defaults. If c chooses another program than defaults does, nothing is taken
// from defaults, since a model that suits one program may not suit another.
func (c Choice) Or(defaults Choice) Choice {
	c = c.withAdapterSpeltOut()
	defaults = defaults.withAdapterSpeltOut()
	if c.Adapter == "" && len(c.Command) > 0 {
		c.Adapter = ACP
	}
	otherAdapter := c.Adapter != "" && c.Adapter != cmp.Or(defaults.Adapter, Builtin)
	otherCommand := len(c.Command) > 0 && !slices.Equal(c.Command, defaults.Command)
	if otherAdapter || otherCommand {
		return c
	}
	c.Adapter = cmp.Or(c.Adapter, defaults.Adapter)
	c.Command = defaults.Command
	c.Model = cmp.Or(c.Model, defaults.Model)
	c.Effort = cmp.Or(c.Effort, defaults.Effort)
	if len(c.Fallbacks) == 0 {
		c.Fallbacks = defaults.Fallbacks
	}
	return c
}

// Validate checks the fields that are set.
func (c Choice) Validate() error {
	switch {
	case !slices.Contains([]Adapter{"", Builtin, Claude, ACP}, c.Adapter):
		return Invalidf("unknown adapter %q: choose builtin, claude or acp", c.Adapter)
	case len(c.Command) > 0 && c.Adapter != "" && c.Adapter != ACP:
		return Invalidf("only the acp adapter takes a command: drop it, or choose that adapter")
	}
	if c.Model != "" {
		if err := c.Model.WithProvider().Validate(); err != nil {
			return err
		}
	}
	if err := c.Effort.Validate(); err != nil {
		return err
	}
	return validateFallbacks(c.Fallbacks)
}
