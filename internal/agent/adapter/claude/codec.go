package claude

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

const handshakeID = "init"

type codec struct {
	launch  adapter.Launch
	replies replies
	calls   calls
	turn    turn
}

// Codec returns a fresh translator.
func (Adapter) Codec(launch adapter.Launch) adapter.Codec {
	return &codec{
		launch:  launch,
		replies: replies{byLine: map[string][]string{}},
		calls:   calls{home: launch.Home, open: map[string]*call{}, gates: map[string]gate{}},
		turn:    turn{resuming: launch.Resume != "", waiting: map[string]bool{}},
	}
}

// Open registers the hook that sees every tool call, and blocks the call if it gets no answer.
func (*codec) Open() []byte {
	return fmt.Appendf(nil, `{"type":"control_request","request_id":%q,"request":{"subtype":"initialize",`+
		`"hooks":{"PreToolUse":[{"hookCallbackIds":["gate"],"timeout":%d,"onFailure":"block"}]}}}`,
		handshakeID, int(patience.Seconds()))
}

func (c *codec) Encode(command adapter.Command) []byte {
	if m := command.Message; m != nil {
		return input{Type: "user", UUID: m.ID, Composed: true, Message: &userText{Role: "user", Content: m.Text}}.line()
	}
	return c.calls.answer(*command.Answer)
}

func (c *codec) Sent(command adapter.Command) {
	if command.Message != nil {
		c.turn.waiting[command.Message.ID] = true
	}
	if command.Answer != nil {
		c.calls.answered(*command.Answer)
	}
}

// Decode yields nothing for a kind of line that it does not know: the CLI has many, keep-alives among them.
func (c *codec) Decode(line []byte) []adapter.Signal {
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	var out output
	if err := decode(line, &out); err != nil || out.Type == "" {
		return []adapter.Signal{adapter.Unreadable(line)}
	}
	switch out.Type {
	case "control_response":
		return c.handshake(out.Response)
	case "control_request":
		return c.calls.request(out.RequestID, out.Request)
	case "stream_event":
		return c.replies.stream(&out)
	case "assistant":
		return c.assistant(&out)
	case "user":
		if out.IsReplay {
			return c.turn.take(out.UUID)
		}
		return c.calls.results(out.Message.Content)
	case "command_lifecycle":
		return c.turn.lifecycle(out.CommandUUID, out.State)
	case "system":
		return c.system(&out)
	case "result":
		return c.turn.end(&out)
	}
	return nil
}

// handshake passes over the other responses, which are echoes of our own.
func (c *codec) handshake(h handshake) []adapter.Signal {
	if h.RequestID != handshakeID || c.turn.ready || c.turn.broken {
		return nil
	}
	if !h.Response.HooksApplied || !h.Response.FailsClosed {
		return c.turn.abort(run.SandboxInfrastructure, "hookRefused", fmt.Sprintf(
			"Claude Code did not accept the hook that guards its tool calls (%s): check that its managed settings allow hooks, or %s",
			cmp.Or(h.Error, "no reason given"), remedy))
	}
	c.turn.ready = true
	return []adapter.Signal{{Ready: &adapter.Ready{Session: cmp.Or(c.launch.Resume, c.launch.RunID)}}}
}

func (c *codec) assistant(out *output) []adapter.Signal {
	signals := c.replies.retract(out.Supersedes)
	if out.IsAPIError {
		// These are the CLI's words, not the model's, and the turn may yet go on.
		c.turn.apiError = out.Error
		return append(signals, note("apiError", out.Message.Content.text())...)
	}
	c.turn.apiError = ""
	for _, b := range out.Message.Content {
		if b.Type == "tool_use" {
			signals = append(signals, c.calls.announce(b.ID, b.Name, b.Input)...)
		} else if !out.Aborted { // an aborted block repeats the deltas of a broken stream
			signals = append(signals, c.replies.whole(out.UUID, out.Message.ID, b)...)
		}
	}
	return signals
}

func (c *codec) system(out *output) []adapter.Signal {
	switch out.Subtype {
	case "init":
		for _, server := range out.MCPServers {
			if server.Name == mcpServer && server.Status == "failed" && len(c.launch.ServerTools) > 0 {
				// The CLI would carry on without the tools that the prompt and the mode count on.
				return c.turn.abort(run.TransientUpstream, "toolsUnreachable", "Claude Code could not connect to Dispatch's tool server")
			}
		}
	case "session_state_changed":
		if out.State == "idle" {
			return c.turn.settle()
		}
	case "background_tasks_changed":
		c.turn.background = len(out.Tasks)
	case "api_retry":
		return note("apiRetry", fmt.Sprintf("a model call failed (%s); retry %d", out.Error, out.Attempt))
	case "compact_boundary":
		return note("compacted", "Claude Code summarised its conversation to make room")
	}
	return nil
}

func emit(event run.Event) []adapter.Signal { return []adapter.Signal{{Event: &event}} }

func note(code, text string) []adapter.Signal { return []adapter.Signal{adapter.Note(code, text)} }
