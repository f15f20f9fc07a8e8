package acp_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/adapter/acp"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/run"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func launch(command ...string) adapter.Launch {
	return adapter.Launch{
		Dir: "/repo", Home: "/home", ConfigDir: "/config", Model: run.Model(acpagent.Resolve(command).Providers[0] + "/m"),
		System: "Be brief.", Gateway: "http://gateway", Token: "run-token", ServerTools: []string{"get_messages"}, Command: command,
	}
}

// drive plays the driver over an agent's output. It sends a message whenever the
// agent rests and denies what mentions DENIED. It returns the signals, and a log of both directions.
func drive(l adapter.Launch, output []byte) (signals []adapter.Signal, log string) {
	var text strings.Builder
	codec := acp.Adapter{}.Codec(l)
	send := func(command adapter.Command) {
		codec.Encode(command) // changes nothing
		fmt.Fprintf(&text, "> %s\n", codec.Encode(command))
		codec.Sent(command)
	}
	fmt.Fprintf(&text, "> %s\n", codec.Open())
	messages := 0
	for line := range bytes.Lines(output) {
		for _, s := range codec.Decode(line) {
			signals = append(signals, s)
			fmt.Fprintln(&text, show(s))
			switch {
			case s.Gate != nil:
				allow := !strings.Contains(s.Gate.Action.Command, "DENIED")
				send(adapter.Command{Answer: &adapter.Answer{GateID: s.Gate.ID, Allow: allow, Reason: "not today"}})
			case s.Ready != nil || s.Idle != nil && s.Idle.Failure == nil:
				messages++
				send(adapter.Command{Message: &adapter.Message{ID: fmt.Sprint("m", messages), Text: "Go."}})
			}
		}
	}
	return signals, text.String()
}

func show(s adapter.Signal) string {
	if s.Write != nil {
		return "> " + string(s.Write)
	}
	line, err := json.Marshal(s)
	if err != nil {
		panic(err)
	}
	return string(line)
}

func recording(t testing.TB, name string) []byte {
	t.Helper()
	output, err := os.ReadFile(filepath.Join("testdata", name+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	return output
}

// Each recording is a real agent's output for two turns: several tools with one denial, then a stream that is cut.
func TestRecordings(t *testing.T) {
	for _, name := range acpagent.Presets() {
		t.Run(name, func(t *testing.T) {
			signals, got := drive(launch(name), recording(t, name))
			checkOrder(t, signals)
			golden := filepath.Join("testdata", name+".golden")
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(golden); err != nil || got != string(want) {
				t.Errorf("differs from %s (%v):\n%s", golden, err, got)
			}
		})
	}
}

// checkOrder requires what the driver relies on, whatever the agent wrote.
func checkOrder(t *testing.T, signals []adapter.Signal) {
	t.Helper()
	open, gates := map[string]bool{}, map[string]bool{}
	for _, s := range signals {
		switch e := s.Event; {
		case s.Write != nil && (!json.Valid(s.Write) || bytes.Contains(s.Write, []byte("\n"))):
			t.Fatalf("not one line of JSON: %q", s.Write)
		case s.Gate != nil:
			if !open[s.Gate.CallID] || gates[s.Gate.ID] {
				t.Fatalf("gate %+v is repeated or has no open call", s.Gate)
			}
			gates[s.Gate.ID] = true
		case s.Idle != nil:
			for id, running := range open {
				if running {
					t.Fatalf("call %s outlived its turn", id)
				}
			}
		case e == nil:
		case e.Type == run.EventToolCall:
			if _, seen := open[e.ID]; seen || !json.Valid(e.Arguments) {
				t.Fatalf("call %+v is repeated or has no arguments", e)
			}
			open[e.ID] = true
		case e.Type == run.EventToolResult:
			if !open[e.ID] {
				t.Fatalf("result %+v has no open call", e)
			}
			open[e.ID] = e.Partial
		}
	}
}

// FuzzDecode also requires that a replay gives the same signals.
func FuzzDecode(f *testing.F) {
	agents := append(acpagent.Presets(), "other")
	for i, name := range acpagent.Presets() {
		for line := range bytes.Lines(recording(f, name)) {
			f.Add(uint8(i), line)
		}
		f.Add(uint8(i), recording(f, name))
	}
	f.Add(uint8(len(agents)-1), lines(tool("a", `"status":"in_progress"`), permission(`"p"`, "a", `"kind":"edit"`), stop(3, "end_turn")))
	f.Fuzz(func(t *testing.T, agent uint8, output []byte) {
		l := launch(agents[int(agent)%len(agents)])
		for _, journal := range [][]byte{output, append(lines(hello(""), opened, `{"id":3,"result":{"stopReason":"end_turn"}}`), output...)} {
			signals, first := drive(l, journal)
			checkOrder(t, signals)
			if _, again := drive(l, journal); again != first {
				t.Fatalf("the replay differs:\n%s\n%s", first, again)
			}
		}
	})
}
