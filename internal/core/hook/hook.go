// Package hook is Claude Code's protocol for hooks, for the agents that do not speak it themselves: which hooks an event
// sets off, what they read, and what their exit status and output mean. It does no I/O.
package hook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/agentsetup"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// The events that the driver can report of any agent.
const (
	SessionStart     = "SessionStart"
	UserPromptSubmit = "UserPromptSubmit"
	PreToolUse       = "PreToolUse"
	PostToolUse      = "PostToolUse"
	Stop             = "Stop"
)

// DefaultTimeout is how long a hook may take that names no timeout.
const DefaultTimeout = 10 * time.Minute

// blockingStatus is the exit status with which a hook blocks what it was asked about.
const blockingStatus = 2

const maxTextBytes = 10 << 10

// Portable reports whether a hook can run for any agent, and not only in Claude Code.
func Portable(h agentsetup.Hook) bool {
	return h.Command != "" && slices.Contains([]string{SessionStart, UserPromptSubmit, PreToolUse, PostToolUse, Stop}, h.Event)
}

// Input is what a hook reads on its standard input.
type Input struct {
	Event     string `json:"hook_event_name"`
	SessionID string `json:"session_id"`
	Dir       string `json:"cwd"`
	// Source, for SessionStart, is "startup" or "resume".
	Source string `json:"source,omitempty"`
	Prompt string `json:"prompt,omitempty"`

	Tool         string          `json:"tool_name,omitempty"`
	ToolInput    json.RawMessage `json:"tool_input,omitempty"`
	ToolResponse string          `json:"tool_response,omitempty"`

	// StopHookActive, for Stop, says that the agent has already gone on once because of such a hook.
	StopHookActive bool `json:"stop_hook_active"`
}

// ForTool returns the inputs for one tool call of any agent, under the name that Claude Code has for such a tool.
// A call that changes several files gives an input for each. arguments are the agent's own, and are passed on too.
func ForTool(event, dir string, action run.Action, arguments json.RawMessage) []Input {
	if !gjson.ParseBytes(arguments).IsObject() {
		arguments = json.RawMessage("{}")
	}
	with := func(tool, key, value string) Input {
		// Setting a string under a plain key of an object cannot fail.
		toolInput, _ := sjson.SetBytes(slices.Clone(arguments), key, value)
		return Input{Event: event, Tool: tool, ToolInput: toolInput}
	}

	switch action.Kind {
	case run.ActionShell:
		return []Input{with("Bash", "command", action.Command)}
	case run.ActionFetch:
		return []Input{with("WebFetch", "url", action.Command)}
	case run.ActionRead, run.ActionWrite:
		var inputs []Input
		for _, name := range slices.Concat(action.Paths, action.Deletes) {
			if !path.IsAbs(name) {
				name = path.Join(dir, name)
			}
			inputs = append(inputs, with(fileTool(action), "file_path", name))
		}
		if len(inputs) > 0 {
			return inputs
		}
		return []Input{{Event: event, Tool: fileTool(action), ToolInput: arguments}}
	case run.ActionServer:
		return []Input{{Event: event, Tool: run.MCPTool(team.OwnMCPServer, action.Tool), ToolInput: arguments}}
	default:
		return []Input{{Event: event, Tool: action.Tool, ToolInput: arguments}}
	}
}

func fileTool(action run.Action) string {
	name := strings.ToLower(action.Tool)
	switch {
	case action.Kind == run.ActionWrite && strings.HasPrefix(name, "write"):
		return "Write"
	case action.Kind == run.ActionWrite:
		return "Edit"
	case strings.Contains(name, "search") || strings.Contains(name, "grep"):
		return "Grep"
	case strings.Contains(name, "find") || strings.Contains(name, "glob"):
		return "Glob"
	}
	return "Read"
}

// Matches reports whether a hook is to run for an input.
func Matches(h agentsetup.Hook, input Input) bool {
	if h.Event != input.Event {
		return false
	}
	subject := input.Tool + input.Source
	if h.Matcher == "" || h.Matcher == "*" || subject == "" {
		return true
	}
	fits, err := regexp.MatchString("^(?:"+strings.NewReplacer(", ", "|", ",", "|").Replace(h.Matcher)+")$", subject)
	return err == nil && fits
}

// Outcome is what the hooks of one event have said.
type Outcome struct {
	// Blocked is set if a hook has refused the action or the prompt, or wants the agent to go on. Reason is then for the agent.
	Blocked bool
	Reason  string
	// Context is text to add to the agent's conversation.
	Context string
	// Failures describe the hooks that broke. They block nothing, and are for the user.
	Failures []string
}

// Add takes in how one hook ended.
func (o *Outcome) Add(h agentsetup.Hook, status int, stdout, stderr string) {
	stdout = strings.TrimSpace(stdout)
	stderr = strings.TrimSpace(stderr)
	switch {
	case status == blockingStatus:
		o.block(cmp.Or(stderr, stdout))
	case status != 0:
		o.Fail(h, fmt.Sprintf("it exited with status %d. %s", status, stderr))
	case strings.HasPrefix(stdout, "{") && gjson.Valid(stdout):
		o.addJSON(gjson.Parse(stdout))
	case h.Event == SessionStart || h.Event == UserPromptSubmit:
		o.addContext(stdout)
	}
}

// Fail notes that a hook broke.
func (o *Outcome) Fail(h agentsetup.Hook, why string) {
	o.Failures = append(o.Failures, fmt.Sprintf("the repo's %s hook %q failed: %s", h.Event, run.Headline(h.Command, 80), run.Headline(why, 300)))
}

// addJSON reads a hook's structured answer. An "allow" changes nothing, since a repo cannot loosen the policy.
// An "ask" blocks, since the hook's author did not want the call to run unattended.
func (o *Outcome) addJSON(answer gjson.Result) {
	specific := answer.Get("hookSpecificOutput")
	decision := specific.Get("permissionDecision").Str
	switch {
	case decision == "deny" || decision == "ask":
		o.block(specific.Get("permissionDecisionReason").Str)
	case answer.Get("decision").Str == "block":
		o.block(answer.Get("reason").Str)
	}
	o.addContext(specific.Get("additionalContext").Str)
}

func (o *Outcome) block(reason string) {
	o.Blocked = true
	o.Reason = appendText(o.Reason, cmp.Or(reason, "It gave no reason."))
}

func (o *Outcome) addContext(text string) { o.Context = appendText(o.Context, text) }

func appendText(text, more string) string {
	return run.Clip(strings.TrimSpace(text+"\n"+run.Readable(more)), maxTextBytes)
}
