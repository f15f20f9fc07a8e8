// Package run holds the vocabulary of a dispatch: its request, events, modes
// and log, and the rules that classify how it ended. It does no I/O.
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
	// CodeApprovalAsked and CodeApprovalSettled carry the approval's id in ID.
	CodeApprovalAsked   = "approvalAsked"
	CodeApprovalSettled = "approvalSettled"
)

// MaxEventBytes bounds an event's text, and its arguments.
const MaxEventBytes = 256 << 10

// Event is one step of a run. The store assigns RunID and Seq.
type Event struct {
	Type  EventType `json:"type"`
	RunID string    `json:"runId,omitempty"`
	Seq   int64     `json:"seq,omitempty"`
	Time  time.Time `json:"time,omitzero"`

	// Text is a delta for text, thinking and partial results, and whole otherwise.
	Text string `json:"text,omitempty"`
	// Reply groups the text and thinking deltas of one model reply.
	Reply string `json:"reply,omitempty"`
	// Voids, on a debug event, names a reply that broke off. Its deltas are then Void.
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

	*Usage
	*Verdict
	// NextRunID, on done, names the attempt that continues the chain.
	NextRunID string `json:"nextRunId,omitempty"`
}

// Debug makes a debug event of the given kind.
func Debug(code, format string, args ...any) Event {
	return Event{Type: EventDebug, Code: code, Text: fmt.Sprintf(format, args...)}
}

// Storable returns the event with readable, bounded text, whatever the agent sent.
func (e Event) Storable() Event {
	const maxLabel = 256
	e.Text = Clip(Readable(e.Text), MaxEventBytes)
	for _, label := range []*string{&e.Reply, &e.Voids, &e.ID, &e.Name, &e.Code} {
		*label = Clip(Readable(*label), maxLabel)
	}
	if len(e.Arguments) > 0 {
		text := Readable(string(e.Arguments))
		e.Arguments = json.RawMessage(text)
		if len(text) > MaxEventBytes || !json.Valid(e.Arguments) {
			e.Arguments, _ = json.Marshal(struct {
				Raw string `json:"raw"`
			}{Clip(text, MaxEventBytes)})
		}
	}
	return e
}
