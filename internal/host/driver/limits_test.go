package driver_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/store"
)

const limitText = "Dispatch killed a command: the run went over its memory limit."

func (r *rig) hit(fatal bool) {
	r.shim.add(journal.Record{Kind: journal.KindLimit, Limit: &journal.LimitHit{Resource: run.ResourceMemory, Text: limitText, Fatal: fatal}})
	synctest.Wait()
}

func (r *rig) eventsWith(code string) []run.Event {
	var events []run.Event
	for after := int64(0); ; {
		page, err := r.db.Events(r.Context(), r.run.ID, after)
		r.must(err)
		for _, item := range page {
			var event run.Event
			r.must(json.Unmarshal(item.JSON, &event))
			if after = item.Seq; event.Code == code {
				events = append(events, event)
			}
		}
		if !page.Full() {
			return events
		}
	}
}

func (r *rig) flood(lines int) {
	for range lines {
		r.shim.add(journal.Record{Kind: journal.KindStdout, Data: []byte(`{"event":{"type":"text","text":"y"}}`)})
	}
}

func TestTheAgentLearnsOfALimitOnce(t *testing.T) {
	for result, messages := range map[string]int{"Killed\n" + limitText: 0, "exit code 137": 1} {
		play(t, func(r *rig) {
			r.begin()
			r.call("1", "make", 0)
			r.hit(false)
			r.returns("1", result)
			r.restart(time.Second)
			told := slices.DeleteFunc(r.shim.commands, func(c adapter.Command) bool { return c.Message == nil || c.Message.Text != limitText })
			if events := r.eventsWith(run.CodeLimit); len(told) != messages || len(events) != 1 || events[0].Name != "memory" {
				t.Errorf("after %q the agent got %d messages, and the events are %+v", result, len(told), events)
			}
		})
	}
}

func TestAnAgentThatIsEndedForALimitIsNotTakenForLost(t *testing.T) {
	play(t, func(r *rig) {
		r.begin()
		r.detach()
		r.hit(true)
		used := run.Resources{PeakMemoryBytes: 1 << 30, CPUMillis: 1500}
		r.shim.add(journal.Record{Kind: journal.KindResources, Resources: &used})
		r.shim.add(journal.Record{Kind: journal.KindExit, Exit: &journal.Exit{Code: 137, Signal: "SIGKILL"}})
		r.restart(0)
		r.fails(0, run.Unknown, "memory limit")
		if got := r.after(0).Resources; got != used {
			t.Errorf("the log has %+v", got)
		}
	})
}

func TestTheOutputOfAnOldShimIsLimitedToo(t *testing.T) {
	play(t, func(r *rig) {
		r.outputLimit = 16 * run.KiB
		r.restart(0)
		r.begin()
		r.flood(200)
		r.fails(0, run.Unknown, "output limit of 16 KiB")
		if stored := len(r.eventsWith("")); stored > 64 {
			t.Errorf("%d events were stored", stored)
		}
	})
}

func TestAStopOvertakesABacklog(t *testing.T) {
	play(t, func(r *rig) {
		r.begin()
		r.detach()
		r.flood(10_000)
		r.write(func(tx *store.Tx) error {
			_, err := tx.UpdateRun(r.Context(), r.run.ID, func(stopped *run.Run) { stopped.StoppedBy = "ada" })
			return err
		})
		r.shim.readTime = time.Millisecond
		r.restart(0)
		time.Sleep(1500 * time.Millisecond)
		if !r.shim.stopped() {
			t.Error("the agent is still running behind its backlog")
		}
		if ending := r.after(time.Minute).Ending; ending == nil || ending.StoppedBy != "ada" {
			t.Fatalf("the ending is %+v", ending)
		}
		skipped := r.eventsWith("outputSkipped")
		if stored := len(r.eventsWith("")); stored > 4000 || len(skipped) != 1 || !strings.Contains(skipped[0].Text, "were not stored") {
			t.Errorf("%d events were stored, with the notes %+v", stored, skipped)
		}
	})
}

func (s *fakeShim) stopped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.records, func(r journal.Record) bool { return r.Kind == journal.KindExit })
}
