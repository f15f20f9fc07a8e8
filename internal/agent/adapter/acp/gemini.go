package acp

import (
	"fmt"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

var gemini = preset{
	remedy:    "install it on the server's PATH with `npm install -g @google/gemini-cli`",
	configure: configureGemini,
	// A server that is named in session/new cannot be given a timeout.
	configuresServer: true,
	terse:            true,
	habits:           adapter.Habits{Yields: true, Forgets: true},
}

// geminiPrelude installs the settings, which are read only from a home or from a file that root owns.
// Gemini CLI has one switch, folder trust, for both MCP servers and a repo's own settings, which can
// run hooks and redirect the model. So a repo that has such settings stays untrusted.
const geminiPrelude = `mkdir -p "$GEMINI_CLI_HOME/.gemini"
cp "$0/settings.json" "$GEMINI_CLI_HOME/.gemini/settings.$DISPATCH_RUN_ID"
mv -f "$GEMINI_CLI_HOME/.gemini/settings.$DISPATCH_RUN_ID" "$GEMINI_CLI_HOME/.gemini/settings.json"
export GEMINI_CLI_TRUST_WORKSPACE=true
if [ -e .gemini/settings.json ] || [ -e .gemini/.env ] || [ -e .gemini/policies ]; then
	GEMINI_CLI_TRUST_WORKSPACE=false
	echo "This repo has its own settings in .gemini. Gemini CLI ignores them only by also ignoring Dispatch's tools."
fi
`

// geminiPolicy asks about every call. A shell rule without a pattern would let commands such as ls through.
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

func configureGemini(launch adapter.Launch) setup {
	removed := []string{"invoke_agent", "activate_skill", "enter_plan_mode", "ask_user", "google_web_search", "update_topic"}
	if launch.ReadOnly {
		removed = append(removed, "write_file", "replace")
	}
	if launch.NoShell {
		removed = append(removed, "run_shell_command")
	}
	server := "none"
	if len(launch.ServerTools) > 0 {
		server = serverName
	}
	// Runs that share a home share this file, so what differs between them comes from the environment.
	settings := object{
		"general":      object{"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": modelRetries},
		"privacy":      object{"usageStatisticsEnabled": false},
		"security":     object{"auth": object{"selectedType": "gemini-api-key"}},
		"model":        object{"requestTimeoutMs": patienceMillis, "disableLoopDetection": true, "skipNextSpeakerCheck": true},
		"tools":        object{"shell": object{"enableInteractiveShell": false, "inactivityTimeout": patienceMillis / 1000}},
		"advanced":     object{"ignoreLocalEnv": true},
		"experimental": object{"enableAgents": false},
		"skills":       object{"enabled": false},
		"hooksConfig":  object{"enabled": false},
		"mcpServers": object{serverName: object{
			"httpUrl": "${DISPATCH_MCP_URL}",
			"headers": object{"Authorization": "Bearer ${GEMINI_API_KEY}"},
			"timeout": patienceMillis,
		}},
	}
	return setup{
		prelude: geminiPrelude,
		args: []string{
			"--model=" + launch.Model.Name(),
			"--admin-policy=" + launch.ConfigDir + "/policy.toml",
			"--allowed-mcp-server-names=" + server,
		},
		files: map[string][]byte{"settings.json": encode(settings), "policy.toml": fmt.Appendf(nil, geminiPolicy, encode(removed))},
		env: []string{
			"GEMINI_CLI_HOME=" + launch.Home,
			"GEMINI_CLI_NO_RELAUNCH=true",
			"GEMINI_SANDBOX=false",
			// In ACP mode it hides every tool that is called ask_user, whichever server has it.
			"DISPATCH_MCP_URL=" + launch.Gateway + "/mcp?reserved=" + run.ToolAskUser,
		},
	}
}
