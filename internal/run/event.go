// Package run holds the vocabulary of a dispatch: its request, events, modes
// and log, and the rules that classify how it ended. It does no I/O.
package run

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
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

// Tokens counts what a model read and wrote. Input leaves out the cached tokens.
type Tokens struct {
	Input      int64 `json:"inputTokens"`
	Output     int64 `json:"outputTokens"`
	CacheRead  int64 `json:"cacheReadTokens"`
	CacheWrite int64 `json:"cacheWriteTokens"`
}

// Usage is tokens and their cost in whole micro-dollars.
type Usage struct {
	Tokens
	CostMicros int64 `json:"costMicros"`
	// Estimated is set when a price or a token count had to be guessed.
	Estimated bool `json:"costEstimated,omitempty"`
}

// Add returns the sum of two usages.
func (u Usage) Add(v Usage) Usage {
	return Usage{
		Tokens: Tokens{
			Input: u.Input + v.Input, Output: u.Output + v.Output,
			CacheRead: u.CacheRead + v.CacheRead, CacheWrite: u.CacheWrite + v.CacheWrite,
		},
		CostMicros: u.CostMicros + v.CostMicros,
		Estimated:  u.Estimated || v.Estimated,
	}
}

// Sub returns u less v.
func (u Usage) Sub(v Usage) Usage {
	return u.Add(Usage{Tokens: Tokens{-v.Input, -v.Output, -v.CacheRead, -v.CacheWrite}, CostMicros: -v.CostMicros})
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

// Readable replaces NUL and broken UTF-8, which PostgreSQL refuses.
func Readable(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// Clip keeps the start and the end of s, limit bytes in all, and marks the cut.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	head, tail := limit/2, len(s)-limit/2
	for head > 0 && !utf8.RuneStart(s[head]) {
		head--
	}
	for tail < len(s) && !utf8.RuneStart(s[tail]) {
		tail++
	}
	return fmt.Sprintf("%s\n[… %d bytes cut …]\n%s", s[:head], tail-head, s[tail:])
}

// Headline returns s on one line of at most limit characters.
func Headline(s string, limit int) string {
	s = s[:min(len(s), limit*16)]
	line := []rune(strings.Join(strings.Fields(Readable(s)), " "))
	if len(line) <= limit {
		return string(line)
	}
	return string(line[:limit-1]) + "…"
}
