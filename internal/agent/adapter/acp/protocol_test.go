package acp_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/acp"
	"github.com/dispatch/dispatch/internal/core/run"
)

const opened = `{"id":2,"result":{"sessionId":"s"}}`

func lines(all ...string) []byte { return []byte(strings.Join(all, "\n") + "\n") }

func hello(capabilities string) string {
	return `{"id":1,"result":{"protocolVersion":1,"agentCapabilities":{` + capabilities + `}}}`
}

func stop(id int, reason string) string {
	return fmt.Sprintf(`{"id":%d,"result":{"stopReason":%q}}`, id, reason)
}

func note(fields string) string {
	return `{"method":"session/update","params":{"sessionId":"s","update":{` + fields + `}}}`
}

func say(text string) string {
	return note(fmt.Sprintf(`"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":%q}`, text))
}

func tool(id, fields string) string {
	return note(fmt.Sprintf(`"sessionUpdate":"tool_call","toolCallId":%q,%s`, id, fields))
}

func report(id, status, text string) string {
	return note(fmt.Sprintf(`"sessionUpdate":"tool_call_update","toolCallId":%q,"status":%q,`+
		`"content":[{"type":"content","content":{"type":"text","text":%q}}]`, id, status, text))
}

func permission(requestID, callID, fields string) string {
	return fmt.Sprintf(`{"id":%s,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":%q,%s},`+
		`"options":[{"optionId":"always","name":"","kind":"allow_always"},{"optionId":"yes","name":"","kind":"allow_once"},`+
		`{"optionId":"never","name":"","kind":"reject_always"},{"optionId":"no","name":"","kind":"reject_once"}]}}`, requestID, callID, fields)
}

// turn puts output after the handshake of an agent with no preset.
func turn(output ...string) []string { return append([]string{hello(""), opened}, output...) }

func TestProtocol(t *testing.T) {
	const ls, denied = `"kind":"execute","rawInput":{"command":"ls"}`, `"kind":"execute","rawInput":{"command":"DENIED"}`
	for name, tc := range map[string]struct {
		resume string
		output []string
		// want appear in the log in this order, and never does not.
		want  []string
		never string
	}{
		"the system prompt leads the first message only": {
			output: turn(stop(3, "end_turn")),
			want:   []string{`{"ready":{}}`, `"text":"Be brief.\n\nGo."`, `{"taken":"m1"}`, `{"idle":{}}`, `"text":"Go."`},
		},
		"the server is offered over HTTP": {
			output: []string{hello(`"mcpCapabilities":{"http":true}`)},
			want:   []string{`"Bearer run-token"`, `"name":"dispatch"`, `"url":"http://gateway/mcp"`},
		},
		"an agent without HTTP is not offered it": {output: []string{hello("")}, want: []string{"noServerTools", `"mcpServers":[]`}},
		"another protocol version": {
			output: []string{`{"id":1,"result":{"protocolVersion":9}}`}, want: []string{"sandboxInfrastructure", "version 9"},
		},
		"a refused session": {
			output: []string{hello(""), `{"id":2,"error":{"code":-32000,"message":"Log in"}}`},
			want:   []string{"sandboxInfrastructure", "Log in"}, never: "ready",
		},
		"loaded history yields nothing": {
			resume: "old", output: []string{hello(`"loadSession":true`), say("history"), tool("history", ls), `{"id":2,"result":null}`},
			want: []string{"session/load", `{"ready":{"session":"old"}}`, `"text":"Go."`}, never: "history",
		},
		"resume is preferred": {
			resume: "old", output: []string{hello(`"loadSession":true,"sessionCapabilities":{"resume":{}}`)}, want: []string{"session/resume"},
		},
		"a failed load": {
			resume: "old", output: []string{hello(`"loadSession":true`), `{"id":2,"error":{"code":-32002,"message":"gone"}}`},
			want: []string{`"family":"processLost","code":"sessionLost"`},
		},
		"an unsupported load": {resume: "old", output: []string{hello("")}, want: []string{"sessionLost"}, never: "session/new"},
		"ids that are reused in two turns": {
			output: turn(permission("0", "a", ls), stop(3, "end_turn"), permission("0", "a", denied)),
			want: []string{
				`"id":"gate-1","callId":"a"`, `"id":0,"result":{"outcome":{"optionId":"yes"`,
				`"id":"gate-2","callId":"a#2"`, `"id":0,"result":{"outcome":{"optionId":"no"`,
			},
		},
		"ids are echoed as given": {
			output: turn(permission(`"7"`, "b", ls), `{"id":9007199254740993,"method":"fs/read_text_file"}`),
			want:   []string{`"id":"7","result"`, `"id":9007199254740993,"error":{"code":-32601`},
		},
		"always is never chosen": {
			output: turn(strings.Replace(permission("1", "a", ls), "allow_once", "allow_always", 1)),
			want:   []string{`"outcome":"cancelled"`}, never: "optionId",
		},
		"a malformed request for permission is answered": {
			output: turn(`{"id":1,"method":"session/request_permission","params":7}`), want: []string{"-32602"}, never: "gate",
		},
		"open calls end with the turn": {
			output: turn(tool("b", ls), tool("a", ls), stop(3, "end_turn"), report("a", "completed", "late")),
			want:   []string{`Interrupted`, `"id":"b","isError":true`, `"id":"a","isError":true`, `{"idle":{}}`}, never: "late",
		},
		"a turn dropped at a denial goes on": {
			output: turn(permission("1", "a", denied), stop(3, "cancelled"), stop(4, "cancelled")),
			want:   []string{`"id":4,"method":"session/prompt"`, "denied: not today", `"code":"cancelled"`},
		},
		"a refusal":     {output: turn(stop(3, "refusal")), want: []string{`{"idle":{"refused":true}}`}},
		"a token limit": {output: turn(stop(3, "max_tokens")), want: []string{`"family":"unknown","code":"max_tokens"`}},
		"a turn limit":  {output: turn(stop(3, "max_turn_requests")), want: []string{`"code":"max_turn_requests"`}},
		"an error": {
			output: turn(`{"id":3,"error":{"code":-32603,"message":"Internal error","data":{"message":"overloaded"}}}`),
			want:   []string{`{"taken":"m1"}`, `"code":"-32603"`, "overloaded"},
		},
		"a stray response ends nothing": {output: turn(stop(2, "end_turn")), want: []string{"unreadableLine"}, never: "idle"},
		"a retried reply is void": {
			output: turn(say("a"), note(`"sessionUpdate":"agent_thought_chunk","content":{"type":"text","text":"x"},"_meta":{"retry":true}`), say("b")),
			want:   []string{`"text":"a","reply":"reply-1"`, `"voids":"reply-1"`, `"text":"b","reply":"reply-2"`},
		},
		"other updates are silent": {
			output: turn(note(`"sessionUpdate":"usage_update","used":1,"size":2`), note(`"sessionUpdate":"new_kind"`), " "), never: "taken",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := launch("other")
			l.Resume = tc.resume
			signals, log := drive(l, lines(tc.output...))
			checkOrder(t, signals)
			rest := log
			for _, want := range tc.want {
				var found bool
				if _, rest, found = strings.Cut(rest, want); !found {
					t.Fatalf("%s is missing or out of order in:\n%s", want, log)
				}
			}
			if tc.never != "" && strings.Contains(strings.ReplaceAll(log, "gateway", ""), tc.never) {
				t.Errorf("%s is in:\n%s", tc.never, log)
			}
		})
	}
}

func TestActions(t *testing.T) {
	shell := func(command string) run.Action {
		return run.Action{Kind: run.ActionShell, Tool: "shell", Command: command}
	}
	for fields, want := range map[string]run.Action{
		`"kind":"execute","rawInput":{"command":["git","commit","-m","it's; done"]}`: shell(`git commit -m 'it'\''s; done'`),
		`"kind":"read","rawInput":{"command":["/bin/bash","-lc","cat a | wc"]}`:      shell("cat a | wc"),
		`"kind":"execute","rawInput":{"command":"rm a","workdir":"/else where"}`:     shell("cd '/else where' && rm a"),
		`"kind":"execute","rawInput":{"command":"git push","Command":"ls"}`:          shell("git push"),
		`"kind":"execute","title":"dispatch_get_messages"`:                           shell("dispatch_get_messages"),

		`"kind":"edit","rawInput":{"path":"/etc/a","command":"ls"}`: {Kind: run.ActionWrite, Tool: "write", Paths: []string{"/etc/a"}},
		`"kind":"delete","locations":[{"path":"a"}]`:                {Kind: run.ActionWrite, Tool: "write", Deletes: []string{"a"}},
		`"kind":"edit","rawInput":{"changes":{"a":{"type":"update","move_path":"/b"}}}`: {
			Kind: run.ActionWrite, Tool: "write", Paths: []string{"/b"}, Deletes: []string{"a"},
		},
		`"kind":"fetch","name":"web"`:          {Kind: run.ActionFetch, Tool: "web"},
		`"name":"mcp__dispatch__get_messages"`: {Kind: run.ActionServer, Tool: "get_messages"},
		`"name":"mcp__other__get_messages"`:    {Kind: run.ActionOther, Tool: "mcp__other__get_messages"},
	} {
		signals, log := drive(launch("other"), lines(turn(permission("1", "a", fields))...))
		if gate := signals[len(signals)-1].Gate; gate == nil || !reflect.DeepEqual(gate.Action, want) {
			t.Errorf("%s: want %+v in:\n%s", fields, want, log)
		}
	}
}

func TestOutputThatIsRepeatedBecomesDeltas(t *testing.T) {
	const window = 1000
	output := turn(tool("a", `"status":"in_progress","rawInput":{"command":"seq 16000"}`))
	var whole, got strings.Builder
	for i := range 16_000 {
		fmt.Fprintln(&whole, i)
		if i%8 == 7 {
			output = append(output, report("a", "in_progress", whole.String()[max(whole.Len()-window, 0):]))
		}
	}
	signals, _ := drive(launch("other"), lines(output...))
	for _, s := range signals {
		if s.Event != nil && s.Event.Partial {
			got.WriteString(s.Event.Text)
		}
	}
	if got.String() != whole.String() {
		t.Errorf("the deltas add up to %d bytes, not to the output's %d", got.Len(), whole.Len())
	}
}

func TestCommandsStayText(t *testing.T) {
	for _, text := range []string{"/init", " \n/logout", "$memory", "\uFEFF /init"} {
		line := acp.Adapter{}.Codec(launch("other")).Encode(adapter.Command{Message: &adapter.Message{Text: text}})
		if !strings.Contains(string(line), `"text":"Message:\n`) {
			t.Errorf("%q went out as %s", text, line)
		}
	}
}

func TestNoiseBecomesAShortNote(t *testing.T) {
	signals := acp.Adapter{}.Codec(launch("other")).Decode([]byte(strings.Repeat("\x00\xffnoise", 200_000)))
	if len(signals) != 1 || signals[0].Event.Type != run.EventDebug || len(signals[0].Event.Text) > 8<<10 {
		t.Errorf("want one short debug event, got %d signals", len(signals))
	}
}

func TestGeminiGetsTheSystemPromptAgainOnResume(t *testing.T) {
	l := launch("gemini")
	l.Resume = "old"
	if _, log := drive(l, lines(hello(`"loadSession":true`), `{"id":2,"result":{}}`)); !strings.Contains(log, `Be brief.\n\nGo.`) {
		t.Errorf("no system prompt in:\n%s", log)
	}
}
