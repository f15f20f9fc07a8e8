package driver_test

import (
	"sync"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

// slack covers the ticks by which the watchdog may be late.
const slack = 5 * time.Second

var word = adapter.Signal{Event: &run.Event{Type: run.EventText, Text: "Working."}}

func TestOnlyOutputResetsTheClock(t *testing.T) {
	play(t, func(r *rig) {
		r.begin()
		r.lives(limit-slack, run.Stalled)
		r.say(word)
		r.lives(limit/2-slack, run.Alive)
		r.say(adapter.Signal{Event: new(run.Debug("retry", "still here"))})
		r.shim.add(journal.Record{Kind: journal.KindStderr, Data: []byte("waiting for a lock")})
		r.lives(limit/2, run.Stalled)
		r.fails(2*slack, run.SilentRun, "waiting for a lock")
	})
}

func TestADeclaredTimeoutExtendsTheLimitForThatCall(t *testing.T) {
	play(t, func(r *rig) {
		r.begin()
		r.call("a", "make", 3*limit)
		r.lives(3*limit, run.Stalled)
		r.result("a")
		r.call("b", "sleep 900", 0)
		r.fails(limit+slack, run.SilentRun, "bash (sleep 900)")
	})
}

func TestTheClockStandsStillWhileTheServerIsAway(t *testing.T) {
	play(t, func(r *rig) {
		r.begin()
		for range 4 {
			r.after(limit/5 + slack)
			r.restart(24 * time.Hour)
		}
		r.lives(limit/5-slack, run.Stalled)
		r.fails(2*slack, run.SilentRun, "No output for 10m")
	})
}

func TestOutputWhileTheServerIsAwayResetsTheClock(t *testing.T) {
	play(t, func(r *rig) {
		r.begin()
		r.after(limit - slack)
		r.detach()
		r.say(word)
		r.restart(time.Hour)
		r.lives(limit-slack, run.Stalled)
	})
}

func TestTheClockStandsStillWhileTheHostSleeps(t *testing.T) {
	play(t, func(r *rig) {
		const night = 8 * time.Hour
		r.begin()
		r.detach()
		// To a process, a sleeping host is time that passes between two of its instructions.
		var once sync.Once
		dusk := time.Now().Add(limit / 2)
		r.attach(func() string {
			if time.Now().After(dusk) {
				once.Do(func() { time.Sleep(night) })
			}
			return ""
		})
		r.lives(night+limit-slack, run.Stalled)
		r.fails(2*slack, run.SilentRun, "No output")
	})
}

func TestTheClockStandsStillWhileTheGatewayHoldsACall(t *testing.T) {
	play(t, func(r *rig) {
		r.begin()
		r.detach()
		reset := time.Now().Add(3 * limit)
		r.attach(func() string {
			if time.Now().Before(reset) {
				return "a rate limit"
			}
			return ""
		})
		if now := r.after(3*limit - slack); now.WaitingFor != "a rate limit" {
			r.Errorf("the run waits for %q", now.WaitingFor)
		}
		r.lives(limit, run.Stalled)
		r.fails(2*slack, run.SilentRun, "No output")
	})
}

// An ACP agent that never answers session/new is one of these.
func TestAnAgentThatNeverGetsReady(t *testing.T) {
	play(t, func(r *rig) {
		r.shim.add(journal.Record{Kind: journal.KindStderr, Data: []byte("please sign in first")})
		r.lives(30*time.Second-slack, run.Alive)
		r.fails(2*slack, run.SandboxInfrastructure, "did not get ready within 30s. Its stderr ended with: please sign in first")
	})
}

func TestAnAgentThatHasFinishedGetsAShortGrace(t *testing.T) {
	play(t, func(r *rig) {
		r.begin()
		r.after(limit / 2)
		r.say(adapter.Signal{Idle: &adapter.Idle{}})
		r.restart(0)
		for second := range 5 {
			if ended := r.after(time.Second).Ending != nil; ended && second < 2 {
				r.Fatalf("the agent was ended after %d s", second+1)
			}
			r.say(word)
		}
		if ending := r.after(0).Ending; ending == nil || ending.Failure != nil {
			r.Errorf("the ending is %+v, want the agent's own", ending)
		}
	})
}
