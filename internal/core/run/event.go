package run

import (
	"encoding/json"
	"fmt"
	"time"
)

// EventType says which fields of an Event are set.
type EventType string

// The event types.
const (
	EventThinking   EventType = "thinking"
	EventText       EventType = "text"
	EventToolCall   EventType = "toolCall"
	EventToolResult EventType = "toolResult"
	EventUsage      EventType = "usage"
	EventError      EventType = "error"
	EventViolation  EventType = "sandboxViolation"
	EventDebug      EventType = "debug"
	EventDone       EventType = "done"
)

// The codes of the debug events that the server itself writes.
const (
	CodeLaunch   = "launch"
	CodeGuard    = "guard"
	CodeSteer    = "steer"
	CodeWrapUp   = "wrapUp"
	CodeNudge    = "nudge"
	CodeDoomLoop = "doomLoop"
	// CodeFailover says that model calls have moved to a fallback or back, and has the model in Name.
	CodeFailover = "failover"
	// CodeModel is a note on the run's model: which one its endpoint serves, or a setting that it refused.
	CodeModel = "model"
	// CodeApprovalAsked and CodeApprovalSettled carry the approval's id in ID.
	CodeApprovalAsked   = "approvalAsked"
	CodeApprovalSettled = "approvalSettled"
)

// MaxEventBytes bounds an event's text, and its arguments.
const MaxEventBytes = 256 << 10

// Event is one thing that happened in a run. The store assigns RunID and Seq.
type Event struct {
	Type  EventType `json:"type"`
	RunID string    `json:"runId,omitempty"`
	Seq   int64     `json:"seq,omitempty"`
	Time  time.Time `json:"time,omitzero"`

	// Text is the next piece of the text in text and thinking events and in partial tool results. Otherwise it is the whole text.
	Text string `json:"text,omitempty"`
	// Reply is an id that the text and thinking events of one model reply share.
	Reply string `json:"reply,omitempty"`
	// Voids, on a debug event, is the id of a reply that broke off. The events of that reply then have Void set,
	// and stay out of the transcript.
	Voids string `json:"voids,omitempty"`
	Void  bool   `json:"void,omitempty"`

	// ID pairs a tool call with its results.
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// TimeoutMillis is how long a tool call declared that it may take.
	TimeoutMillis int64 `json:"timeoutMs,omitempty"`
	IsError       bool  `json:"isError,omitempty"`
	Partial       bool  `json:"partial,omitempty"`

	// Code is the structured code of an error, or the kind of a debug event.
	Code string `json:"code,omitempty"`

	// Usage is set on a usage event, and Verdict on the done event.
	*Usage
	*Verdict
	// NextRunID, on the done event, names the attempt that continues the chain.
	NextRunID string `json:"nextRunId,omitempty"`
}

// Debug makes a debug event of the given kind.
func Debug(code, format string, args ...any) Event {
	return Event{Type: EventDebug, Code: code, Text: fmt.Sprintf(format, args...)}
}

// Storable returns the event in a form that any database accepts, whatever the agent sent: its text is valid UTF-8
// of bounded length, and its arguments are valid JSON.
func (e Event) Storable() Event {
	const maxLabel = 256
	e.Text = Clip(Readable(e.Text), MaxEventBytes)
	for _, label := range []*string{&e.Reply, &e.Voids, &e.ID, &e.Name, &e.Code} {
		*label = Clip(Readable(*label), maxLabel)
	}
	if len(e.Arguments) > 0 {
		e.Arguments = storableArguments(e.Arguments)
	}
	return e
}

// storableArguments returns a tool call's arguments as valid JSON. Arguments that are broken or too long become a
// string in an object with the one key "raw".
func storableArguments(arguments json.RawMessage) json.RawMessage {
	text := Readable(string(arguments))
	if len(text) <= MaxEventBytes && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	// Encoding a string cannot fail.
	wrapped, _ := json.Marshal(struct {
		Raw string `json:"raw"`
	}{Clip(text, MaxEventBytes)})
	return wrapped
}
