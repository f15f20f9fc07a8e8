package acp

import (
	"encoding/json"
	"slices"
	"strconv"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
)

// gate is a request for permission that has not been answered yet.
type gate struct {
	requestID json.RawMessage
	options   []sdk.PermissionOption
	call      *call
}

// permission handles the agent's request for permission to run a tool call.
func (c *codec) permission(m message) {
	var request sdk.RequestPermissionRequest
	if err := json.Unmarshal(m.Params, &request); err != nil {
		c.write(message{ID: m.ID, Error: sdk.NewInvalidParams(adapter.Excerpt(err.Error()))})
		return
	}
	g := gate{requestID: m.ID, options: request.Options}
	if !c.prompted {
		c.write(g.cancel())
		return
	}
	c.acknowledge()
	toolCall, known := c.calls[request.ToolCall.ToolCallId]
	if !known {
		toolCall = c.newCall(request.ToolCall.ToolCallId)
	}
	g.call = toolCall
	toolCall.merge(request.ToolCall)
	toolCall.held = append(toolCall.held, g)
	if known && !toolCall.announced && c.preset.asksEarly {
		// The arguments are still to come, and the policy needs them. toolUpdate raises the gate then.
		return
	}
	c.announce(toolCall)
	c.raiseHeldGates(toolCall)
}

// raiseHeldGates passes the requests for permission that a call has collected on to the driver.
func (c *codec) raiseHeldGates(toolCall *call) {
	for _, g := range toolCall.held {
		c.gateCount++
		id := "gate-" + strconv.Itoa(c.gateCount)
		c.gates[id] = g
		c.signal(adapter.Signal{Gate: &adapter.Gate{ID: id, CallID: toolCall.id, Action: c.action(&toolCall.description)}})
	}
	toolCall.held = nil
}

// yield prepares the explanation for the calls that a Yield cancels. Left to itself, the agent would tell its model that a human refused them.
func (c *codec) yield() {
	c.yielding = true
	c.preface = "Your last tool call was neither run nor refused: it gave way to the message below. Make it again if it is still needed."
	for _, g := range c.gates {
		g.call.denial = "Not run: the call gave way to a message."
	}
}

// answered closes a gate. It keeps the reason for a denial, because ACP has no way to send that with the answer.
func (c *codec) answered(answer adapter.Answer) {
	g, open := c.gates[answer.GateID]
	delete(c.gates, answer.GateID)
	if !open || answer.Allow || c.yielding {
		return
	}
	g.call.denial = "The tool call was denied."
	if answer.Reason != "" {
		g.call.denial = "The tool call was denied: " + answer.Reason
	}
	c.denial = g.call.denial
}

// answer selects the option that allows or rejects this one call. If the agent offers only "always",
// the request is cancelled, because the agent would then never ask about later calls.
func (g gate) answer(allow bool) message {
	kind := sdk.PermissionOptionKindRejectOnce
	if allow {
		kind = sdk.PermissionOptionKindAllowOnce
	}
	i := slices.IndexFunc(g.options, func(o sdk.PermissionOption) bool { return o.Kind == kind })
	if i < 0 {
		return g.cancel()
	}
	return g.respond(sdk.NewRequestPermissionOutcomeSelected(g.options[i].OptionId))
}

func (g gate) cancel() message { return g.respond(sdk.NewRequestPermissionOutcomeCancelled()) }

func (g gate) respond(outcome sdk.RequestPermissionOutcome) message {
	return message{ID: g.requestID, Result: encode(sdk.RequestPermissionResponse{Outcome: outcome})}
}
