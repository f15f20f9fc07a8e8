package acp

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"
	"golang.org/x/mod/semver"

	"github.com/dispatch/dispatch/internal/agent/adapter"
)

const (
	codexPackage = "@agentclientprotocol/codex-acp"
	// oldestCodexVersion is the oldest release of that package that the preset is tested against.
	oldestCodexVersion = "2.14.1"
)

// codex is the preset for OpenAI's Codex behind its ACP bridge.
var codex = preset{
	remedy:    "install it on the server's PATH with `npm install -g " + codexPackage + "`",
	check:     checkCodex,
	configure: configureCodex,
	habits:    adapter.Habits{Yields: true, Lingers: true, DropsKilledOutput: true},
	// The MCP server goes in the configuration, because session/new has no way to give it a timeout.
	configuresServer: true,
	warningPrefix:    "Model metadata for `",
}

// checkCodex reads the package.json of the bridge, whose program is dist/index.js in its package. The archived package
// @zed-industries/codex-acp has a program of the same name, which would ignore the preset's settings.
func checkCodex(program string) error {
	manifest, err := os.ReadFile(filepath.Join(filepath.Dir(program), "..", "package.json"))
	if err != nil {
		return fmt.Errorf("%s is not in a package of npm", program)
	}
	name := gjson.GetBytes(manifest, "name").Str
	version := gjson.GetBytes(manifest, "version").Str
	if name != codexPackage || semver.Compare("v"+version, "v"+oldestCodexVersion) < 0 {
		return fmt.Errorf("%s is from %s %s, and Dispatch needs %s %s or later: uninstall it", program, name, version, codexPackage, oldestCodexVersion)
	}
	return nil
}

//go:embed codex_launcher.js
var codexLauncher []byte

// codexPrelude installs codexRules in Codex's home. It renames the file into place, because several runs may share that home.
// It also makes an executable copy of the launcher, and tells that where the bridge is.
const codexPrelude = `mkdir -p "$CODEX_HOME/rules"
cat "$0/ask.rules" > "$CODEX_HOME/rules/ask.$DISPATCH_RUN_ID"
mv -f "$CODEX_HOME/rules/ask.$DISPATCH_RUN_ID" "$CODEX_HOME/rules/ask.rules"
cat "$0/launcher.cjs" > "$CODEX_PATH.$DISPATCH_RUN_ID"
chmod +x "$CODEX_PATH.$DISPATCH_RUN_ID"
mv -f "$CODEX_PATH.$DISPATCH_RUN_ID" "$CODEX_PATH"
export DISPATCH_CODEX_BRIDGE="$1"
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

		"sandbox_mode": "danger-full-access",
		// A login shell would replace the PATH.
		"allow_login_shell": false,

		"project_doc_max_bytes":       0,
		"web_search":                  "disabled",
		"check_for_update_on_startup": false,
		"analytics.enabled":           false,
		"features.shell_tool":         !launch.NoShell,
		"features.shell_snapshot":     false,
		"features.multi_agent":        false,
		"features.goals":              false,
		"features.plugins":            false,
		"features.apps":               false,
		"features.hooks":              false,
		"features.image_generation":   false,
		// With a terminal, the model could type into a running shell.
		"features.unified_exec_tty": false,
		"agents.enabled":            false,
		// Without this, a provider that is down would be tried for ever.
		"features.unbounded_connection_retries": false,
	}
	if launch.ContextTokens > 0 {
		config["model_context_window"] = launch.ContextTokens
	}
	for _, endpoint := range launch.MCPEndpoints() {
		server := "mcp_servers." + endpoint.Name
		config[server+".url"] = endpoint.URL
		config[server+".startup_timeout_sec"] = longTimeoutMillis / 1000
		config[server+".bearer_token_env_var"] = "OPENAI_API_KEY"
		config[server+".tool_timeout_sec"] = longTimeoutMillis / 1000
		config[server+".required"] = true
		// Otherwise the model would have to search for the server's tools.
		config[server+".omit_tools_from"] = []string{"deferred"}
	}
	var args []string
	for _, key := range slices.Sorted(maps.Keys(config)) {
		args = append(args, "-c", fmt.Sprintf("%s=%s", key, encode(config[key]))) // These JSON values are valid TOML too.
	}
	return setup{
		prelude: codexPrelude,
		files:   map[string][]byte{"ask.rules": []byte(codexRules), "launcher.cjs": codexLauncher, "args.json": encode(args)},
		env: []string{
			"CODEX_HOME=" + launch.Home + "/.codex",
			"CODEX_PATH=" + launch.Home + "/.codex/launcher.cjs",
			"DISPATCH_CODEX_ARGS=" + launch.ConfigDir + "/args.json",
			"INITIAL_AGENT_MODE=agent-full-access",
			"NO_BROWSER=1",
		},
	}
}
