package acp

import (
	"encoding/json"
	"slices"
	"strconv"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
)

// gate is a request for permission without its answer.
type gate struct {
	requestID json.RawMessage
	options   []sdk.PermissionOption
	call      *call
}

func (c *codec) permission(m message) {
	var r sdk.RequestPermissionRequest
	if err := json.Unmarshal(m.Params, &r); err != nil {
		c.write(message{ID: m.ID, Error: sdk.NewInvalidParams(adapter.Excerpt(err.Error()))})
		return
	}
	g := gate{requestID: m.ID, options: r.Options}
	if !c.prompted {
		c.write(g.cancel())
		return
	}
	c.taken()
	t, known := c.calls[r.ToolCall.ToolCallId]
	if !known {
		t = c.newCall(r.ToolCall.ToolCallId)
	}
	g.call = t
	t.absorb(r.ToolCall)
	t.held = append(t.held, g)
	if known && !t.announced && c.preset.asksEarly {
		return
	}
	c.announce(t)
	c.raiseHeld(t)
}

func (c *codec) raiseHeld(t *call) {
	for _, g := range t.held {
		c.gateCount++
		id := "gate-" + strconv.Itoa(c.gateCount)
		c.gates[id] = g
		c.signal(adapter.Signal{Gate: &adapter.Gate{ID: id, CallID: t.id, Action: c.action(&t.description)}})
	}
	t.held = nil
}

// yield words what happened to the calls that wait, which agents report as a human's refusal.
func (c *codec) yield() {
	c.yielding = true
	c.preface = "Your last tool call was neither run nor refused: it gave way to the message below. Make it again if it is still needed."
	for _, g := range c.gates {
		g.call.denial = "Not run: the call gave way to a message."
	}
}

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

// answer holds for this call alone. An agent that offers only "always" is
// cancelled, since it would never ask about later calls.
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
