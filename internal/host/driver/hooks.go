package driver

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/hook"
	"github.com/dispatch/dispatch/internal/core/run"
)

// This file runs a repo's hooks for the agents that cannot do so themselves.

// maxStopHooks is how often Stop hooks may send the agent back to work.
const maxStopHooks = 8

// Hooks runs a repo's hooks in the agent's sandbox.
type Hooks interface {
	// Match reports whether any hook is to run for the inputs.
	Match(inputs []hook.Input) bool
	Run(ctx context.Context, inputs []hook.Input) hook.Outcome
}

// finishedCall is a tool call that has succeeded, and whose PostToolUse hooks have yet to run.
type finishedCall struct {
	id     string
	call   *toolCall
	result string
}

// hookOutcome returns what the hooks for the inputs have said. If ready is false they are still running, and the loop is woken when they end.
func (d *driver) hookOutcome(key string, inputs ...hook.Input) (outcome hook.Outcome, ready bool, err error) {
	if d.Hooks == nil || !d.Hooks.Match(inputs) {
		return hook.Outcome{}, true, nil
	}
	running := d.hookJobs[key]
	if running == nil {
		running = startJob(&d.jobs, func(ctx context.Context) hook.Outcome { return d.Hooks.Run(ctx, inputs) })
		d.hookJobs[key] = running
	}
	if !running.finished() {
		return hook.Outcome{}, false, nil
	}

	if failures := running.result.Failures; len(failures) > 0 {
		running.result.Failures = nil
		event := run.Debug(run.CodeHook, "%s", strings.Join(failures, "\n"))
		err = d.send("hook "+key, note{Event: &event}, nil)
	}
	return running.result, true, err
}

// sendOpening sends the first message, with what the agent must know of its services and what the hooks add to it.
func (d *driver) sendOpening() (acted bool, err error) {
	source := "startup"
	if d.Session.ID != "" {
		source = "resume"
	}
	started, ready, err := d.hookOutcome("start", hook.Input{Event: hook.SessionStart, Source: source})
	if !ready || err != nil {
		return false, err
	}
	prompted, ready, err := d.hookOutcome("prompt", hook.Input{Event: hook.UserPromptSubmit, Prompt: d.Task})
	if !ready || err != nil {
		return false, err
	}
	if prompted.Blocked {
		return true, d.sendFinish(run.Ending{Failure: run.Failf(run.Unknown, "The repo's UserPromptSubmit hook refused the task: %s", prompted.Reason)})
	}

	opening := d.Opening
	if added := strings.TrimSpace(strings.Join(append(slices.Clone(d.failedServices), started.Context, prompted.Context), "\n")); added != "" {
		opening.Text = "# From the repo's services and hooks\n\n" + added + "\n\n" + opening.Text
	}
	return true, d.sendMessage(opening, nil)
}

// beforeTool returns what the PreToolUse hooks say about a gate.
func (d *driver) beforeTool(gate adapter.Gate) (outcome hook.Outcome, ready bool, err error) {
	if d.Hooks == nil {
		return hook.Outcome{}, true, nil
	}
	var arguments json.RawMessage
	if call := d.openCalls[gate.CallID]; call != nil {
		arguments = call.arguments
	}
	return d.hookOutcome("before "+gate.ID, hook.ForTool(hook.PreToolUse, d.Guard.Place.Dir, gate.Action, arguments)...)
}

// afterTools runs the PostToolUse hooks of the finished calls, in order, and reports whether all have run.
// The agent's next call waits for that, since such a hook often formats the file that was just written.
func (d *driver) afterTools() (settled bool, err error) {
	for d.Hooks != nil && len(d.finishedCalls) > 0 {
		next := d.finishedCalls[0]
		inputs := hook.ForTool(hook.PostToolUse, d.Guard.Place.Dir, next.call.action, next.call.arguments)
		for i := range inputs {
			inputs[i].ToolResponse = next.result
		}
		key := "after " + next.id
		outcome, ready, err := d.hookOutcome(key, inputs...)
		if !ready || err != nil {
			return false, err
		}
		delete(d.hookJobs, key)
		d.finishedCalls = d.finishedCalls[1:]
		d.addHookSteer(key, hook.PostToolUse, outcome)
	}
	d.finishedCalls = nil
	return true, nil
}

// addHookSteer has the agent told what hooks have said, if they said anything.
func (d *driver) addHookSteer(key, event string, outcome hook.Outcome) {
	said := strings.TrimSpace(outcome.Reason + "\n" + outcome.Context)
	if said == "" {
		return
	}
	d.hookSteers = append(d.hookSteers, steer{
		message: adapter.Message{ID: run.DerivedID(d.RunID, "hook", key), Text: "The repo's " + event + " hook says:\n" + said},
		event:   run.Debug(run.CodeHook, "the repo's %s hook told the agent: %s", event, run.Headline(said, 200)),
	})
}

func (d *driver) hookSteer() *steer {
	d.hookSteers = slices.DeleteFunc(d.hookSteers, func(s steer) bool { return d.messageSent(s.message.ID) })
	if len(d.hookSteers) == 0 {
		return nil
	}
	return &d.hookSteers[0]
}

// beforeStop runs the Stop hooks of an agent that has ended its turn, and reports whether it may finish.
// If they want it to go on, it sends their reason.
func (d *driver) beforeStop() (mayFinish bool, err error) {
	key := func(round int) string { return fmt.Sprint("stop ", round) }
	round := 0
	for d.messageSent(run.DerivedID(d.RunID, "hook", key(round))) {
		round++
	}
	if round == maxStopHooks {
		event := run.Debug(run.CodeHook, "the repo's Stop hook has sent the agent back %d times, and is not asked again", round)
		return true, d.send("hook "+key(round), note{Event: &event}, nil)
	}

	// The count of outputs tells this stop from an earlier one, after which the agent was given more to do.
	outcome, ready, err := d.hookOutcome(fmt.Sprint(key(round), " ", d.outputs), hook.Input{Event: hook.Stop, StopHookActive: round > 0})
	if !ready || err != nil || !outcome.Blocked {
		return ready, err
	}
	d.addHookSteer(key(round), hook.Stop, outcome)
	next := d.hookSteer()
	return false, d.sendMessage(next.message, &next.event)
}
