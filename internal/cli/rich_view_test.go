package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
)

func toolCall(id, name, arguments string) run.Event {
	return run.Event{Type: run.EventToolCall, ID: id, Name: name, Arguments: json.RawMessage(arguments)}
}

func TestRichView(t *testing.T) {
	var out strings.Builder
	view := newRichView(&screen{w: &out, width: 60})
	for _, event := range []run.Event{
		{Type: run.EventText, Reply: "cut", Text: "Half a sent"},
		{Type: run.EventDebug, Voids: "cut", Text: "asking again"},
		{Type: run.EventText, Reply: "a", Text: "I will **fix"},
		{Type: run.EventText, Reply: "a", Text: "** it\x1b[2J."},
		toolCall("1", "edit", `{"path":"a.go","old_string":"a\nb\nc\nd","new_string":"a\nb\nC\nd"}`),
		toolCall("2", "bash", `{"command":"make test"}`),
		{Type: run.EventToolResult, ID: "1", Text: "Edited."},
		{Type: run.EventToolResult, ID: "2", Partial: true, Text: "\x1b[32mok\x1b[0m\n10%\r90%"},
	} {
		view.show(event)
	}
	if diff := cmp.Diff([]string{"  │ ok", "  │ 90%"}, view.progress()); diff != "" || view.activity() != "bash" {
		t.Errorf("the progress of %s (-want +got):\n%s", view.activity(), diff)
	}
	view.show(run.Event{Type: run.EventToolResult, ID: "2", IsError: true, Text: "1\n2\n3\nexit status 2\n"})
	view.show(toolCall("3", "edit", `{"path":"b.go","old_string":"x","new_string":"y"}`))
	view.show(run.Event{Type: run.EventToolResult, ID: "3", IsError: true, Text: "no match"})

	want := `· asking again

I will fix it�[2J.

● edit a.go
● bash make test
↳ edit a.go
    b
  - c
  + C
    d
↳ bash make test
  ✗ 2
  ✗ 3
  ✗ exit status 2
● edit b.go
  ✗ no match
`
	if diff := cmp.Diff(want, out.String()); diff != "" || len(view.progress()) > 0 {
		t.Errorf("the output (-want +got):\n%s\nThe progress is %q", diff, view.progress())
	}
}

func TestEditsOfEveryAgent(t *testing.T) {
	changed := []fileEdit{{"f", []string{"@@", "-a", "+b"}}}
	for arguments, want := range map[string][]fileEdit{
		`{"file_path":"f","old_string":"a","new_string":"b"}`:                          changed,
		`{"file_path":"f","edits":[{"old_string":"a","new_string":"b"}]}`:              changed,
		`{"filePath":"f","oldString":"a","newString":"b"}`:                             changed,
		`{"diffs":[{"path":"f","oldText":"a\n","newText":"b\n"}]}`:                     changed,
		`{"changes":{"f":{"type":"update","unified_diff":"@@\n-a\n+b\n"}}}`:            changed,
		`{"patch":"*** Begin Patch\n*** Update File: f\n@@\n-a\n+b\n*** End Patch\n"}`: changed,
		`{"patch":"diff --git a/f b/f\n--- a/f\n+++ b/f\n@@\n-a\n+b\n"}`:               changed,
		`{"path":"f","content":"b"}`:                                                   {{"f", []string{"@@", "+b"}}},
		`{"path":"f"}`:                                                                 {},
		`{"content":"a fact to remember"}`:                                             {},
		`[1]`:                                                                          {},
	} {
		if diff := cmp.Diff(want, editsOf(json.RawMessage(arguments)), cmp.AllowUnexported(fileEdit{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", arguments, diff)
		}
	}
}
