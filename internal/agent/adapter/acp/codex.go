package acp

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dispatch/dispatch/internal/agent/adapter"
)

// codex is the preset for OpenAI's Codex behind its ACP bridge.
var codex = preset{
	remedy:    "install it on the server's PATH with `npm install -g @zed-industries/codex-acp`",
	configure: configureCodex,
	habits:    adapter.Habits{Yields: true, Lingers: true, DropsKilledOutput: true},
	// The MCP server goes in the configuration, because session/new has no way to give it a timeout.
	configuresServer: true,
	warningPrefix:    "Model metadata for `",
}

// codexPrelude installs codexRules in Codex's home. It renames the file into place, because several runs may share that home.
const codexPrelude = `mkdir -p "$CODEX_HOME/rules"
cat "$0/ask.rules" > "$CODEX_HOME/rules/ask.$DISPATCH_RUN_ID"
mv -f "$CODEX_HOME/rules/ask.$DISPATCH_RUN_ID" "$CODEX_HOME/rules/ask.rules"
`

// codexRules makes Codex ask for permission even for the commands that it considers safe.
const codexRules = `prefix_rule(decision = "prompt", pattern = [[
    "base64", "cat", "cd", "cut", "echo", "expr", "false", "find", "git", "grep", "head", "id", "ls", "nl", "numfmt", "paste",
    "pwd", "rev", "rg", "sed", "seq", "stat", "tac", "tail", "tr", "true", "uname", "uniq", "wc", "which", "whoami",
]])
`

func configureCodex(launch adapter.Launch) setup {
	config := object{
		"model":          launch.Model.Name(),
		"model_provider": "gateway",

		"model_providers.gateway.name":                   "Dispatch",
		"model_providers.gateway.base_url":               baseURL(launch),
		"model_providers.gateway.env_key":                "OPENAI_API_KEY",
		"model_providers.gateway.request_max_retries":    1,
		"model_providers.gateway.stream_max_retries":     modelRetries,
		"model_providers.gateway.stream_idle_timeout_ms": longTimeoutMillis,

		// Codex must ask before every command, and leave confinement to Dispatch's sandbox. None of its session modes combines the two.
		"approval_policy": "untrusted",
		"sandbox_mode":    "danger-full-access",
		// A login shell would replace the PATH.
		"allow_login_shell": false,

		"project_doc_max_bytes":       0,
		"web_search":                  "disabled",
		"check_for_update_on_startup": false,
		"analytics.enabled":           false,
		"features.shell_tool":         !launch.NoShell,
		// With unified_exec, the model can type into a running shell without asking.
		"features.unified_exec":   false,
		"features.shell_snapshot": false,
		"features.multi_agent":    false,
		"features.goals":          false,
		"features.plugins":        false,
		"features.apps":           false,
	}
	if launch.ContextTokens > 0 {
		config["model_context_window"] = launch.ContextTokens
	}
	if len(launch.ServerTools) > 0 {
		const server = "mcp_servers." + serverName
		config[server+".url"] = launch.Gateway + "/mcp"
		config[server+".bearer_token_env_var"] = "OPENAI_API_KEY"
		config[server+".tool_timeout_sec"] = longTimeoutMillis / 1000
		config[server+".required"] = true
	}
	var args []string
	for _, key := range slices.Sorted(maps.Keys(config)) {
		args = append(args, "-c", fmt.Sprintf("%s=%s", key, encode(config[key]))) // These JSON values are valid TOML too.
	}
	return setup{
		prelude: codexPrelude,
		args:    args,
		files:   map[string][]byte{"ask.rules": []byte(codexRules)},
		env:     []string{"CODEX_HOME=" + launch.Home + "/.codex"},
	}
}
