package harness_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/scripted"
)

func isGate(s adapter.Signal) bool { return s.Gate != nil }

func TestATurnWithTools(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		model := script(
			scripted.Step{Thinking: "Let me see.", Calls: []scripted.Call{
				{Name: "write", Arguments: map[string]any{"path": "a.txt", "content": "hello"}},
				{Name: "teleport"},
				{Name: "read", Arguments: map[string]any{"path": 7}},
			}},
			scripted.Step{Shell: "cat a.txt", TimeoutSeconds: 900},
			scripted.Step{Text: "All done."})
		d := start(t, newLaunch(t, name, model, nil))
		d.succeed("go")
		equal(t, d.outline(), "taken toolCall gate toolResult toolCall toolResult toolCall toolResult toolCall gate toolResult idle")
		equal(t, d.text(run.EventThinking)+d.text(run.EventText), "Let me see.All done.")
		calls, results := d.events(run.EventToolCall, ""), last(model).ToolResults
		equal(t, calls[0].TimeoutMillis+calls[3].TimeoutMillis, 900_000)
		equal(t, results[1].Text[:24], "Error: there is no tool ")
		want := scripted.ToolResult{ID: calls[3].ID, Text: "hello"}
		if name == gemini {
			want.ID = calls[3].Name // The scripted model reports the name there.
		}
		equal(t, results[3], want)
		contains(t, string(last(model).Body), `"required":["content","path"]`)
		switch name {
		case local:
			contains(t, string(last(model).Body), `"reasoning_content":"Let me see."`)
		case gpt:
			contains(t, string(last(model).Body), `"store":false`, `"strict":false`, `{"summary":[],"encrypted_content":"c2NyaXB0ZWQ=","type":"reasoning"}`)
		case claude:
			equal(t, strings.Count(string(last(model).Body), "cache_control"), 4)
			contains(t, string(last(model).Body), "Let me see.", `"signature"`, `"adaptive"`, `"input":{"content":"hello"`)
		}

		must(t, d.in.Close())
		equal(t, d.out.Decode(new(adapter.Signal)), io.EOF)
	})
}

func TestADeniedCallDoesNotRun(t *testing.T) {
	model := script(scripted.Step{Shell: "touch made"})
	launch := newLaunch(t, claude, model, nil)
	d := start(t, launch)
	d.deny = "not on Fridays"
	d.succeed("go")
	contains(t, last(model).ToolResults[0].Text, "not on Fridays")
	_, err := os.Stat(filepath.Join(launch.Dir, "made"))
	equal(t, errors.Is(err, os.ErrNotExist) && d.events(run.EventToolResult, "")[0].IsError, true)
}

func TestSteeringArrivesOnceAfterTheResults(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		model := script(scripted.Step{Shell: "true"})
		d := start(t, newLaunch(t, name, model, nil))
		d.say("task", "go")
		gate := d.until(isGate).Gate
		d.say("steer", "turn left")
		d.say("steer", "turn left")
		d.answer(gate)
		equal(t, d.idle(), adapter.Idle{})
		equal(t, d.outline(), "taken toolCall gate toolResult taken taken idle")
		equal(t, strings.Join(last(model).UserTexts, "|"), "go|turn left")
	})
}

func TestEachRequestHasRetriesOfItsOwn(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		faults := []scripted.Fault{{Cut: true}, {Status: 529}, {StreamError: true}, {Status: 429}}
		d := start(t, newLaunch(t, name, script(
			scripted.Step{Text: "one two three four ", Shell: "true", Faults: faults},
			scripted.Step{Text: "five six seven eight", Faults: faults}), nil))
		d.succeed("go")
		equal(t, d.text(run.EventText), "one two three four five six seven eight")
		equal(t, len(d.events(run.EventDebug, "retry")), 8)
		equal(t, len(d.events(run.EventToolCall, "")), 1)
	})
}

func TestFailures(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		for _, c := range []struct {
			fault    scripted.Fault
			family   run.Family
			requests int
		}{
			{scripted.Fault{Status: 500}, run.TransientUpstream, 5},
			{scripted.Fault{Cut: true}, run.TransientUpstream, 5},
			{scripted.Fault{Status: 401}, run.Unknown, 1},
			{scripted.Fault{Status: 400}, run.Unknown, 1},
			{scripted.Fault{Overflow: true}, run.Unknown, 1},
			{scripted.Fault{Status: 429, RetryAfter: time.Hour}, run.TransientUpstream, 1},
		} {
			c.fault.Always = true
			model := script(scripted.Step{Text: "never said in full", Faults: []scripted.Fault{c.fault}})
			d := start(t, newLaunch(t, name, model, nil))
			failure := d.ask("go").Failure
			equal(t, d.outline(), "taken error idle")
			equal(t, failure.Family, c.family)
			equal(t, failure.RetryAt.IsZero(), c.fault.RetryAfter == 0)
			equal(t, len(model.Requests()), c.requests)
		}

		d := start(t, newLaunch(t, name, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("x-should-retry", "false")
			http.Error(w, "<html>go away</html>", http.StatusServiceUnavailable)
		}), nil))
		contains(t, d.ask("go").Failure.Message, "503", "go away")
		equal(t, len(d.events(run.EventDebug, "retry")), 0)

		d = start(t, newLaunch(t, name, script(scripted.Step{Refuse: true}), nil))
		equal(t, d.ask("go"), adapter.Idle{Refused: true})
	})
}

func TestResumeOnTheOtherProviderAfterAKill(t *testing.T) {
	onEachAPI(t, func(t *testing.T, name run.Model) {
		model := script(scripted.Step{Thinking: "A private thought.", Shell: "echo ran >> log; echo started; sleep 600"})
		launch := newLaunch(t, name, model, nil)
		d := start(t, launch)
		d.say("task", "go")
		d.until(func(s adapter.Signal) bool { return s.Event != nil && s.Event.Partial })
		must(t, d.stop())
		saved, err := os.ReadFile(transcript(launch, d.session))
		must(t, err)
		must(t, os.WriteFile(transcript(launch, d.session), append(saved, `{"message":{"blo`...), 0o600))

		launch.Resume, launch.Model = d.session, map[run.Model]run.Model{claude: local, local: gemini, gpt: claude, gemini: local}[name]
		for range 2 {
			d = start(t, launch)
			d.say("task", "go")
			equal(t, d.idle(), adapter.Idle{})
			equal(t, d.outline(), "taken idle")
			must(t, d.stop())
		}
		request := last(model)
		equal(t, len(model.Requests()), 2)
		equal(t, len(request.UserTexts)+len(request.ToolResults), 2)
		equal(t, strings.Contains(string(request.Body), "private thought"), false)
		contains(t, request.ToolResults[0].Text, "Interrupted")
		log, err := os.ReadFile(filepath.Join(launch.Dir, "log"))
		must(t, err)
		equal(t, string(log), "ran\n")
	})
}

func TestALostSession(t *testing.T) {
	launch := newLaunch(t, claude, script(), nil)
	damaged := start(t, launch).session
	must(t, os.WriteFile(transcript(launch, damaged), []byte("junk\n"), 0o600))
	for _, launch.Resume = range []string{"missing", "../x", damaged} {
		d := start(t, launch)
		failure := d.seen[len(d.seen)-1].Idle.Failure
		equal(t, failure.Code, adapter.CodeSessionLost)
		equal(t, failure.Family, run.ProcessLost)
	}
}
