package driver

import (
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/store"
)

// conclude stores how the agent ended.
func (d *driver) conclude(ctx context.Context) error {
	return d.DB.Write(ctx, func(tx *store.Tx) error {
		calls, err := tx.Calls(ctx, d.RunID)
		if err != nil {
			return err
		}
		r, err := tx.UpdateRun(ctx, d.RunID, func(r *run.Run) {
			ending := d.ending(*r, calls)
			r.Ending, r.DeniedActions = &ending, slices.Concat(d.denied, r.Refusals)
			r.Resources = d.resources
		})
		if err != nil || r.Closed() || r.Ending == nil || d.keepsSession(*r.Ending) {
			return err
		}
		return tx.PutSession(ctx, r.SpaceID, r.Occupant(), run.Session{})
	})
}

// keepsSession reports whether the next run can resume the agent's session. If not, it is told the conversation afresh.
func (s *state) keepsSession(e run.Ending) bool {
	if s.habits().Forgets {
		return e.Failure == nil && e.StoppedBy == "" && !e.Refused
	}
	return e.Failure == nil || e.Failure.Code != adapter.CodeSessionLost
}

func (s *state) ending(r run.Run, calls []run.ModelCall) run.Ending {
	e := s.tally
	e.Calls -= s.withdrawn
	if !s.productive { // a call that the gateway refused has failed, so none that worked is counted here
		e.Denied += len(r.Refusals)
	}
	finished := s.idle != nil && (len(s.untaken) == 0 || s.finish != nil)
	switch {
	case s.interrupted():
		e.StoppedBy, e.Failure = s.finish.StoppedBy, s.finish.Failure
	case r.StoppedBy != "" && s.finish == nil:
		e.StoppedBy = r.StoppedBy
	case r.Cutoff != nil:
		e.Failure = r.Cutoff
	case s.overLimit != nil && s.finish == nil:
		e.Failure = s.overLimit
	case finished: // what the agent reported stands, whatever its exit status
		e.Refused, e.Failure = s.idle.Refused, s.idle.Failure
	default:
		e.Failure = s.death()
	}
	if e.Failure != nil && e.Failure.Code == run.CodeLimit {
		return e // a model call that was cut off is the effect, and a recovery would hit the limit again
	}
	// The gateway saw the provider's own words, which some agents garble and others swallow.
	last := lastCall(calls, r.Model)
	if last.ID != "" && !last.Finished && finished && e.Failure != nil && e.Failure.Family == run.Unknown {
		// No gateway saw the end of that reply, and this agent gives up where others ask again.
		last.Failure = run.Failf(run.TransientUpstream, "A restart of the server cut the model's reply, and the agent gave up: %s", e.Failure.Message)
	}
	if (last.Failure != nil || last.Refused) && e.StoppedBy == "" && r.Cutoff == nil && (e.Failure == nil || vague(e.Failure.Family)) {
		e.Failure, e.Refused = last.Failure, last.Refused
	}
	// An agent that broke down on a disk which something else had filled can go on once there is room.
	if e.Failure != nil && r.Cutoff == nil && durable.SaysDiskFull(e.Failure.Message) {
		e.Failure = run.Failf(run.ProcessLost, "The agent was lost to a full disk: %s", e.Failure.Message)
	}
	return e
}

func vague(f run.Family) bool { return f == run.Unknown || f == run.TransientUpstream }

// lastCall is the last call to the run's own model, or zero. Agents make side calls to others.
func lastCall(calls []run.ModelCall, model run.Model) run.ModelCall {
	for _, call := range slices.Backward(calls) {
		if call.Model == model {
			return call
		}
	}
	return run.ModelCall{}
}

// death explains an exit that came before the agent had finished its turn.
func (s *state) death() *run.Failure {
	const bySignal = 128
	switch exit := s.exit; {
	case s.lost:
		return run.Failf(run.ProcessLost, "The agent's process vanished: its supervisor was killed, or the host restarted.")
	case exit.SetupError != "":
		return run.Failf(run.SandboxInfrastructure, "The agent could not be started: %s", exit.SetupError)
	case exit.Abandoned:
		return run.Failf(run.ProcessLost, "The agent was ended because no server attached to it for 24 hours.")
	case exit.Signal != "":
		return run.Failf(run.ProcessLost, "The agent was killed by %s.%s", exit.Signal, s.stderrTail())
	case exit.Code > bySignal && exit.Code <= bySignal+64:
		return run.Failf(run.ProcessLost, "The agent was killed by signal %d.%s", exit.Code-bySignal, s.stderrTail())
	case exit.Code == 0 && !s.tally.Spoke:
		return nil
	case s.ready == nil:
		return run.Failf(run.SandboxInfrastructure, "The agent exited with status %d before it was ready.%s", exit.Code, s.stderrTail())
	default:
		return run.Failf(run.Unknown, "The agent exited with status %d before it had finished.%s", exit.Code, s.stderrTail())
	}
}

func (s *state) stderrTail() string {
	if tail := strings.TrimSpace(s.stderr); tail != "" {
		return " Its stderr ended with: " + run.Readable(tail)
	}
	return ""
}
