// Package transcript folds a run's event deltas into whole segments. It does no I/O.
package transcript

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// The transcript keeps the start of each tool's input and output, and the end of each text. The events have the rest.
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

	reply string
	text  []byte
}

// Text is the segment's text, or the start of the tool's result.
func (s *Segment) Text() string { return strings.ToValidUTF8(string(s.text), "") }

// Transcript is the fold of the events added so far. The zero value is empty.
type Transcript struct {
	Segments []*Segment
	calls    map[string]*Segment
}

// Add folds in the next stored event. Void text stays out.
func (t *Transcript) Add(e run.Event) {
	switch {
	case e.Void:
	case e.Type == run.EventText || e.Type == run.EventThinking:
		t.extend(e)
	case e.Type == run.EventToolCall:
		call := &Segment{Type: e.Type, ID: e.ID, Name: e.Name, Input: Describe(e.Arguments, maxToolBytes)}
		if t.calls == nil {
			t.calls = map[string]*Segment{}
		}
		t.Segments, t.calls[e.ID] = append(t.Segments, call), call
	case e.Type == run.EventToolResult && !e.Partial:
		if call := t.calls[e.ID]; call != nil {
			call.Finished, call.IsError, call.text = true, e.IsError, []byte(run.Clip(e.Text, maxToolBytes))
			delete(t.calls, e.ID)
		}
	}
}

func (t *Transcript) extend(e run.Event) {
	if n := len(t.Segments); n == 0 || t.Segments[n-1].Type != e.Type || t.Segments[n-1].reply != e.Reply {
		t.Segments = append(t.Segments, &Segment{Type: e.Type, reply: e.Reply})
	}
	s := t.Segments[len(t.Segments)-1]
	if s.text = append(s.text, e.Text...); len(s.text) > 2*maxTextBytes {
		s.text = append([]byte("[… earlier text cut …]\n"), s.text[len(s.text)-maxTextBytes:]...)
	}
}

func (t *Transcript) texts() []string {
	var texts []string
	for _, s := range t.Segments {
		if text := strings.TrimSpace(s.Text()); s.Type == run.EventText && text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// Reply is all that the agent said, as one message.
func (t *Transcript) Reply() string { return run.Clip(strings.Join(t.texts(), "\n\n"), maxTextBytes) }

// LastWords is the last thing that the agent said.
func (t *Transcript) LastWords() string {
	if texts := t.texts(); len(texts) > 0 {
		return texts[len(texts)-1]
	}
	return ""
}

// OpenCalls lists the tool calls that have no result, in order.
func (t *Transcript) OpenCalls() []*Segment {
	return slices.DeleteFunc(slices.Clone(t.Segments), func(s *Segment) bool { return s.Type != run.EventToolCall || s.Finished })
}

// Progress tells a later attempt how far this one got.
func (t *Transcript) Progress() string {
	const shown = 10
	calls := slices.DeleteFunc(slices.Clone(t.Segments), func(s *Segment) bool { return s.Type != run.EventToolCall })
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

// Describe returns the argument that says most about a tool call, on one line of at most limit characters.
func Describe(arguments json.RawMessage, limit int) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal(arguments, &fields) == nil {
		for _, name := range []string{"command", "cmd", "pattern", "query", "path", "file_path", "filePath", "url", "question", "goal", "title", "patch", "prompt", "summary", "text"} {
			var value string
			if json.Unmarshal(fields[name], &value) == nil && value != "" {
				return run.Headline(value, limit)
			}
		}
		if len(fields) == 0 {
			return ""
		}
	}
	return run.Headline(string(arguments), limit)
}
