package driver

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/store"
)

// recordEnding stores how the agent ended, and forgets its session if the next run could not resume that.
func (d *driver) recordEnding(ctx context.Context) error {
	err := d.DB.Write(ctx, func(tx *store.Tx) error {
		modelCalls, err := tx.Calls(ctx, d.RunID)
		if err != nil {
			return err
		}
		r, err := tx.LockRun(ctx, d.RunID)
		if err != nil {
			return err
		}
		if r.Closed() {
			return nil
		}
		exit := runs.AgentExit{Ending: d.ending(r, modelCalls), Resources: d.resources, Denied: d.denied}
		if err := runs.RecordAgentExit(ctx, tx, r, exit); err != nil {
			return err
		}
		if d.sessionSurvives(exit.Ending) {
			return nil
		}
		return tx.PutSession(ctx, r.SpaceID, r.Occupant(), run.Session{})
	})
	if err != nil {
		return fmt.Errorf("record how the agent ended: %w", err)
	}
	return nil
}

// sessionSurvives reports whether the next run can resume the agent's session. If not, that run is told the conversation afresh.
func (s *state) sessionSurvives(ending run.Ending) bool {
	if s.habits().Forgets {
		// This kind of agent keeps a turn in its session only if the turn ended well.
		return !ending.Interrupted() && !ending.Refused
	}
	return ending.Failure == nil || ending.Failure.Code != adapter.CodeSessionLost
}

// ending works out how a run ended, from the journal, the run's controls, and the model calls that the gateway recorded.
func (s *state) ending(r run.Run, modelCalls []run.ModelCall) run.Ending {
	ending := s.tally
	ending.Calls -= s.withdrawn
	if !s.productive {
		// The gateway's refusals count as denied tool calls, but only while no call has succeeded. It is unknown which calls
		// they belong to, and counting them regardless could make a run that did some work look as if all of it was denied.
		ending.Denied += len(r.Refusals)
	}

	// The first cause that applies is the run's. A stop or a limit that came after the agent had finished changes nothing.
	switch {
	case s.interrupted():
		ending.StoppedBy = s.finish.StoppedBy
		ending.Failure = s.finish.Failure
	case r.StoppedBy != "" && s.finish == nil:
		ending.StoppedBy = r.StoppedBy
	case r.Cutoff != nil:
		ending.Failure = r.Cutoff
	case s.overLimit != nil && s.finish == nil:
		ending.Failure = s.overLimit
	case s.finishedTurn():
		// What the agent reported stands, whatever its exit status.
		ending.Refused = s.idle.Refused
		ending.Failure = s.idle.Failure
	default:
		ending.Failure = s.explainEarlyExit()
	}

	if ending.Failure != nil && ending.Failure.Code == run.CodeLimit {
		// A resource limit is final. A model call that it cut off is only its effect, and a recovery would hit the limit again.
		return ending
	}
	if r.Cutoff != nil {
		return ending
	}
	ending = s.preferGatewayAccount(ending, lastModelCall(modelCalls, r.Model))
	if ending.Failure != nil && durable.SaysDiskFull(ending.Failure.Message) {
		// The disk watcher did not end this run, so something else filled the disk. A recovery can go on once there is room.
		ending.Failure = run.Failf(run.ProcessLost, "The agent was lost to a full disk: %s", ending.Failure.Message)
	}
	return ending
}

// finishedTurn reports whether the agent ended its last turn by itself, with no message left that it was still to act on.
func (s *state) finishedTurn() bool {
	return s.idle != nil && (len(s.unconfirmed) == 0 || s.finish != nil)
}

// preferGatewayAccount replaces a vague ending with what the gateway saw of the last model call.
// The gateway has the provider's own error or refusal, which some agents garble and others swallow.
func (s *state) preferGatewayAccount(ending run.Ending, last run.ModelCall) run.Ending {
	replyWasCut := last.ID != "" && !last.Finished
	agentGaveUp := s.finishedTurn() && ending.Failure != nil && ending.Failure.Family == run.Unknown
	if replyWasCut && agentGaveUp {
		// No gateway saw the end of that reply. Most agents ask again in that case, and this one did not, so a recovery should.
		last.Failure = run.Failf(run.TransientUpstream, "A restart of the server cut the model's reply, and the agent gave up: %s", ending.Failure.Message)
	}
	gatewaySawProblem := last.Failure != nil || last.Refused
	endingIsVague := ending.Failure == nil || ending.Failure.Family == run.Unknown || ending.Failure.Family == run.TransientUpstream
	if gatewaySawProblem && endingIsVague && ending.StoppedBy == "" {
		ending.Failure = last.Failure
		ending.Refused = last.Refused
	}
	return ending
}

// lastModelCall returns the last call to the run's own model, or the zero call. Agents also make side calls to other models.
func lastModelCall(calls []run.ModelCall, model run.Model) run.ModelCall {
	for _, call := range slices.Backward(calls) {
		if call.Asked() == model {
			return call
		}
	}
	return run.ModelCall{}
}

// explainEarlyExit returns the failure of an agent that exited before it had finished its turn.
// It returns nil for one that exited cleanly without a word, which is judged as a silent run when the run is finalized.
func (s *state) explainEarlyExit() *run.Failure {
	// Shells and sandboxes report a death by signal as the status 128 plus the signal's number.
	const signalBase, maxSignal = 128, 64
	exit := s.exit
	switch {
	case s.shimLost:
		return run.Failf(run.ProcessLost, "The agent's process vanished: its supervisor was killed, or the host restarted.")
	case exit.SetupError != "":
		return run.Failf(run.SandboxInfrastructure, "The agent could not be started: %s", exit.SetupError)
	case exit.Abandoned:
		return run.Failf(run.ProcessLost, "The agent was ended because no server attached to it for 24 hours.")
	case exit.Signal != "":
		return run.Failf(run.ProcessLost, "The agent was killed by %s.%s", exit.Signal, s.stderrTail())
	case exit.Code > signalBase && exit.Code <= signalBase+maxSignal:
		return run.Failf(run.ProcessLost, "The agent was killed by signal %d.%s", exit.Code-signalBase, s.stderrTail())
	case exit.Code == 0 && !s.tally.Spoke:
		return nil
	case s.ready == nil:
		return run.Failf(run.SandboxInfrastructure, "The agent exited with status %d before it was ready.%s", exit.Code, s.stderrTail())
	default:
		return run.Failf(run.Unknown, "The agent exited with status %d before it had finished.%s", exit.Code, s.stderrTail())
	}
}

// stderrTail returns a sentence that quotes the end of the agent's stderr, to be appended to a failure's message, or "".
func (s *state) stderrTail() string {
	tail := strings.TrimSpace(s.stderr)
	if tail == "" {
		return ""
	}
	return " Its stderr ended with: " + run.Readable(tail)
}
