package adapter

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestDeltasJoinOnlyWhatBelongsTogether(t *testing.T) {
	piece := func(kind run.EventType, reply, text string, second int64) run.Event {
		return run.Event{Type: kind, Reply: reply, Text: text, Time: time.Unix(second, 0)}
	}
	call := run.Event{Type: run.EventToolCall, ID: "1", Name: "bash"}
	void := run.Event{Type: run.EventText, Reply: "b", Voids: "a"}
	long := strings.Repeat("x", maxJoinedBytes)

	var got []run.Event
	emit := func(event run.Event) { got = append(got, event) }
	var deltas Deltas
	for _, event := range []run.Event{
		piece(run.EventThinking, "a", "H", 1), piece(run.EventThinking, "a", "m", 2),
		piece(run.EventText, "a", "one ", 3), piece(run.EventText, "a", "two", 4),
		piece(run.EventText, "b", "three", 5), call, piece(run.EventText, "b", "four", 6), void,
		piece(run.EventText, "b", long, 7), piece(run.EventText, "b", "five", 8),
	} {
		deltas.Add(event, emit)
	}
	deltas.Flush(emit)
	deltas.Flush(emit)

	want := []run.Event{
		piece(run.EventThinking, "a", "Hm", 1), piece(run.EventText, "a", "one two", 3),
		piece(run.EventText, "b", "three", 5), call, piece(run.EventText, "b", "four", 6), void,
		piece(run.EventText, "b", long, 7), piece(run.EventText, "b", "five", 8),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
