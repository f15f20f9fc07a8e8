package claude

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/tidwall/gjson"
)

// This file hands a repo's set-up to Claude Code, in files that the agent cannot change. The ACP preset for Claude Code uses it too.

// pluginName is that of the plugin which holds the repo's skills. Claude Code puts it before their names.
const pluginName = "repo"

type settings struct {
	// Attribution is left empty, which turns off the CLI's own in commits and pull requests. Dispatch's prompt says which trailers to add.
	Attribution struct {
		Commit string `json:"commit"`
		PR     string `json:"pr"`
	} `json:"attribution"`
	// SkipWebFetchPreflight keeps the CLI from asking Anthropic about each host. The run's allow-list decides instead.
	SkipWebFetchPreflight bool                   `json:"skipWebFetchPreflight"`
	Permissions           permissions            `json:"permissions"`
	Hooks                 map[string][]hookGroup `json:"hooks,omitempty"`
}

type permissions struct {
	Ask  []string `json:"ask,omitempty"`
	Deny []string `json:"deny,omitempty"`
	// Folders may be read without a second question.
	Folders []string `json:"additionalDirectories,omitempty"`
}

type hookGroup struct {
	Matcher string            `json:"matcher,omitempty"`
	Hooks   []json.RawMessage `json:"hooks"`
}

// Settings returns the CLI's settings, as JSON. ask names the tools for which it must ask permission.
func Settings(launch adapter.Launch, ask []string) []byte {
	all := settings{SkipWebFetchPreflight: true, Permissions: permissions{Ask: ask, Folders: launch.Readable}, Hooks: map[string][]hookGroup{}}
	for _, rule := range launch.Setup.Rules {
		if rule.Effect == policy.Deny && !decidedByDriver(rule) {
			all.Permissions.Deny = append(all.Permissions.Deny, rule.Written)
		}
	}
	for _, h := range launch.Setup.Hooks {
		all.Hooks[h.Event] = append(all.Hooks[h.Event], hookGroup{Matcher: h.Matcher, Hooks: []json.RawMessage{handlerOf(h, launch.Dir)}})
	}
	encoded, _ := json.Marshal(all) // Strings, and JSON that was parsed before, always encode.
	return encoded
}

// decidedByDriver reports whether the driver's gate covers all that a rule means, so that the CLI need not know it.
// A denial by the gate is in the run's log, and one by the CLI is not. The CLI does get the rules on reading, since
// it also keeps those files out of its searches.
func decidedByDriver(rule policy.RepoRule) bool {
	tool, _, _ := strings.Cut(rule.Written, "(")
	return slices.Contains([]string{"Bash", "Edit", "Write", "WebFetch"}, tool) || strings.HasPrefix(tool, "mcp__")
}

// handlerOf returns a hook's handler. In a space with several repos, its command is made to start in its own.
func handlerOf(h agentsetup.Hook, workDir string) json.RawMessage {
	if h.Command == "" || h.Root == workDir {
		return h.Handler
	}
	command := policy.Quote("cd", h.Root) + ` && export CLAUDE_PROJECT_DIR="$PWD" && ` + h.Command
	handler, _ := json.Marshal(struct { // Strings and numbers always encode.
		Type    string `json:"type"`
		Command string `json:"command"`
		Timeout int    `json:"timeout,omitempty"`
	}{"command", command, h.TimeoutSeconds})
	return handler
}

// Agents returns the definitions of the repo's subagents, as a JSON object.
func Agents(launch adapter.Launch) []byte {
	type definition struct {
		Description     string   `json:"description"`
		Prompt          string   `json:"prompt"`
		Tools           []string `json:"tools,omitempty"`
		DisallowedTools []string `json:"disallowedTools,omitempty"`
		Model           string   `json:"model,omitempty"`
	}
	all := map[string]definition{}
	for _, s := range launch.Setup.Subagents {
		all[s.Name] = definition{
			Description: cmp.Or(s.Description, s.Name), Prompt: s.Prompt, Tools: s.Tools, DisallowedTools: s.DisallowedTools, Model: s.Model,
		}
	}
	encoded, _ := json.Marshal(all) // Strings always encode.
	return encoded
}

// PluginDir returns the folder of the plugin that PluginFiles make up.
func PluginDir(launch adapter.Launch) string { return filepath.Join(launch.ConfigDir, pluginName) }

// PluginFiles returns the files of a plugin with the repo's skills, by their paths from Launch.ConfigDir.
func PluginFiles(launch adapter.Launch) map[string][]byte {
	files := map[string][]byte{}
	for _, s := range launch.Setup.Skills {
		files[pluginName+"/.claude-plugin/plugin.json"] = fmt.Appendf(nil, `{"name":%q}`, pluginName)

		name := strings.ReplaceAll(s.Name, ":", "-")
		// A string in JSON is one in YAML too.
		files[pluginName+"/skills/"+name+"/SKILL.md"] = fmt.Appendf(nil, "---\nname: %s\ndescription: %s\n---\n%s\n",
			gjson.AppendJSONString(nil, name), gjson.AppendJSONString(nil, s.Description), s.Text())
	}
	return files
}
