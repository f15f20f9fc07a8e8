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

// request is a JSON-RPC request to the agent that has not been given an ID yet.
type request struct {
	method string
	params any
}

// stage says which response the codec is waiting for. It never has more than one request open.
type stage int

const (
	initializing stage = iota // initialize is open
	opening                   // session/new, session/resume or session/load is open
	configuring               // the preset's afterOpen request is open
	prompting                 // session/prompt is open, which lasts for the whole turn
	idle                      // no request is open
)

// codec is the client side of one ACP connection.
type codec struct {
	launch adapter.Launch
	preset *preset

	stage stage
	// lastID is the id of the latest request.
	lastID  int
	agent   sdk.AgentCapabilities
	session sdk.SessionId
	// preface is text to put before the next message: the system prompt, or an explanation of a Yield.
	preface string
	// prompted is set once the first message has been sent. Updates before that replay history or greet the user, and are ignored.
	prompted bool
	// unacknowledged is the ID of the message that was sent, until the agent shows that it is working on it.
	unacknowledged string
	// denial explains this turn's latest denied call to the model. It is empty if none was denied.
	denial string
	// yielding is set from a Yield until the next message.
	yielding bool

	reply reply
	// calls holds the tool calls that have no result yet, by the agent's ID.
	calls map[sdk.ToolCallId]*call
	// uses counts the calls that have had each ID, because some agents reuse them.
	uses map[sdk.ToolCallId]int
	// gates holds the requests for permission that have no answer yet, by our ID.
	gates                map[string]gate
	callCount, gateCount int

	// out collects the signals of the line that is being decoded.
	out []adapter.Signal
}

func newCodec(launch adapter.Launch, p *preset) *codec {
	return &codec{
		launch: launch,
		preset: p,
		lastID: firstID,
		calls:  map[sdk.ToolCallId]*call{},
		uses:   map[sdk.ToolCallId]int{},
		gates:  map[string]gate{},
	}
}

// Decode translates one line. It validates everything, because any process in the sandbox may have written the line.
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

// receive dispatches one JSON-RPC message. It returns an error if the message makes no sense.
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

// response handles the response to the open request.
func (c *codec) response(m message) error {
	// An error with a null id means that the agent could not read the open request.
	unreadable := m.Error != nil && string(m.ID) == "null"
	matches := unreadable || string(m.ID) == strconv.Itoa(c.lastID)
	if c.stage == idle || !matches {
		return errors.New("no such request is open")
	}
	if c.stage == prompting {
		c.endTurn(m)
	} else {
		c.handshake(m)
	}
	return nil
}

// Encode returns the line for a command. It returns nil for an answer to a gate that is not open.
func (c *codec) Encode(command adapter.Command) []byte {
	switch {
	case command.Yield:
		return message{Method: sdk.AgentMethodSessionCancel, Params: encode(sdk.CancelNotification{SessionId: c.session})}.line()
	case command.Message != nil:
		return c.prompt(command.Message.Text, command.Message.Images...).message(c.lastID + 1).line()
	case command.Answer != nil:
		gate, open := c.gates[command.Answer.GateID]
		if !open {
			return nil
		}
		if c.yielding {
			return gate.cancel().line()
		}
		return gate.answer(command.Answer.Allow).line()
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
		c.stage = prompting
		c.prompted = true
		c.preface = ""
		c.unacknowledged = command.Message.ID
		c.nextReply()
	case command.Answer != nil:
		c.answered(*command.Answer)
	}
}

func (r request) message(id int) message {
	return message{ID: encode(id), Method: r.method, Params: encode(r.params)}
}

// send writes a request on the codec's own initiative, and moves to the stage that waits for its response.
func (c *codec) send(next stage, r request) {
	c.stage = next
	c.lastID++
	c.write(r.message(c.lastID))
}

func (c *codec) signal(s adapter.Signal) { c.out = append(c.out, s) }

func (c *codec) write(m message) { c.signal(adapter.Signal{Write: m.line()}) }

func (c *codec) event(e run.Event) { c.signal(adapter.Signal{Event: &e}) }

// reportIdle tells the driver that the turn has ended.
func (c *codec) reportIdle(outcome adapter.Idle) {
	c.stage = idle
	c.signal(adapter.Signal{Idle: &outcome})
}

// result decodes a successful response into value. For an error response, it returns
// the message together with the data field, where agents put the details.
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
