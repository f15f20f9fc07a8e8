package acp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
)

// codexTurn returns a session in which Codex's bridge opens one call with these fields, asks about it, and sends these updates.
func codexTurn(call string, updates ...string) []byte {
	const update = `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":%q,"toolCallId":"c",%s}}}`
	lines := []string{
		`{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":1}}`,
		`{"jsonrpc":"2.0","id":2,"result":{"sessionId":"s"}}`,
		fmt.Sprintf(update, "tool_call", `"status":"in_progress",`+call),
		`{"jsonrpc":"2.0","id":0,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"c"},"options":[]}}`,
	}
	for _, fields := range updates {
		lines = append(lines, fmt.Sprintf(update, "tool_call_update", fields))
	}
	return []byte(strings.Join(lines, "\n") + "\n")
}

func TestCodexCalls(t *testing.T) {
	l := launch("codex")
	l.ServerTools = []string{"get_messages"}
	for name, c := range map[string]struct {
		output []byte
		action run.Action
		result string
	}{
		"a command's output comes in pieces": {
			codexTurn(`"kind":"execute","rawInput":{"command":"make"}`,
				`"_meta":{"terminal_output_delta":{"data":"one "}}`, `"status":"completed","_meta":{"terminal_output_delta":{"data":"two"}}`),
			run.Action{Kind: run.ActionShell, Tool: "shell", Command: "make"}, "one two",
		},
		"one of Dispatch's tools": {
			codexTurn(`"kind":"execute","title":"dispatch: get_messages","rawInput":{"server":"dispatch","tool":"get_messages","arguments":{}}`,
				`"status":"completed","rawOutput":{"result":{"content":[{"type":"text","text":"None."}]},"error":null}`),
			run.Action{Kind: run.ActionServer, Tool: "get_messages"}, "None.",
		},
		"a command that poses as one": {
			codexTurn(`"kind":"execute","title":"dispatch: get_messages","rawInput":{"command":"dispatch: get_messages"}`),
			run.Action{Kind: run.ActionShell, Tool: "shell", Command: "dispatch: get_messages"}, "",
		},
		"a patch that deletes and moves": {
			codexTurn(`"kind":"edit","locations":[{"path":"/gone"},{"path":"/old"},{"path":"/new"}],"content":[` +
				`{"type":"diff","path":"/gone","newText":"","_meta":{"kind":"delete"}},{"type":"diff","path":"/new","newText":"a","_meta":{"kind":"update"}}]`),
			run.Action{Kind: run.ActionWrite, Tool: "write", Paths: []string{"/new"}, Deletes: []string{"/gone", "/old"}}, "",
		},
	} {
		var action run.Action
		result := ""
		signals, log := drive(l, c.output)
		for _, s := range signals {
			if s.Gate != nil {
				action = s.Gate.Action
			}
			if s.Event != nil && s.Event.Type == run.EventToolResult && !s.Event.Partial {
				result = s.Event.Text
			}
		}
		if diff := cmp.Diff(c.action, action); diff != "" || result != c.result {
			t.Errorf("%s: the result is %q, and the action (-want +got):\n%s\n%s", name, result, diff, log)
		}
	}
}
