package claude

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// calls follows each tool call from its announcement, through its one gate, to its result.
type calls struct {
	home string
	// open holds the calls that have no result yet, by the CLI's ID.
	open map[string]*call
	// gates holds the requests for permission that have no answer yet, by our ID.
	gates map[string]gate
	// count numbers the gates.
	count int
}

type call struct {
	name string
	// verdict is nil until the call's gate is answered.
	verdict *adapter.Answer
}

// gate is a control request that waits for an Answer.
type gate struct {
	requestID json.RawMessage
	// hook is set for a hook_callback, which is answered in another form than a can_use_tool.
	hook bool
	call *call
}

// announce returns the toolCall event the first time that a call is mentioned, which may be in any of several kinds of line.
func (c *calls) announce(id, name string, input json.RawMessage) []adapter.Signal {
	if c.open[id] != nil {
		return nil
	}
	c.open[id] = &call{name: name}
	return emit(callEvent(id, name, input))
}

// request handles a control request. One that asks about a tool call becomes a Gate, and any other is refused.
func (c *calls) request(id json.RawMessage, req request) []adapter.Signal {
	hook := req.Subtype == "hook_callback"
	if hook {
		// A call with an agent_id belongs to a subagent, or to a side conversation of the CLI, such as the one that
		// writes a summary. Those never report their results, so they get no tools.
		if argument[string](req.Input, "agent_id") != "" && !c.subagentAtWork() {
			denial := gate{requestID: id, hook: true}.reply(adapter.Answer{Reason: "no tools here"})
			return []adapter.Signal{{Write: denial}}
		}
		req.ToolName = argument[string](req.Input, "tool_name")
		req.Input = argument[json.RawMessage](req.Input, "tool_input")
	}
	supported := hook || req.Subtype == "can_use_tool"
	if !supported || req.ToolName == "" {
		refusal := response{Subtype: "error", RequestID: id, Error: "Dispatch does not support this request: " + adapter.Excerpt(req.Subtype)}
		return []adapter.Signal{{Write: refusal.line()}}
	}
	// The CLI asks a second time about some calls that the hook has allowed, such as writes under .git.
	known := c.open[req.ToolUseID]
	if !hook && known != nil && known.verdict != nil {
		return []adapter.Signal{{Write: gate{requestID: id}.reply(*known.verdict)}}
	}
	c.count++
	gateID := "gate-" + strconv.Itoa(c.count)
	callID := cmp.Or(req.ToolUseID, gateID)
	signals := c.announce(callID, req.ToolName, req.Input)
	c.gates[gateID] = gate{requestID: id, hook: hook, call: c.open[callID]}
	return append(signals, adapter.Signal{
		Gate: &adapter.Gate{ID: gateID, CallID: callID, Action: action(req.ToolName, req.Input, c.home)},
	})
}

func (c *calls) subagentAtWork() bool {
	for _, open := range c.open {
		if open.name == agentTool {
			return true
		}
	}
	return false
}

// answer returns the line that answers a gate.
func (c *calls) answer(answer adapter.Answer) []byte {
	g, ok := c.gates[answer.GateID]
	if !ok {
		// The gate is not open. A response without a request ID could make the CLI exit, so send a line that it ignores.
		return input{Type: "keep_alive"}.line()
	}
	return g.reply(answer)
}

// answered closes a gate, and remembers the verdict in case the CLI asks about the same call again.
func (c *calls) answered(answer adapter.Answer) {
	if g, ok := c.gates[answer.GateID]; ok {
		g.call.verdict = &answer
		delete(c.gates, answer.GateID)
	}
}

func (g gate) reply(answer adapter.Answer) []byte {
	d := decision{Behavior: "allow"}
	if !answer.Allow {
		d = decision{Behavior: "deny", Message: cmp.Or(answer.Reason, "denied")}
	}
	if g.hook {
		d = decision{Hook: hookDecision{Event: "PreToolUse", Decision: d.Behavior, Reason: d.Message}}
	}
	return response{Subtype: "success", RequestID: g.requestID, Decision: d}.line()
}

// results returns a toolResult event for each block that finishes an open call.
func (c *calls) results(blocks content) (signals []adapter.Signal) {
	for _, block := range blocks {
		if block.Type != "tool_result" || c.open[block.ToolUseID] == nil {
			continue
		}
		delete(c.open, block.ToolUseID)
		var result content
		_ = decode(block.Result, &result) // This fails only if the result has no content.
		signals = append(signals, emit(run.Event{
			Type: run.EventToolResult, ID: block.ToolUseID, Text: result.text(), IsError: block.IsError,
		})...)
	}
	return signals
}
