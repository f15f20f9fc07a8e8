package claude

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

const handshakeID = "init"

// codec translates Claude Code's stream-json protocol. Its state is split by subject among replies, calls and turn.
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

// Open returns the initialize request. It registers a hook that sees every tool call, and blocks the call if it gets no answer.
func (*codec) Open() []byte {
	return fmt.Appendf(nil, `{"type":"control_request","request_id":%q,"request":{"subtype":"initialize",`+
		`"hooks":{"PreToolUse":[{"hookCallbackIds":["gate"],"timeout":%d,"onFailure":"block"}]}}}`,
		handshakeID, int(longTimeout.Seconds()))
}

func (c *codec) Encode(command adapter.Command) []byte {
	if message := command.Message; message != nil {
		return input{Type: "user", UUID: message.ID, Composed: true, Message: &userText{Role: "user", Content: contentOf(*message)}}.line()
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

// Decode translates one line. It ignores the many kinds of line that the driver has no use for, such as keep-alives.
func (c *codec) Decode(line []byte) []adapter.Signal {
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	var out output
	if err := decode(line, &out); err != nil {
		return []adapter.Signal{adapter.Unreadable(line)}
	}
	switch out.Type {
	case "":
		return []adapter.Signal{adapter.Unreadable(line)}
	case "control_response":
		return c.handshake(out.Response)
	case "control_request":
		return c.calls.request(out.RequestID, out.Request)
	case "stream_event":
		if out.ParentCall != "" {
			return nil
		}
		return c.replies.stream(&out)
	case "assistant":
		return c.assistant(&out)
	case "user":
		if out.IsReplay {
			return c.turn.markTaken(out.UUID)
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

// handshake handles the response to Open. Any other control_response is the CLI's echo of one that we sent, and is ignored.
func (c *codec) handshake(response handshake) []adapter.Signal {
	if response.RequestID != handshakeID || c.turn.ready || c.turn.broken {
		return nil
	}
	if !response.Response.HooksApplied || !response.Response.FailsClosed {
		return c.turn.abort(run.SandboxInfrastructure, "hookRefused", fmt.Sprintf(
			"Claude Code did not accept the hook that guards its tool calls (%s): check that its managed settings allow hooks, or %s",
			cmp.Or(response.Error, "no reason given"), remedy))
	}
	c.turn.ready = true
	return []adapter.Signal{{Ready: &adapter.Ready{Session: cmp.Or(c.launch.Resume, c.launch.RunID)}}}
}

// assistant handles a line that holds finished blocks of a model's reply.
func (c *codec) assistant(out *output) []adapter.Signal {
	signals := c.replies.retract(out.Supersedes)
	if out.IsAPIError {
		// The CLI wrote this text, not the model, and it may still retry and continue the turn.
		c.turn.apiError = out.Error
		return append(signals, note("apiError", out.Message.Content.text())...)
	}
	c.turn.apiError = ""
	for _, block := range out.Message.Content {
		if block.Type == "tool_use" {
			signals = append(signals, c.calls.announce(block.ID, block.Name, block.Input)...)
		} else if !out.Aborted && out.ParentCall == "" {
			// An aborted block only repeats the deltas of a broken stream, and a subagent's words come back as its call's result.
			signals = append(signals, c.replies.addFinished(out.UUID, out.Message.ID, block)...)
		}
	}
	return signals
}

// system handles the CLI's reports about its own state.
func (c *codec) system(out *output) []adapter.Signal {
	switch out.Subtype {
	case "init":
		for _, server := range out.MCPServers {
			if server.Name == mcpServer && server.Status == "failed" && len(c.launch.ServerTools) > 0 {
				// The CLI would continue without Dispatch's tools, which the prompt and the run's mode depend on.
				return c.turn.abort(run.TransientUpstream, "toolsUnreachable", "Claude Code could not connect to Dispatch's tool server")
			}
		}
	case "session_state_changed":
		if out.State == "idle" {
			return c.turn.idleIfDue()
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
