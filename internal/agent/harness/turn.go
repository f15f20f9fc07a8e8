package harness

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/agent/harness/chat"
	"github.com/dispatch/dispatch/internal/agent/harness/provider"
	"github.com/dispatch/dispatch/internal/core/run"
)

// maxBarrenCuts is how many replies in a row may reach the output limit with nothing to keep.
const maxBarrenCuts = 5

const continueNote = "Your reply reached the output limit, and no tool call in it was run. " +
	"Continue exactly where it stopped. Split large tool calls into several smaller ones."

var errRefused = errors.New("the model refused")

// turn works until the model stops and no message is waiting. An error ends the process.
func (a *agent) turn(ctx context.Context) (adapter.Idle, error) {
	var outcome adapter.Idle
	barren := 0
	for {
		added, err := a.takeMessages()
		if err != nil {
			return outcome, err
		}
		if !added && (outcome != adapter.Idle{} || !a.session.awaitsReply()) {
			return outcome, nil
		}
		outcome = adapter.Idle{}
		err = a.step(ctx, &barren)
		failure, failed := errors.AsType[*run.Failure](err)
		switch {
		case ctx.Err() != nil:
			return outcome, ctx.Err()
		case failed:
			outcome.Failure = failure
		case errors.Is(err, errRefused):
			outcome.Refused = true
		case err != nil:
			return outcome, err
		}
	}
}

// takeMessages moves every waiting message into the transcript, unless it is there already.
func (a *agent) takeMessages() (added bool, err error) {
	for message, ok := a.nextMessage(); ok; message, ok = a.nextMessage() {
		if !a.session.taken[message.ID] {
			if strings.TrimSpace(message.Text) == "" {
				message.Text = "(empty message)"
			}
			if err := a.session.write(record{ID: message.ID, Message: new(chat.User(message.Text))}); err != nil {
				return false, err
			}
			added = true
		}
		a.send(adapter.Signal{Taken: message.ID})
	}
	return added, nil
}

// step gets one reply, stores it, and only then runs its tool calls.
func (a *agent) step(ctx context.Context, barren *int) error {
	reply, err := a.nextReply(ctx)
	if err != nil {
		return err
	}
	if reply.Stop == provider.Cut {
		return a.continueCut(reply.Message, barren)
	}
	*barren = 0
	a.session.nameCalls(reply.Calls())
	if err := a.session.add(reply.Message); err != nil {
		return err
	}
	a.calibrate(reply.Tokens)
	return a.runCalls(ctx, reply.Calls())
}

// continueCut keeps the text of a reply that ran out of tokens, and none of its calls: any may be half written.
func (a *agent) continueCut(reply chat.Message, barren *int) error {
	a.event(run.Debug("continued", "the reply reached the output limit; asking the model to go on"))
	*barren++
	if strings.TrimSpace(reply.Text()) != "" && len(reply.Calls()) == 0 {
		*barren = 0
	}
	if *barren >= maxBarrenCuts {
		return run.Failf(run.Unknown, "%d replies in a row reached the output limit before they got anything done: "+
			"raise the agent's context size, or choose another model", maxBarrenCuts)
	}
	reply.Blocks = slices.DeleteFunc(reply.Blocks, func(b chat.Block) bool { return b.Call != nil })
	if err := a.session.add(reply); err != nil {
		return err
	}
	return a.session.add(chat.User(continueNote))
}
