package acp

import (
	"os/exec"
	"regexp"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

var opencode = preset{
	remedy:           "install it on the server's PATH with `npm install -g opencode-ai`",
	configure:        configureOpenCode,
	habits:           adapter.Habits{Yields: true},
	configuresSystem: true,
	titleIsName:      true,
	asksEarly:        true,
	// A resumed session would keep the model of its last run.
	tune: func(launch adapter.Launch, session sdk.SessionId) request {
		return request{sdk.AgentMethodSessionSetConfigOption, object{
			"sessionId": session, "configId": "model", "value": openCodeProviderOf(launch).id + "/" + launch.Model.Name(),
		}}
	},
}

// openCodePrelude refuses a repo with plugins, whose code OpenCode runs unasked whatever it is told.
// It then makes the plugin package look installed, or OpenCode fetches it from npm at every start.
const openCodePrelude = `if ls -A .opencode/plugin .opencode/plugins 2>/dev/null | grep -q '\.[jt]s$' ||
	grep -Eqs '"plugins?"[[:space:]]*:' opencode.json opencode.jsonc .opencode/opencode.json .opencode/opencode.jsonc; then
	echo '{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"this repo has OpenCode plugins, in .opencode or' \
		'opencode.json, which OpenCode would run without asking: choose another agent, or a ref without them"}}'
	exit 1
fi
dir="${XDG_CONFIG_HOME:-$HOME/.config}/opencode"
mkdir -p "$dir/node_modules"
echo '{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}' > "$dir/package-lock.json"
`

// openAIOwn matches OpenAI's own models, which need its Responses API. Others get Chat, which every compatible server has.
var openAIOwn = regexp.MustCompile(`^(gpt-\d|o\d|codex-)`)

// openCodeProvider names one of the clients that are built into OpenCode.
type openCodeProvider struct{ id, client, path string }

func openCodeProviderOf(launch adapter.Launch) openCodeProvider {
	switch provider := launch.Model.Provider(); {
	case provider == run.Anthropic:
		return openCodeProvider{"anthropic", "@ai-sdk/anthropic", "/v1"}
	case provider == run.Gemini:
		return openCodeProvider{"google", "@ai-sdk/google", "/v1beta"}
	case openAIOwn.MatchString(launch.Model.Name()):
		return openCodeProvider{"openai", "@ai-sdk/openai", ""}
	default:
		return openCodeProvider{"compatible", "@ai-sdk/openai-compatible", ""}
	}
}

func configureOpenCode(launch adapter.Launch) setup {
	// The last match wins, and "*" sorts first. The two that are allowed would ask a second time about one call.
	permission := object{
		"*": "ask", "external_directory": "allow", "doom_loop": "allow",
		"task": "deny", "question": "deny", "skill": "deny", "websearch": "deny",
	}
	if launch.ReadOnly {
		permission["edit"] = "deny"
	}
	if launch.NoShell {
		permission["bash"] = "deny"
	}
	if _, err := exec.LookPath("rg"); err != nil {
		// These two would download ripgrep.
		permission["grep"], permission["glob"] = "deny", "deny"
	}
	model := object{}
	if launch.ContextTokens > 0 {
		model["limit"] = object{"context": launch.ContextTokens, "output": min(launch.ContextTokens/4, 32_000)}
	}
	provider := openCodeProviderOf(launch)
	config := object{
		"$schema":           "https://opencode.ai/config.json",
		"model":             provider.id + "/" + launch.Model.Name(),
		"enabled_providers": []string{provider.id},
		"provider": object{provider.id: object{
			"npm":    provider.client,
			"models": object{launch.Model.Name(): model},
			"options": object{
				"baseURL": baseURL(launch) + provider.path, "apiKey": launch.Token,
				"timeout": false, "headerTimeout": patienceMillis, "chunkTimeout": patienceMillis,
			},
		}},
		"instructions": []string{launch.ConfigDir + "/system.md"},
		"permission":   permission,
		"agent":        object{"title": object{"disable": true}},
		"experimental": object{"continue_loop_on_deny": true, "mcp_timeout": patienceMillis},
		"share":        "disabled",
		"snapshot":     false,
		"formatter":    false,
		"lsp":          false,
	}
	return setup{
		prelude: openCodePrelude,
		files:   map[string][]byte{"opencode.json": encode(config), "system.md": []byte(launch.System)},
		env: []string{
			"OPENCODE_CONFIG=" + launch.ConfigDir + "/opencode.json",
			"OPENCODE_PURE=1",
			"OPENCODE_DISABLE_PROJECT_CONFIG=1",
			"OPENCODE_DISABLE_CLAUDE_CODE=1",
			"OPENCODE_DISABLE_EXTERNAL_SKILLS=1",
			"OPENCODE_DISABLE_DEFAULT_PLUGINS=1",
			"OPENCODE_DISABLE_AUTOUPDATE=1",
			"OPENCODE_DISABLE_MODELS_FETCH=1",
			"OPENCODE_DISABLE_LSP_DOWNLOAD=1",
		},
	}
}
