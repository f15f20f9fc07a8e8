package acp

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// message is a JSON-RPC request, notification or response.
type message struct {
	Version string `json:"jsonrpc"`
	// ID stays raw, so that it is echoed as it was given.
	ID     json.RawMessage   `json:"id,omitempty"`
	Method string            `json:"method,omitempty"`
	Params json.RawMessage   `json:"params,omitempty"`
	Result json.RawMessage   `json:"result,omitempty"`
	Error  *sdk.RequestError `json:"error,omitempty"`
}

func (m message) line() []byte {
	m.Version = "2.0"
	return encode(m)
}

// request is a call to the agent, before it has an id.
type request struct {
	method string
	params any
}

// stage is the answer that the codec waits for. It has one request open at most.
type stage int

const (
	initializing stage = iota
	opening
	tuning
	prompting
	resting
)

type codec struct {
	launch adapter.Launch
	preset *preset

	stage stage
	// lastID is the id of the latest request.
	lastID  int
	agent   sdk.AgentCapabilities
	session sdk.SessionId
	// preface goes in front of the next message: Launch.System, or the reason for a Yield.
	preface string
	// prompted is set by the first message. Updates before it are history or greetings.
	prompted bool
	// untaken is the id of the message that the agent has shown no sign of yet.
	untaken string
	// denial is the turn's latest, in words for the model.
	denial string
	// yielding is set from a Yield until the next message.
	yielding bool

	reply reply
	// calls are the open ones, by the agent's id, and uses counts the calls that have had each id.
	calls                map[sdk.ToolCallId]*call
	uses                 map[sdk.ToolCallId]int
	gates                map[string]gate
	callCount, gateCount int

	// out collects the signals of the line that is being decoded.
	out []adapter.Signal
}

func newCodec(launch adapter.Launch, p *preset) *codec {
	return &codec{
		launch: launch, preset: p, lastID: firstID,
		calls: map[sdk.ToolCallId]*call{}, uses: map[sdk.ToolCallId]int{}, gates: map[string]gate{},
	}
}

// Decode trusts nothing: whatever runs in the sandbox may have written the line.
func (c *codec) Decode(line []byte) []adapter.Signal {
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	c.out = nil
	if err := c.receive(line); err != nil {
		c.signal(adapter.Unreadable(line))
	}
	return c.out
}

func (c *codec) receive(line []byte) error {
	var m message
	if err := json.Unmarshal(line, &m); err != nil {
		return err
	}
	switch {
	case m.Method == "":
		return c.response(m)
	case m.ID != nil && m.Method == sdk.ClientMethodSessionRequestPermission:
		c.permission(m)
	case m.ID != nil:
		c.write(message{ID: m.ID, Error: sdk.NewMethodNotFound(adapter.Excerpt(m.Method))})
	case m.Method == sdk.ClientMethodSessionUpdate && c.prompted:
		return c.update(m.Params)
	case m.Method == claudeStreamMethod:
		return c.claudeStream(m.Params)
	}
	return nil
}

func (c *codec) response(m message) error {
	// An error with a null id means that the agent could not read the open request.
	unread := m.Error != nil && string(m.ID) == "null"
	if c.stage == resting || !unread && string(m.ID) != strconv.Itoa(c.lastID) {
		return errors.New("no such request is open")
	}
	if c.stage == prompting {
		c.endTurn(m)
	} else {
		c.handshake(m)
	}
	return nil
}

// Encode returns nil for an answer to a gate that is not open.
func (c *codec) Encode(command adapter.Command) []byte {
	switch {
	case command.Yield:
		return message{Method: sdk.AgentMethodSessionCancel, Params: encode(sdk.CancelNotification{SessionId: c.session})}.line()
	case command.Message != nil:
		return c.prompt(command.Message.Text).message(c.lastID + 1).line()
	case command.Answer != nil:
		if g, open := c.gates[command.Answer.GateID]; open && c.yielding {
			return g.cancel().line()
		} else if open {
			return g.answer(command.Answer.Allow).line()
		}
	}
	return nil
}

func (c *codec) Sent(command adapter.Command) {
	switch {
	case command.Yield:
		c.yield()
	case command.Message != nil:
		c.lastID++
		c.yielding = false
		c.stage, c.prompted, c.preface, c.untaken = prompting, true, "", command.Message.ID
		c.nextReply()
	case command.Answer != nil:
		c.answered(*command.Answer)
	}
}

func (r request) message(id int) message {
	return message{ID: encode(id), Method: r.method, Params: encode(r.params)}
}

// ask sends a request that the protocol itself calls for.
func (c *codec) ask(next stage, r request) {
	c.stage = next
	c.lastID++
	c.write(r.message(c.lastID))
}

func (c *codec) signal(s adapter.Signal) { c.out = append(c.out, s) }

func (c *codec) write(m message) { c.signal(adapter.Signal{Write: m.line()}) }

func (c *codec) event(e run.Event) { c.signal(adapter.Signal{Event: &e}) }

func (c *codec) idle(idle adapter.Idle) {
	c.stage = resting
	c.signal(adapter.Signal{Idle: &idle})
}

// result reads a response into value, or returns its error with the detail that agents keep in its data.
func (m message) result(value any) error {
	if m.Error == nil {
		return json.Unmarshal(m.Result, value)
	}
	text := m.Error.Message
	if data := string(m.Error.Data); data != "" && data != "null" {
		text += " " + data
	}
	return errors.New(adapter.Excerpt(text))
}
