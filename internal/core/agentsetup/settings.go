package agentsetup

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"
)

const (
	settingsFile = ".claude/settings.json"
	mcpFile      = ".mcp.json"
)

// Hook is a command, or another handler, that a repo wants to run at a point of an agent's work.
type Hook struct {
	// Event is Claude Code's name for that point, such as PreToolUse. Matcher selects the tools that the hook is for.
	Event   string `json:"event"`
	Matcher string `json:"matcher,omitempty"`
	// Command is empty for a handler that only Claude Code can run, such as a prompt.
	Command        string `json:"command,omitempty"`
	TimeoutSeconds int    `json:"timeout,omitempty"`
	// Handler is the handler as it was written.
	Handler json.RawMessage `json:"handler"`
	// Root is the worktree of the hook's repo. Package environment sets it.
	Root string `json:"root,omitempty"`
}

// claudeSettings is the part of Claude Code's settings that is read.
type claudeSettings struct {
	Env         map[string]json.RawMessage `json:"env"`
	Permissions struct {
		Deny []string `json:"deny"`
		Ask  []string `json:"ask"`
	} `json:"permissions"`
	Hooks map[string][]struct {
		Matcher string            `json:"matcher"`
		Hooks   []json.RawMessage `json:"hooks"`
	} `json:"hooks"`
	DisableAllHooks bool     `json:"disableAllHooks"`
	DisabledServers []string `json:"disabledMcpjsonServers"`
}

// ignoredSettings are the keys that would change what a run does, and that a repo cannot set, each with the reason.
var ignoredSettings = [][2]string{
	{"apiKeyHelper", "the gateway holds the keys"},
	{"model", "the request, the space or the agent chooses the model"},
	{"agent", "the request or the team file chooses the agent"},
	{"enabledPlugins", "plugins are not installed"},
	{"outputStyle", "output styles are not read"},
	{"sandbox", "the run has Dispatch's sandbox"},
	{"permissions.additionalDirectories", "a run sees only its own space"},
}

// readJSON decodes a file that may have comments and trailing commas, and returns it as plain JSON. A mistake gives a notice.
func readJSON[T any](r *reader, name string, into *T) (plain []byte, ok bool) {
	if !r.has(name) {
		return nil, false
	}
	text, _ := r.text(name)
	plain, err := hujson.Standardize([]byte(cmp.Or(text, "{}") + "\n"))
	if err == nil {
		err = json.Unmarshal(plain, into)
	}
	if err != nil {
		r.notice("%s is not used, since it cannot be read: %v.", name, err)
	}
	return plain, err == nil
}

func (r *reader) readSettings() {
	var settings claudeSettings
	plain, ok := readJSON(r, settingsFile, &settings)
	if !ok {
		return
	}
	for _, ignored := range ignoredSettings {
		if gjson.GetBytes(plain, ignored[0]).Exists() {
			r.notice("%s in %s is ignored: %s.", ignored[0], settingsFile, ignored[1])
		}
	}
	r.disabledServers = settings.DisabledServers

	for _, name := range slices.Sorted(maps.Keys(settings.Env)) {
		value := gjson.ParseBytes(settings.Env[name]).String()
		if err := run.ValidateVariable(name, value); err != nil || len(r.setup.Env) >= run.MaxVariables {
			r.notice("The variable %s in %s is not set: %v.", name, settingsFile, cmp.Or(err, errors.New("there are too many")))
			continue
		}
		if r.setup.Env == nil {
			r.setup.Env = map[string]string{}
		}
		r.setup.Env[name] = value
	}

	r.addRules(policy.Deny, settings.Permissions.Deny)
	r.addRules(policy.Prompt, settings.Permissions.Ask)
	if !settings.DisableAllHooks {
		r.addHooks(settings)
	}
}

func (r *reader) addRules(effect policy.Effect, written []string) {
	for _, text := range written {
		rule := policy.RepoRule{Effect: effect, Written: strings.TrimSpace(text)}
		if rule.Valid() {
			r.setup.Rules = append(r.setup.Rules, rule)
		} else {
			r.notice("The rule %q in %s is not used: write it as TOOL or TOOL(PATTERN).", text, settingsFile)
		}
	}
}

func (r *reader) addHooks(settings claudeSettings) {
	for _, event := range slices.Sorted(maps.Keys(settings.Hooks)) {
		for _, group := range settings.Hooks[event] {
			for _, handler := range group.Hooks {
				hook := Hook{Event: event, Matcher: group.Matcher, Handler: handler, TimeoutSeconds: int(gjson.GetBytes(handler, "timeout").Int())}
				if kind := gjson.GetBytes(handler, "type").Str; kind == "command" || kind == "" {
					hook.Command = gjson.GetBytes(handler, "command").Str
					for _, argument := range gjson.GetBytes(handler, "args").Array() {
						hook.Command += " " + strconv.Quote(argument.String())
					}
				}
				r.setup.Hooks = append(r.setup.Hooks, hook)
			}
		}
	}
}

func (r *reader) readMCP() {
	var file struct {
		Servers map[string]json.RawMessage `json:"mcpServers"`
	}
	plain, ok := readJSON(r, mcpFile, &file)
	if !ok {
		return
	}
	if file.Servers == nil && len(gjson.ParseBytes(plain).Map()) > 0 {
		r.notice(`%s has no "mcpServers", so no server is read from it.`, mcpFile)
	}

	r.setup.MCP = map[string]team.MCPServer{}
	for _, written := range slices.Sorted(maps.Keys(file.Servers)) {
		if slices.Contains(r.disabledServers, written) || gjson.GetBytes(file.Servers[written], "disabled").Bool() {
			continue
		}
		var server team.MCPServer
		name := team.MCPName(written)
		err := json.Unmarshal(file.Servers[written], &server)
		if err == nil {
			err = server.Validate(name)
		}
		if err != nil {
			r.notice("A server of %s is left out: %v.", mcpFile, err)
			continue
		}
		r.setup.MCP[name] = server
	}
}
