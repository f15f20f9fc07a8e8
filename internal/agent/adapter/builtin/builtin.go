// Package builtin is the adapter for dispatch-agent, Dispatch's own harness.
// That program speaks the adapter protocol itself, so there is little to translate.
package builtin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Adapter starts dispatch-agent.
type Adapter struct {
	// Program is the path of dispatch-agent.
	Program string
}

// Process refuses a provider that the harness does not speak with a *run.InvalidError.
func (a Adapter) Process(launch adapter.Launch) (adapter.Process, error) {
	if p := launch.Model.Provider(); p != run.Anthropic && p != run.OpenAI {
		return adapter.Process{}, run.Invalidf(
			"the builtin adapter cannot run %q: choose anthropic/NAME or openai/NAME, or use the acp adapter", launch.Model)
	}
	if _, err := exec.LookPath(a.Program); err != nil {
		return adapter.Process{}, fmt.Errorf("dispatch-agent must be installed beside dispatchd (run make install): %w", err)
	}
	return adapter.Process{Argv: []string{a.Program}, Mounts: []string{a.Program}, SteersMidTurn: true}, nil
}

// Codec returns the translator, which has no state.
func (Adapter) Codec(launch adapter.Launch) adapter.Codec { return codec{launch} }

type codec struct{ launch adapter.Launch }

func (c codec) Open() []byte { return encode(c.launch) }

func (codec) Encode(command adapter.Command) []byte { return encode(command) }

func (codec) Sent(adapter.Command) {}

// Decode trusts nothing: whatever runs in the sandbox may have written the line.
func (codec) Decode(line []byte) []adapter.Signal {
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	var signal adapter.Signal
	if err := json.Unmarshal(line, &signal); err != nil || !valid(signal) {
		return []adapter.Signal{adapter.Unreadable(line)}
	}
	if signal.Ready != nil {
		signal.Ready.Habits = adapter.Habits{}
	}
	if e := signal.Event; e != nil {
		switch e.Type {
		case run.EventText, run.EventThinking, run.EventToolCall, run.EventToolResult, run.EventError, run.EventDebug:
		default:
			return nil
		}
		signal.Event = &run.Event{
			Type: e.Type, Text: e.Text, Reply: e.Reply, Voids: e.Voids, Code: e.Code,
			ID: e.ID, Name: e.Name, Arguments: e.Arguments,
			TimeoutMillis: e.TimeoutMillis, IsError: e.IsError, Partial: e.Partial,
		}
	}
	return []adapter.Signal{signal}
}

// valid reports whether exactly one field is set.
func valid(s adapter.Signal) bool {
	fields := 0
	for _, set := range []bool{s.Ready != nil, s.Event != nil, s.Gate != nil, s.Taken != "", s.Idle != nil} {
		if set {
			fields++
		}
	}
	return fields == 1 && (s.Gate == nil || s.Gate.ID != "")
}

func encode[T adapter.Launch | adapter.Command](value T) []byte {
	line, _ := json.Marshal(value) // strings, numbers and booleans always encode
	return line
}
