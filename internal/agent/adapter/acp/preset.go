package acp

import (
	"encoding/json"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/acpagent"
)

const (
	// serverName is what agents call the gateway's MCP server.
	serverName = "dispatch"
	// The gateway holds a model request through a pause or a restart, and a
	// tool call until a human or a subagent answers. Agents wait this long for both.
	patienceMillis = 24 * 60 * 60 * 1000
	// modelRetries gives up on a failing provider well within a minute. Recovery is the workflow's job.
	modelRetries = 4
)

// preset is what is known about one agent.
type preset struct {
	// remedy tells the user how to install the agent.
	remedy    string
	configure func(adapter.Launch) setup
	habits    adapter.Habits

	// sessionMeta gives the _meta of the request that opens the session.
	sessionMeta func(adapter.Launch) sdk.Meta
	// tune gives a request to make once the session is open.
	tune func(adapter.Launch, sdk.SessionId) request
	// configuresSystem and configuresServer say that configure passes on Launch.System and the MCP server.
	configuresSystem, configuresServer bool

	// asksEarly is set when a request for permission can overtake the update with the call's arguments.
	asksEarly bool
	// titleIsName is set when a call's first title is always its tool's name.
	titleIsName bool
	// terse is set when calls have no rawInput, a shell call's title is its command, and ids start with the tool's name.
	terse bool
	// notice starts a warning that the agent sends as if the model had written it.
	notice string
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

// generic stands for every agent without a preset.
var generic = preset{
	remedy:    "put the program on the server's PATH, or give its absolute path",
	configure: func(adapter.Launch) setup { return setup{} },
}

// object is part of an agent's own configuration, which is only ever written.
type object = map[string]any

// encode is for values that cannot fail to encode: plain data, and JSON that was parsed before.
func encode(value any) []byte {
	text, _ := json.Marshal(value)
	return text
}
