package transcript

import (
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestFold(t *testing.T) {
	var fold Transcript
	for _, e := range []run.Event{
		{Type: run.EventThinking, Reply: "1", Text: "hm"},
		{Type: run.EventText, Reply: "1", Text: "Let me "},
		{Type: run.EventUsage},
		{Type: run.EventText, Reply: "1", Text: "look."},
		{Type: run.EventToolCall, ID: "a", Name: "bash", Arguments: []byte(`{"timeout":5,"command":"make\n  test"}`)},
		{Type: run.EventToolResult, ID: "a", Text: "part", Partial: true},
		{Type: run.EventToolResult, ID: "a", Text: "whole", IsError: true},
		{Type: run.EventText, Reply: "2", Text: "Broken o", Void: true},
		{Type: run.EventText, Reply: "3", Text: "Mending it.\n"},
		{Type: run.EventToolCall, ID: "b", Name: "edit", Arguments: []byte(`{"path":"a.go"}`)},
	} {
		fold.Add(e)
	}
	if got, want := fold.Reply(), "Let me look.\n\nMending it."; got != want {
		t.Errorf("the reply is %q, want %q", got, want)
	}
	if open := fold.OpenCalls(); len(open) != 1 || open[0].ID != "b" {
		t.Errorf("the open calls are %+v", open)
	}
	for _, want := range []string{"- bash make test (failed)", "- edit a.go (interrupted", "Its last words: Mending it."} {
		if !strings.Contains(fold.Progress(), want) {
			t.Errorf("%q is missing from %q", want, fold.Progress())
		}
	}
}

func TestEndlessTextIsBounded(t *testing.T) {
	var fold Transcript
	for range 50_000 {
		fold.Add(run.Event{Type: run.EventText, Text: strings.Repeat("é", 100)})
	}
	fold.Add(run.Event{Type: run.EventText, Text: "the end"})
	if words := fold.LastWords(); len(words) > 3*maxTextBytes || !strings.HasSuffix(words, "the end") || !strings.Contains(words, "cut") {
		t.Errorf("the text has %d bytes", len(words))
	}
}
