package acp

import (
	"cmp"
	"os/exec"
	"regexp"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// opencode is the preset for OpenCode.
var opencode = preset{
	remedy:           "install it on the server's PATH with `npm install -g opencode-ai`",
	configure:        configureOpenCode,
	habits:           adapter.Habits{Yields: true},
	configuresSystem: true,
	titleIsName:      true,
	asksEarly:        true,
	// The model is set again, because a resumed session would keep the model of its last run.
	afterOpen: func(launch adapter.Launch, session sdk.SessionId) request {
		return request{sdk.AgentMethodSessionSetConfigOption, object{
			"sessionId": session, "configId": "model", "value": openCodeProviderOf(launch).id + "/" + launch.Model.Name(),
		}}
	},
}

// openCodePrelude refuses a repo that has OpenCode plugins, because no setting stops OpenCode from running their code.
// It then makes the plugin package look installed, so that OpenCode does not fetch it from npm at every start.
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

// openAIOwn matches OpenAI's own models, which need the Responses API. Others use Chat Completions, which every compatible server has.
var openAIOwn = regexp.MustCompile(`^(gpt-\d|o\d|codex-)`)

// openCodeProvider selects one of OpenCode's built-in API clients: by its ID, its npm package, and the path that it needs after the base URL.
type openCodeProvider struct{ id, client, path string }

func openCodeProviderOf(launch adapter.Launch) openCodeProvider {
	provider := launch.Model.Provider()
	switch {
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
	// OpenCode applies the last key that matches, and "*" is encoded first, so it is the default.
	// The two checks that are allowed would ask a second time about a call that was already permitted.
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
		// Without ripgrep on the host, these two tools would try to download it.
		permission["grep"] = "deny"
		permission["glob"] = "deny"
	}
	model := object{}
	if !launch.Traits.Blind() {
		// OpenCode takes a model that it does not know to be blind, and drops the images.
		model["modalities"] = object{"input": []string{"text", "image"}, "output": []string{"text"}}
	}
	if limits := launch.Limits(); limits.Context > 0 {
		model["limit"] = object{"context": limits.Context, "output": min(limits.Context/4, cmp.Or(limits.MaxOutput, limits.Context), 32_000)}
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
				"timeout": false, "headerTimeout": longTimeoutMillis, "chunkTimeout": longTimeoutMillis,
			},
		}},
		"instructions": []string{launch.ConfigDir + "/system.md"},
		"permission":   permission,
		"agent":        object{"title": object{"disable": true}},
		"experimental": object{"continue_loop_on_deny": true, "mcp_timeout": longTimeoutMillis},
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
