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

// Process describes how to start dispatch-agent.
func (a Adapter) Process(adapter.Launch) (adapter.Process, error) {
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

// Decode validates the line, because any process in the sandbox may have written it. It drops the
// kinds of event and the fields that an agent has no right to set.
func (codec) Decode(line []byte) []adapter.Signal {
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	var signal adapter.Signal
	if err := json.Unmarshal(line, &signal); err != nil {
		return []adapter.Signal{adapter.Unreadable(line)}
	}
	if !valid(signal) {
		return []adapter.Signal{adapter.Unreadable(line)}
	}
	if signal.Ready != nil {
		signal.Ready.Habits = adapter.Habits{}
	}
	if event := signal.Event; event != nil {
		switch event.Type {
		case run.EventText, run.EventThinking, run.EventToolCall, run.EventToolResult, run.EventError, run.EventDebug:
		default:
			return nil
		}
		signal.Event = &run.Event{
			Type: event.Type, Text: event.Text, Reply: event.Reply, Voids: event.Voids, Code: event.Code,
			ID: event.ID, Name: event.Name, Arguments: event.Arguments,
			TimeoutMillis: event.TimeoutMillis, IsError: event.IsError, Partial: event.Partial,
		}
	}
	return []adapter.Signal{signal}
}

// valid reports whether exactly one field of a signal is set, and a gate has its ID.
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
	line, _ := json.Marshal(value) // Strings, numbers and booleans always encode.
	return line
}
