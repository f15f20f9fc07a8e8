// Package transcript assembles a run's stream of small events into whole segments of text and tool calls. It does no I/O.
package transcript

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// These limit what a transcript keeps in memory of each tool's input and output, and of each text. The stored events have the rest.
const (
	maxToolBytes = 500
	maxTextBytes = 1 << 20
)

// Segment is a stretch of text or thinking, or one tool call with its result.
type Segment struct {
	// Type is text, thinking or toolCall.
	Type run.EventType
	// ID, Name and Input describe a tool call. Finished is set once it has its result.
	ID, Name, Input   string
	Finished, IsError bool

	// reply is the ID of the model reply that text or thinking belongs to.
	reply string
	text  []byte
}

// Text returns the segment's text or, for a tool call, an excerpt of its result.
func (segment *Segment) Text() string { return strings.ToValidUTF8(string(segment.text), "") }

// Transcript holds the segments of the events that have been added so far. The zero value is ready to use.
type Transcript struct {
	Segments []*Segment
	// calls holds the tool calls that have no result yet, by ID.
	calls map[string]*Segment
}

// Add adds the next stored event. It skips events that have been voided.
func (t *Transcript) Add(event run.Event) {
	switch {
	case event.Void:
	case event.Type == run.EventText || event.Type == run.EventThinking:
		t.extend(event)
	case event.Type == run.EventToolCall:
		call := &Segment{Type: event.Type, ID: event.ID, Name: event.Name, Input: Describe(event.Arguments, maxToolBytes)}
		if t.calls == nil {
			t.calls = map[string]*Segment{}
		}
		t.Segments = append(t.Segments, call)
		t.calls[event.ID] = call
	case event.Type == run.EventToolResult && !event.Partial:
		if call := t.calls[event.ID]; call != nil {
			call.Finished = true
			call.IsError = event.IsError
			call.text = []byte(run.Clip(event.Text, maxToolBytes))
			delete(t.calls, event.ID)
		}
	}
}

// extend appends text or thinking to the last segment, or starts a new segment if the type or the reply differs.
func (t *Transcript) extend(event run.Event) {
	if n := len(t.Segments); n == 0 || t.Segments[n-1].Type != event.Type || t.Segments[n-1].reply != event.Reply {
		t.Segments = append(t.Segments, &Segment{Type: event.Type, reply: event.Reply})
	}
	segment := t.Segments[len(t.Segments)-1]
	segment.text = append(segment.text, event.Text...)
	// The text may grow to twice the limit before it is cut, so that it is not copied on every event.
	if len(segment.text) > 2*maxTextBytes {
		segment.text = append([]byte("[… earlier text cut …]\n"), segment.text[len(segment.text)-maxTextBytes:]...)
	}
}

func (t *Transcript) texts() []string {
	var texts []string
	for _, segment := range t.Segments {
		if text := strings.TrimSpace(segment.Text()); segment.Type == run.EventText && text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// Reply returns all the text that the agent wrote, as one message.
func (t *Transcript) Reply() string { return run.Clip(strings.Join(t.texts(), "\n\n"), maxTextBytes) }

// LastWords returns the last segment of text that the agent wrote, or "".
func (t *Transcript) LastWords() string {
	if texts := t.texts(); len(texts) > 0 {
		return texts[len(texts)-1]
	}
	return ""
}

// OpenCalls lists the tool calls that have no result, in order.
func (t *Transcript) OpenCalls() []*Segment {
	return slices.DeleteFunc(slices.Clone(t.Segments), func(segment *Segment) bool { return segment.Type != run.EventToolCall || segment.Finished })
}

// Progress describes the last tool calls and the last text, to tell a later attempt how far this one got.
func (t *Transcript) Progress() string {
	const shown = 10
	calls := slices.DeleteFunc(slices.Clone(t.Segments), func(segment *Segment) bool { return segment.Type != run.EventToolCall })
	var lines []string
	if len(calls) > 0 {
		lines = append(lines, fmt.Sprintf("Its last tool calls, of %d:", len(calls)))
	}
	for _, call := range calls[max(0, len(calls)-shown):] {
		outcome := "done"
		if !call.Finished {
			outcome = "interrupted: it may or may not have taken effect, so check before you repeat it"
		} else if call.IsError {
			outcome = "failed"
		}
		lines = append(lines, fmt.Sprintf("- %s %s (%s)", call.Name, run.Headline(call.Input, 120), outcome))
	}
	if words := t.LastWords(); words != "" {
		lines = append(lines, "Its last words: "+run.Headline(words, 400))
	}
	return strings.Join(lines, "\n")
}

// tellingArguments are the arguments that say most about a tool call, best first.
var tellingArguments = []string{
	"command", "cmd", "pattern", "query", "path", "file_path", "filePath", "url",
	"question", "goal", "title", "patch", "prompt", "summary", "text",
}

// Describe summarises a tool call's arguments in one line of at most limit characters.
// It picks the most telling argument, and falls back on the raw JSON.
func Describe(arguments json.RawMessage, limit int) string {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(arguments, &fields); err != nil {
		return run.Headline(string(arguments), limit)
	}
	if len(fields) == 0 {
		return ""
	}
	for _, name := range tellingArguments {
		var value string
		if err := json.Unmarshal(fields[name], &value); err != nil {
			continue
		}
		if value != "" {
			return run.Headline(value, limit)
		}
	}
	return run.Headline(string(arguments), limit)
}
