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
	// open holds the calls that have no result yet, and gates those that have no answer.
	open  map[string]*call
	gates map[string]gate
	count int
}

type call struct {
	// verdict is nil until the call's gate is answered.
	verdict *adapter.Answer
}

// gate is a control request that waits for an Answer.
type gate struct {
	requestID json.RawMessage
	hook      bool
	call      *call
}

// announce yields the toolCall event, for whichever line names the call first.
func (c *calls) announce(id, name string, input json.RawMessage) []adapter.Signal {
	if c.open[id] != nil {
		return nil
	}
	c.open[id] = &call{}
	return emit(callEvent(id, name, input))
}

func (c *calls) request(id json.RawMessage, r request) []adapter.Signal {
	hook := r.Subtype == "hook_callback"
	if hook {
		// The CLI's side conversations, such as the one that writes a summary, report no results.
		if argument[string](r.Input, "agent_id") != "" {
			return []adapter.Signal{{Write: gate{requestID: id, hook: true}.reply(adapter.Answer{Reason: "no tools here"})}}
		}
		r.ToolName, r.Input = argument[string](r.Input, "tool_name"), argument[json.RawMessage](r.Input, "tool_input")
	}
	if (!hook && r.Subtype != "can_use_tool") || r.ToolName == "" {
		refusal := response{Subtype: "error", RequestID: id, Error: "Dispatch does not support this request: " + adapter.Excerpt(r.Subtype)}
		return []adapter.Signal{{Write: refusal.line()}}
	}
	// The CLI asks a second time about some calls that the hook has allowed, such as writes under .git.
	if known := c.open[r.ToolUseID]; !hook && known != nil && known.verdict != nil {
		return []adapter.Signal{{Write: gate{requestID: id}.reply(*known.verdict)}}
	}
	c.count++
	gateID := "gate-" + strconv.Itoa(c.count)
	callID := cmp.Or(r.ToolUseID, gateID)
	signals := c.announce(callID, r.ToolName, r.Input)
	c.gates[gateID] = gate{requestID: id, hook: hook, call: c.open[callID]}
	return append(signals, adapter.Signal{
		Gate: &adapter.Gate{ID: gateID, CallID: callID, Action: action(r.ToolName, r.Input, c.home)},
	})
}

func (c *calls) answer(a adapter.Answer) []byte {
	g, ok := c.gates[a.GateID]
	if !ok {
		// A line that the CLI ignores, where a response without an id could end it.
		return input{Type: "keep_alive"}.line()
	}
	return g.reply(a)
}

func (c *calls) answered(a adapter.Answer) {
	if g, ok := c.gates[a.GateID]; ok {
		g.call.verdict = &a
		delete(c.gates, a.GateID)
	}
}

func (g gate) reply(a adapter.Answer) []byte {
	d := decision{Behavior: "allow"}
	if !a.Allow {
		d = decision{Behavior: "deny", Message: cmp.Or(a.Reason, "denied")}
	}
	if g.hook {
		d = decision{Hook: hookDecision{Event: "PreToolUse", Decision: d.Behavior, Reason: d.Message}}
	}
	return response{Subtype: "success", RequestID: g.requestID, Decision: d}.line()
}

func (c *calls) results(blocks content) (signals []adapter.Signal) {
	for _, b := range blocks {
		if b.Type != "tool_result" || c.open[b.ToolUseID] == nil {
			continue
		}
		delete(c.open, b.ToolUseID)
		var result content
		_ = decode(b.Result, &result) // fails only when the result has no content
		signals = append(signals, emit(run.Event{
			Type: run.EventToolResult, ID: b.ToolUseID, Text: result.text(), IsError: b.IsError,
		})...)
	}
	return signals
}
