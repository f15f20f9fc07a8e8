package acp

import (
	"fmt"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// gemini is the preset for Google's Gemini CLI.
var gemini = preset{
	remedy:    "install it on the server's PATH with `npm install -g @google/gemini-cli`",
	configure: configureGemini,
	// The MCP server goes in the configuration, because session/new has no way to give it a timeout.
	configuresServer: true,
	omitsRawInput:    true,
	habits:           adapter.Habits{Yields: true, Forgets: true},
}

// geminiPrelude copies the settings into the agent's home, because Gemini CLI reads them only from there or from
// a file that root owns. It also decides whether the workspace is trusted. That one switch enables both MCP
// servers and a repo's own settings, which can run hooks and redirect the model. So a repo that has such
// settings stays untrusted, at the price of Dispatch's tools.
const geminiPrelude = `mkdir -p "$GEMINI_CLI_HOME/.gemini"
cp "$0/settings.json" "$GEMINI_CLI_HOME/.gemini/settings.$DISPATCH_RUN_ID"
mv -f "$GEMINI_CLI_HOME/.gemini/settings.$DISPATCH_RUN_ID" "$GEMINI_CLI_HOME/.gemini/settings.json"
export GEMINI_CLI_TRUST_WORKSPACE=true
if [ -e .gemini/settings.json ] || [ -e .gemini/.env ] || [ -e .gemini/policies ]; then
	GEMINI_CLI_TRUST_WORKSPACE=false
	echo "This repo has its own settings in .gemini. Gemini CLI ignores them only by also ignoring Dispatch's tools."
fi
`

// geminiPolicy makes Gemini CLI ask about every call, and denies the tools in its argument.
// The shell has a rule with a pattern, because without one, commands such as ls would run unasked.
const geminiPolicy = `[[rule]]
toolName = "*"
decision = "ask_user"
priority = 900

[[rule]]
toolName = "run_shell_command"
argsPattern = "."
decision = "ask_user"
priority = 910

[[rule]]
toolName = %s
decision = "deny"
priority = 990
`

func geminiServer(address string) object {
	return object{"httpUrl": address, "headers": object{"Authorization": "Bearer ${GEMINI_API_KEY}"}, "timeout": longTimeoutMillis}
}

func configureGemini(launch adapter.Launch) setup {
	removed := []string{"invoke_agent", "activate_skill", "enter_plan_mode", "ask_user", "google_web_search", "update_topic"}
	if launch.ReadOnly {
		removed = append(removed, "write_file", "replace")
	}
	if launch.NoShell {
		removed = append(removed, "run_shell_command")
	}
	allowed := []string{"--allowed-mcp-server-names=none"}
	servers := object{serverName: geminiServer("${DISPATCH_MCP_URL}")}
	for _, name := range launch.MCPServers {
		servers[name] = geminiServer("${DISPATCH_GATEWAY}/mcp/" + name)
	}
	for _, endpoint := range launch.MCPEndpoints() {
		allowed = append(allowed, "--allowed-mcp-server-names="+endpoint.Name)
	}

	// Runs that share a home share this file, so what differs between them comes from the environment.
	settings := object{
		"general":      object{"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": modelRetries},
		"privacy":      object{"usageStatisticsEnabled": false},
		"security":     object{"auth": object{"selectedType": "gemini-api-key"}},
		"model":        object{"requestTimeoutMs": longTimeoutMillis, "disableLoopDetection": true, "skipNextSpeakerCheck": true},
		"tools":        object{"shell": object{"enableInteractiveShell": false, "inactivityTimeout": longTimeoutMillis / 1000}},
		"advanced":     object{"ignoreLocalEnv": true},
		"experimental": object{"enableAgents": false},
		"skills":       object{"enabled": false},
		"hooksConfig":  object{"enabled": false},
		"mcpServers":   servers,
	}
	return setup{
		prelude: geminiPrelude,
		args:    append([]string{"--model=" + launch.Model.Name(), "--admin-policy=" + launch.ConfigDir + "/policy.toml"}, allowed...),
		files:   map[string][]byte{"settings.json": encode(settings), "policy.toml": fmt.Appendf(nil, geminiPolicy, encode(removed))},
		env: []string{
			"GEMINI_CLI_HOME=" + launch.Home,
			"GEMINI_CLI_NO_RELAUNCH=true",
			"GEMINI_SANDBOX=false",
			"DISPATCH_GATEWAY=" + launch.Gateway,
			// In ACP mode, Gemini CLI hides every tool named ask_user, so the gateway is asked to serve ours under another name.
			"DISPATCH_MCP_URL=" + launch.Gateway + "/mcp?reserved=" + run.ToolAskUser,
		},
	}
}
