// Package claude is the adapter for the Claude Code CLI, driven over its
// stream-json protocol with a hook that puts every tool call to the driver.
package claude

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

const (
	// longTimeout is how long the CLI waits for the gateway or the driver. They keep it waiting through
	// pauses, approvals and restarts, and it is the driver's watchdog that decides when a wait is too long.
	longTimeout = 7 * 24 * time.Hour
	// maxShellTimeout is the longest that a command may ask to run.
	maxShellTimeout = 4 * time.Hour
	// maxRetries makes the CLI give up on a failing provider after about 20 seconds. A server restart uses up one retry.
	maxRetries = 5

	// mcpServer is the name under which the CLI knows the gateway's MCP server.
	mcpServer = team.OwnMCPServer

	mcpFile      = "mcp.json"
	settingsFile = "settings.json"
	agentsFile   = "agents.json"
	systemFile   = "system.md"
)

// Adapter starts the claude program that is on the server's PATH.
type Adapter struct{}

// Process describes how to start Claude Code. It returns a *run.InvalidError
// if the provider is not Anthropic, or if the CLI is missing or too old.
func (Adapter) Process(launch adapter.Launch) (adapter.Process, error) {
	if launch.Model.Provider() != run.Anthropic {
		return adapter.Process{}, run.Invalidf(
			"the claude adapter cannot run %q: choose anthropic/NAME, or use the builtin or acp adapter", launch.Model)
	}
	program, err := findProgram()
	if err != nil {
		return adapter.Process{}, err
	}
	mcp, err := mcpConfig(launch)
	if err != nil {
		return adapter.Process{}, fmt.Errorf("write the MCP config: %w", err)
	}
	files := PluginFiles(launch)
	files[mcpFile] = mcp
	files[settingsFile] = Settings(launch, nil)
	files[agentsFile] = Agents(launch)
	files[systemFile] = []byte(launch.System)
	return adapter.Process{
		Argv:          append([]string{program}, arguments(launch)...),
		Env:           environment(launch),
		Files:         files,
		Mounts:        []string{installation(program)},
		SteersMidTurn: true,
	}, nil
}

// arguments returns the CLI's flags. Each value is joined to its flag with "=", so that it cannot be read as a flag itself.
func arguments(launch adapter.Launch) []string {
	session := "--session-id=" + launch.RunID
	if launch.Resume != "" {
		session = "--resume=" + launch.Resume
	}
	args := []string{
		"--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json",
		"--include-partial-messages", "--replay-user-messages",
		"--permission-mode=manual", "--permission-prompt-tool=stdio",
		// The settings in the worktree could redirect the model's traffic, and the agent can edit them.
		// So the CLI reads none, and gets the safe parts of the starting commit's from Dispatch.
		"--setting-sources=", "--strict-mcp-config",
		"--agents=" + filepath.Join(launch.ConfigDir, agentsFile),
		"--settings=" + filepath.Join(launch.ConfigDir, settingsFile),
		"--mcp-config=" + filepath.Join(launch.ConfigDir, mcpFile),
		"--append-system-prompt-file=" + filepath.Join(launch.ConfigDir, systemFile),
		// Otherwise a resumed session keeps the system prompt of its first run.
		"--system-prompt-snapshot=off",
		"--tools=" + strings.Join(ToolNames(launch), ","),
		"--model=" + launch.Model.Name(),
		session,
	}
	if len(launch.Setup.Skills) == 0 {
		return append(args, "--disable-slash-commands")
	}
	return append(args, "--plugin-dir="+PluginDir(launch))
}

func environment(launch adapter.Launch) []string {
	credential := "ANTHROPIC_API_KEY="
	if launch.Subscription {
		credential = "CLAUDE_CODE_OAUTH_TOKEN="
	}
	return append([]string{
		credential + launch.Token,
		"ANTHROPIC_BASE_URL=" + launch.Gateway + "/anthropic",
		"CLAUDE_CONFIG_DIR=" + filepath.Join(launch.Home, ".claude"),
		"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS=1",
	}, Tuning(launch)...)
}

// Tuning returns the environment that adapts Claude Code to a run. The ACP preset for Claude Code uses it too.
func Tuning(launch adapter.Launch) []string {
	env := []string{
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1",
		// The policy judges relative paths from the working directory, so a cd must not outlast its command.
		"CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR=1",
		// Dispatch's own prompt already holds the memories and each repo's instructions.
		"CLAUDE_CODE_DISABLE_AUTO_MEMORY=1",
		"CLAUDE_CODE_DISABLE_CLAUDE_MDS=1",
		"CLAUDE_CODE_MAX_RETRIES=" + strconv.Itoa(maxRetries),
		fmt.Sprintf("BASH_MAX_TIMEOUT_MS=%d", maxShellTimeout.Milliseconds()),
	}
	for _, timeout := range []string{
		"API_TIMEOUT_MS", "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS",
		"MCP_TIMEOUT", "MCP_CONNECT_TIMEOUT_MS", "MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT",
	} {
		env = append(env, fmt.Sprintf("%s=%d", timeout, longTimeout.Milliseconds()))
	}
	if launch.StandardAPI {
		env = append(env, "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS=1")
	}
	if launch.ContextTokens > 0 {
		size := strconv.Itoa(launch.ContextTokens)
		env = append(env, "CLAUDE_CODE_MAX_CONTEXT_TOKENS="+size, "CLAUDE_CODE_AUTO_COMPACT_WINDOW="+size)
	}
	return env
}

// mcpConfig returns the file that points the CLI at the gateway's MCP servers.
func mcpConfig(launch adapter.Launch) ([]byte, error) {
	type server struct {
		Type    string            `json:"type"`
		URL     string            `json:"url"`
		Headers map[string]string `json:"headers"`
		// AlwaysLoad makes the first turn wait for the server's tools.
		AlwaysLoad bool `json:"alwaysLoad"`
	}
	servers := map[string]server{}
	for _, endpoint := range launch.MCPEndpoints() {
		servers[endpoint.Name] = server{
			Type:       "http",
			URL:        endpoint.URL,
			Headers:    map[string]string{"Authorization": "Bearer " + launch.Token},
			AlwaysLoad: true,
		}
	}
	return json.Marshal(map[string]map[string]server{"mcpServers": servers})
}
