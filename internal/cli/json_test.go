package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	const controls = "\x1b\a\x7f\u0085\u009b\u009d\u202e\u2066"
	event := run.Event{Type: run.EventText, Text: "é" + controls + "31m", Arguments: json.RawMessage("\"\u009b \x9b\"")}
	var indented, lines, words strings.Builder
	if err := printJSON(&app{System: System{Out: &indented}}, event); err != nil {
		t.Fatal(err)
	}
	jsonLines(&lines)(event)
	newScreen(&words, nil).line(plain, "%s %s", event.Text, event.Arguments)

	for _, output := range []string{indented.String(), lines.String(), words.String()} {
		if strings.ContainsAny(output, controls) || strings.Contains(output, "\x9b") || !strings.Contains(output, "é") {
			t.Errorf("printed %q", output)
		}
	}
	for _, output := range []string{indented.String(), lines.String()} {
		var decoded run.Event
		if err := json.Unmarshal([]byte(output), &decoded); err != nil || decoded.Text != event.Text {
			t.Errorf("%q decodes to %q, %v", output, decoded.Text, err)
		}
	}
}
