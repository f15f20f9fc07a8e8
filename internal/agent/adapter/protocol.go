package adapter

import (
	"github.com/dispatch/dispatch/internal/core/chat"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Signal is one thing that an agent said. Exactly one field is set.
// The built-in harness writes Signals as they are, one JSON value a line.
type Signal struct {
	// Ready says that the agent can take its first message.
	Ready *Ready `json:"ready,omitempty"`
	// Event is text, thinking, a tool call or result, an error or a debug note.
	// An agent cannot report usage or the end of the run: only the server writes those events.
	Event *run.Event `json:"event,omitempty"`
	// Gate asks whether a tool call may run. The agent waits for the Answer.
	Gate *Gate `json:"gate,omitempty"`
	// Taken is the id of a Message that is now in the agent's conversation.
	Taken string `json:"taken,omitempty"`
	// Idle says that the agent has ended its turn. It then waits for a Message, or exits when stdin closes.
	Idle *Idle `json:"idle,omitempty"`
	// Write is a line for the driver to send back to the agent on the codec's behalf, such as the next step of a handshake.
	Write []byte `json:"-"`
}

// Ready says that the handshake has succeeded.
type Ready struct {
	// Session, given as Launch.Resume, continues this conversation. Empty if the agent cannot resume.
	Session string `json:"session,omitempty"`
	Habits
}

// Habits are the quirks of an agent that the driver has to allow for.
type Habits struct {
	// Yields is set if the agent, while it waits at a Gate, can be made to end its turn with a Yield, and keeps its conversation.
	Yields bool `json:"yields,omitempty"`
	// Forgets is set if the agent drops a turn that does not end cleanly from its session, including the message that began it.
	Forgets bool `json:"forgets,omitempty"`
	// Lingers is set when the agent does not exit once its stdin closes.
	Lingers bool `json:"lingers,omitempty"`
	// DropsKilledOutput is set when the agent does not show its model the output of a command that was killed.
	DropsKilledOutput bool `json:"dropsKilledOutput,omitempty"`
}

// Gate is an agent's request for permission to run a tool call.
type Gate struct {
	// ID is unique in the run, even if the agent reuses its own ids.
	ID string `json:"id"`
	// CallID is the ID of the toolCall event.
	CallID string     `json:"callId"`
	Action run.Action `json:"action"`
}

// Idle is how a turn ended. The zero value is a clean end. An Idle with a Failure may come before Ready.
type Idle struct {
	Refused bool         `json:"refused,omitempty"`
	Failure *run.Failure `json:"failure,omitempty"`
}

// CodeSessionLost is the Failure code for a Launch.Resume that the agent cannot continue.
const CodeSessionLost = "sessionLost"

// Command is one thing that the driver says. Exactly one field is set.
// The built-in harness reads a Launch, and then Commands, one JSON value a line.
type Command struct {
	Message *Message `json:"message,omitempty"`
	Answer  *Answer  `json:"answer,omitempty"`
	// Yield asks an agent with Habits.Yields to end its turn, so that it can take a Message. Its open gates are then denied.
	Yield bool `json:"yield,omitempty"`
}

// Message is text for the agent: its task, a user's steering, or a reminder from the driver. It starts a turn if the agent is idle.
type Message struct {
	// ID is a UUID.
	ID   string `json:"id"`
	Text string `json:"text"`
	// Images are the attached pictures and PDFs that the model is to be shown. Text names their files too.
	Images []chat.Image `json:"images,omitempty"`
}

// Answer allows or denies the tool call of a Gate.
type Answer struct {
	GateID string `json:"gateId"`
	Allow  bool   `json:"allow"`
	// Reason tells the model why it was denied.
	Reason string `json:"reason,omitempty"`
}
