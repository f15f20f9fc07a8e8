package acp

import (
	"encoding/json"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/team"
)

const (
	// serverName is what agents call the gateway's MCP server.
	serverName = team.OwnMCPServer
	// longTimeoutMillis is the agents' timeout for model requests and Dispatch's tools. The gateway holds a model
	// request through a pause or a restart, and a tool call until a human or a subagent answers.
	longTimeoutMillis = 24 * 60 * 60 * 1000
	// modelRetries makes an agent give up on a failing provider well within a minute. After that, the workflow retries the run.
	modelRetries = 4
)

// preset describes how to configure one agent, and how its use of the protocol differs from the rest.
type preset struct {
	// remedy tells the user how to install the agent.
	remedy string
	// check, if set, refuses a program that the preset does not fit.
	check func(program string) error
	// configure returns the arguments, environment and files that adapt the agent to a run.
	configure func(adapter.Launch) setup
	habits    adapter.Habits

	// sessionMeta, if set, returns the _meta field of the request that opens the session.
	sessionMeta func(adapter.Launch) sdk.Meta
	// afterOpen, if set, returns one more request to send once the session is open.
	afterOpen func(adapter.Launch, sdk.SessionId) request
	// configuresSystem and configuresServer are set if configure already gives the agent Launch.System
	// and the MCP servers, so that the handshake need not.
	configuresSystem, configuresServer bool

	// asksEarly is set if a request for permission can arrive before the update that holds the call's arguments.
	asksEarly bool
	// titleIsName is set when a call's first title is always its tool's name.
	titleIsName bool
	// omitsRawInput is set if the agent's calls have no rawInput. A shell call's title is then its command,
	// and each call's ID starts with the tool's name.
	omitsRawInput bool
	// warningPrefix, if set, is the start of a warning that the agent sends as if the model had written it.
	warningPrefix string
}

// setup is a preset's part of the Process.
type setup struct {
	args, env []string
	files     map[string][]byte
	// prelude is shell text that runs in the sandbox before the program, with Launch.ConfigDir as $0.
	prelude string
}

// presets maps acpagent.Agent.Preset to the way that agent is driven.
var presets = map[string]*preset{
	acpagent.Claude:   &claudeCode,
	acpagent.OpenCode: &opencode,
	acpagent.Gemini:   &gemini,
	acpagent.Codex:    &codex,
	"":                &generic,
}

// generic is used for every agent that has no preset of its own.
var generic = preset{
	remedy:    "put the program on the server's PATH, or give its absolute path",
	configure: func(adapter.Launch) setup { return setup{} },
}

// object is a JSON object in an agent's own configuration, which Dispatch writes and never reads.
type object = map[string]any

// encode marshals a value that cannot fail to encode: plain data, or JSON that was parsed before.
func encode(value any) []byte {
	text, _ := json.Marshal(value)
	return text
}
