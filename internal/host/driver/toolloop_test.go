package driver_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (r *rig) returns(id, text string) {
	r.say(adapter.Signal{Event: &run.Event{Type: run.EventToolResult, ID: id, Text: text}})
}

// expectLoop checks how many warnings the agent got after its task, and how many incidents a person got.
func (r *rig) expectLoop(warnings, incidents int) {
	r.Helper()
	r.after(0)
	var warned int
	for _, command := range r.shim.commands {
		if command.Message == nil || command.Message.ID == r.run.ID {
			continue
		}
		warned++
		if !strings.Contains(command.Message.Text, "If you are waiting for something to change, go on") {
			r.Errorf("the warning makes no room for polling: %s", command.Message.Text)
		}
	}
	recorded, err := r.db.Incidents(r.Context(), r.run.WorkspaceID)
	r.must(err)
	if warned != warnings || len(recorded) != incidents {
		r.Errorf("got %d warnings and the incidents %+v, want %d and %d", warned, recorded, warnings, incidents)
	}
}

func TestACycleIsWarnedOfAndThenReportedOnce(t *testing.T) {
	for _, cycle := range []string{"a", "a b", "a b a c", "a b c d e f g h"} {
		t.Run(cycle, func(t *testing.T) {
			play(t, func(r *rig) {
				r.begin()
				for round := 1; round <= 8; round++ {
					for i, command := range strings.Fields(cycle) {
						id := fmt.Sprint(round, ".", i)
						r.call(id, command, 0)
						r.returns(id, "the same")
					}
					r.restart(time.Second)
					switch {
					case round < 3:
						r.lives(0, run.Productive)
						r.expectLoop(0, 0)
					case round < 6:
						r.lives(0, run.Looping)
						r.expectLoop(1, 0)
					default:
						r.lives(0, run.Looping)
						r.expectLoop(1, 1)
					}
				}
				r.call("new", "something else", 0)
				r.returns("new", "at last")
				r.lives(0, run.Productive)
			})
		})
	}
}

func TestParallelCallsLoopInWhicheverOrderTheyReturn(t *testing.T) {
	play(t, func(r *rig) {
		r.begin()
		for round, order := range []string{"a b", "b a", "b a"} {
			r.call(fmt.Sprint("a", round), "a", 0)
			r.call(fmt.Sprint("b", round), "b", 0)
			for name := range strings.FieldsSeq(order) {
				r.returns(fmt.Sprint(name, round), name)
			}
		}
		r.lives(0, run.Looping)
	})
}

func TestPollingThatSeesProgressIsNoLoop(t *testing.T) {
	for cycle, warnings := range map[string]int{"status": 1, "sleep status": 0} {
		t.Run(cycle, func(t *testing.T) {
			play(t, func(r *rig) {
				r.begin()
				for round := range 10 {
					for command := range strings.FieldsSeq(cycle) {
						id := fmt.Sprint(command, round)
						r.call(id, command, 0)
						r.returns(id, map[string]string{"status": fmt.Sprint(round, "0% done")}[command])
					}
				}
				r.lives(0, run.Productive)
				r.expectLoop(warnings, 0)
			})
		})
	}
}
